//! The content of a block: a series of values, each as its shape and then its numbers.
//!
//! The shape rarely changes, so it compresses to almost nothing. Each number is stored as its
//! difference from the one at the same position in the value before.

mod decode;
mod encode;

use std::fmt::Display;

pub use decode::Decoder;
pub use encode::Encoder;

const ABSENT: u8 = 0;
const NUMBER: u8 = 1;
const TEXT: u8 = 2;
const OPEN: u8 = 3;
const CLOSE: u8 = 4;

/// Lists in one value. An empty one can stand for a whole structure, so this bounds memory.
const LISTS_MAX: usize = 1 << 17;

#[derive(Debug, thiserror::Error)]
#[error("a value does not fit the format")]
pub struct Unfit;

impl serde::ser::Error for Unfit {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

impl serde::de::Error for Unfit {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

fn put_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Result<u64, Unfit> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(Unfit)?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Unfit)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde::{Deserialize, Serialize};
    use unstall_timeline::Machine;
    use unstall_timeline::raw::Sample;

    use super::*;

    #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    struct Old {
        count: u64,
    }

    #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    struct New {
        count: u64,
        added: Vec<(String, Option<f64>, bool, i32)>,
    }

    fn convert<A: Serialize, B: serde::de::DeserializeOwned>(values: &[A]) -> Vec<B> {
        let (mut encoder, mut decoder) = (Encoder::default(), Decoder::default());
        values.iter().for_each(|value| encoder.put(value).unwrap());
        decoder.restart().extend(encoder.content());
        values.iter().map(|_| decoder.take().unwrap()).collect()
    }

    #[test]
    fn fields_can_be_added() {
        let new = |count| New { count, added: vec![("\u{4}".into(), Some(0.5), true, -7)] };
        let news = [(new(u64::MAX), 1), (new(3), 2)];
        let olds = [(Old { count: u64::MAX }, 1), (Old { count: 3 }, 2)];
        assert_eq!(convert::<_, (New, u8)>(&news), news);
        assert_eq!(convert::<_, (Old, u8)>(&news), olds);
        assert_eq!(convert::<_, (New, u8)>(&olds)[1], (New { count: 3, added: vec![] }, 2));
    }

    #[test]
    fn a_flood_of_empty_structures_is_refused() {
        let shape = [vec![OPEN], [OPEN, CLOSE].repeat(LISTS_MAX), vec![CLOSE]].concat();
        let mut decoder = Decoder::default();
        let content = decoder.restart();
        put_varint(content, shape.len() as u64);
        content.extend(shape);
        assert!(decoder.take::<Vec<Old>>().is_err());
        assert!(Encoder::default().put(&vec![[0]; LISTS_MAX]).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default()
        })]

        /// Such content can come with a correct checksum.
        #[test]
        fn any_content_is_refused_or_used_up(
            edits in prop::collection::vec((any::<usize>(), prop_oneof![0..5u8, any::<u8>()]), 0..6),
        ) {
            let mut sample = Sample::default();
            sample.devices.push(Default::default());
            sample.waiters.push(Default::default());
            let (mut encoder, mut decoder) = (Encoder::default(), Decoder::default());
            encoder.put(&sample).unwrap();
            let content = decoder.restart();
            content.extend(encoder.content());
            let size = content.len();
            edits.iter().for_each(|(at, byte)| content[at % size] = *byte);
            let _ = decoder.take::<Machine>();
            decoder.restart();
            let count = (0..=size).take_while(|_| decoder.take::<Sample>().is_ok()).count();
            prop_assert!(count < size && (count == 1 || !edits.is_empty()));
        }
    }
}
