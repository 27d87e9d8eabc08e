//! The one source of chance, so that a seed replays.

use std::time::Duration;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }

    /// Zero stands for never.
    pub fn one_in(&mut self, odds: u64) -> bool {
        odds > 0 && self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// Often nothing, so that events tie, and now and then a stall.
    pub fn delay(&mut self) -> Duration {
        let most = self.pick(&[1, 1, 1, 50, 50, 500, 500, 10_000]);
        Duration::from_micros(self.below(most))
    }

    pub fn fork(&mut self) -> Self {
        Self(self.below(u64::MAX))
    }
}
