//! How many separate runs of dirty blocks may wait.
//!
//! A backlog in bytes is blind to seeks: what a disk streams in a second can take it a minute in
//! scattered pieces, and the speed shows that only once they are being written.

use std::time::Duration;

/// Allowed before the backend has shown what a run costs, and however much it does.
const OPENING: f64 = 64.0;
const RUNS_MIN: f64 = 16.0;
/// The cost is a mean over about this many runs.
const MEMORY: f64 = 64.0;

pub struct Scatter {
    backlog: Duration,
    written: f64,
    /// In seconds.
    cost: f64,
}

impl Scatter {
    pub fn new(backlog: Duration) -> Self {
        Self { backlog, written: 0.0, cost: 0.0 }
    }

    /// Notes the time of a write that ended with its run, short of a whole cluster.
    pub fn record(&mut self, took: Duration) {
        self.written += 1.0;
        self.cost += (took.as_secs_f64() - self.cost) / self.written.min(MEMORY);
    }

    /// `runs` as a share of the most that may wait.
    pub fn level(&self, runs: usize) -> f64 {
        let earned = OPENING + 2.0 * self.written;
        runs as f64 / (self.backlog.as_secs_f64() / self.cost).min(earned).max(RUNS_MIN)
    }
}
