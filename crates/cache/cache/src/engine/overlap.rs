//! Whether a file's syncs should overlap.
//!
//! Overlapping hides the time that a sync spends waiting. But where that time is work for the
//! backend's disk, more syncs only make more work. So they overlap freely only once two of them have
//! ended closer together than one after the other could have.

use std::mem;
use std::time::Duration;

/// Until then, two are tried together at the start, and again after this many syncs.
const TRIAL_EVERY: u64 = 16;

pub struct Overlap {
    most: usize,
    pays: bool,
    ended: u64,
    last_end: Duration,
}

impl Overlap {
    pub fn new(most: usize) -> Self {
        Self { most, pays: false, ended: 0, last_end: Duration::ZERO }
    }

    pub fn pays(&self) -> bool {
        self.pays
    }

    /// How many syncs of one file may run.
    pub fn allowed(&self) -> usize {
        if self.pays {
            self.most
        } else {
            self.most.min(if self.ended.is_multiple_of(TRIAL_EVERY) { 2 } else { 1 })
        }
    }

    /// The share of the high mark that must be new for a sync to join others. The first trial is
    /// also the first measure of the speed, so it covers much. Later ones cover the least they can.
    pub fn step(&self) -> f64 {
        match (self.pays, self.ended) {
            (true, _) => 0.875 / self.most as f64,
            (false, 0) => 0.75,
            (false, _) => 0.0,
        }
    }

    /// Notes the end of a sync that made data durable, and returns the time since the last.
    pub fn note_end(&mut self, now: Duration) -> Duration {
        self.ended += 1;
        now.saturating_sub(mem::replace(&mut self.last_end, now))
    }

    /// Judges a sync that began beside another and ended `gap` after it.
    pub fn judge(&mut self, gap: Duration, fixed_cost: Duration) {
        self.pays |= gap < fixed_cost / 2;
    }
}
