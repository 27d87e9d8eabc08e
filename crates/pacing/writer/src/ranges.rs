//! The parts of one file that were written and not yet sent. Pure.

use std::collections::BTreeMap;
use std::ops::Range;

use unstall_core::Bytes;

/// This many ranges, shorter than `SHORT` on average, are scattered writes.
const MANY: u64 = 64;
const SHORT: Bytes = Bytes::kib(64);

#[derive(Debug, Default)]
pub struct Ranges {
    /// From start to end. No two touch.
    ends: BTreeMap<u64, u64>,
    total: Bytes,
    /// Ranges are taken in sweeps, so that a part that is written often cannot starve the rest.
    cursor: u64,
}

impl Ranges {
    pub fn total(&self) -> Bytes {
        self.total
    }

    pub fn is_scattered(&self) -> bool {
        let count = self.ends.len() as u64;
        count >= MANY && self.total.0 / count < SHORT.0
    }

    /// Adds `range`, and returns how much of it is new.
    pub fn add(&mut self, Range { mut start, mut end }: Range<u64>) -> Bytes {
        let before = self.total;
        while let Some((&from, &to)) = self.ends.range(..=end).next_back()
            && to >= start
        {
            self.ends.remove(&from);
            self.total -= Bytes(to - from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.ends.insert(start, end);
        self.total += Bytes(end - start);
        self.total - before
    }

    /// Removes the next range, cut at the first multiple of `grain` that makes it `wanted` long.
    pub fn take(&mut self, wanted: Bytes, grain: Bytes) -> Option<Range<u64>> {
        let next = self.ends.range(self.cursor..).next();
        let (&start, &end) = next.or_else(|| self.ends.first_key_value())?;
        let cut = (start + wanted.0).next_multiple_of(grain.0).min(end);
        self.ends.remove(&start);
        if cut < end {
            self.ends.insert(cut, end);
        }
        self.total -= Bytes(cut - start);
        self.cursor = cut;
        Some(start..cut)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn it_agrees_with_a_set_of_bytes(
            steps in prop::collection::vec((any::<bool>(), 0..300u64, 1..40u64), 0..80),
        ) {
            let (mut ranges, mut set) = (Ranges::default(), BTreeSet::new());
            for (adds, start, length) in steps {
                if adds {
                    let new = (start..start + length).filter(|&at| set.insert(at)).count();
                    prop_assert_eq!(ranges.add(start..start + length), Bytes(new as u64));
                } else if let Some(mut taken) = ranges.take(Bytes(length), Bytes(4)) {
                    prop_assert!((1..length + 4).contains(&(taken.end - taken.start)));
                    prop_assert!(taken.all(|at| set.remove(&at)));
                } else {
                    prop_assert!(set.is_empty());
                }
                prop_assert_eq!(ranges.total(), Bytes(set.len() as u64));
            }
        }
    }

    #[test]
    fn a_busy_header_does_not_starve_the_body() {
        let mut ranges = Ranges::default();
        ranges.add(100..120);
        let taken = [(); 3].map(|()| {
            ranges.add(0..10);
            ranges.take(Bytes(10), Bytes(10)).unwrap()
        });
        assert_eq!(taken, [0..10, 100..110, 110..120]);
    }
}
