//! Spacing out a chore so that it takes a fixed share of a core, however large the job.

use std::time::{Duration, Instant};

use unstall_host::clock::thread_cpu;

/// When a chore last ran, and the CPU time it took.
#[derive(Debug, Default)]
pub struct Budget {
    last: Option<(Instant, Duration)>,
    /// The time it took before that. The lesser counts, so one cold run causes no long gap.
    earlier: Duration,
}

impl Budget {
    /// The time until the chore may run again, if it is to take one part in `parts` of a core.
    pub fn wait(&self, parts: u32, interval_min: Duration) -> Duration {
        self.last.map_or(Duration::ZERO, |(at, cost)| {
            (cost.min(self.earlier) * parts).max(interval_min).saturating_sub(at.elapsed())
        })
    }

    /// Whether that time has come.
    pub fn is_due(&self, parts: u32, interval_min: Duration) -> bool {
        self.wait(parts, interval_min).is_zero()
    }

    /// Runs the chore. Time that it spends blocked is not held against it.
    pub fn spend<T>(&mut self, chore: impl FnOnce() -> T) -> T {
        let before = thread_cpu();
        let result = chore();
        self.earlier = self.last.map_or(Duration::ZERO, |(_, cost)| cost);
        self.last = Some((Instant::now(), thread_cpu().saturating_sub(before)));
        result
    }
}
