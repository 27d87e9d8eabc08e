//! Data that no disk or file system can compress or deduplicate.

use std::hash::{BuildHasher, RandomState};

/// The wyrand generator: one multiplication for eight bytes, so several GiB/s on one core.
pub(crate) struct Noise(u64);

impl Noise {
    /// A stream unlike any other, so that one arm's data is no duplicate of another's.
    pub(crate) fn new() -> Self {
        Self(RandomState::new().hash_one(()))
    }

    /// A number under `limit`, or 0 if that is 0.
    pub(crate) fn below(&mut self, limit: u64) -> u64 {
        self.word().checked_rem(limit).unwrap_or(0)
    }

    pub(crate) fn fill(&mut self, buffer: &mut [u8]) {
        let (words, rest) = buffer.as_chunks_mut();
        for word in words {
            *word = self.word().to_le_bytes();
        }
        rest.copy_from_slice(&self.word().to_le_bytes()[..rest.len()]);
    }

    fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0xa076_1d64_78bd_642f);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0xe703_7ed1_a0b4_28db);
        (product >> 64) as u64 ^ product as u64
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn bytes_are_evenly_spread_and_streams_do_not_repeat() {
        let mut data = vec![0; 1 << 20];
        let (first, second) = data.split_at_mut(1 << 19);
        Noise::new().fill(first);
        Noise::new().fill(second);
        let mut counts = [0; 256];
        data.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        assert!(counts.iter().all(|count| (3500..4700).contains(count)), "{counts:?}");
        assert_eq!(data.chunks(16).collect::<HashSet<_>>().len(), data.len() / 16);
    }
}
