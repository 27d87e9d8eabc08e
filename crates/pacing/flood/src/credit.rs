//! A share of a core that can be saved up, for a chore that is urgent in bursts. Pure.

use std::time::{Duration, Instant};

/// The most processor time that is saved.
const SAVED_MAX: Duration = Duration::from_millis(4);

#[derive(Clone, Copy, Debug)]
pub struct Credit {
    /// The chore takes one part in this many.
    parts: u32,
    /// However costly it is, it waits no longer.
    wait_max: Duration,
    /// When all that was spent will have been earned.
    paid_at: Instant,
}

impl Credit {
    pub fn new((parts, wait_max): (u32, Duration), now: Instant) -> Self {
        Self { parts, wait_max, paid_at: now }
    }

    pub fn spend(&mut self, now: Instant, cost: Duration) {
        let most = now + SAVED_MAX * self.parts + self.wait_max;
        self.paid_at = (self.paid_at.max(now) + cost * self.parts).min(most);
    }

    /// How long the chore has to wait.
    pub fn wait(&self, now: Instant) -> Duration {
        self.paid_at.saturating_duration_since(now + SAVED_MAX * self.parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT_MAX: Duration = Duration::from_millis(20);

    #[test]
    fn a_burst_is_free_and_steady_work_keeps_to_its_share() {
        let (start, cost) = (Instant::now(), Duration::from_micros(100));
        let (mut credit, mut now, mut runs) = (Credit::new((100, WAIT_MAX), start), start, 0);
        while now < start + Duration::from_secs(10) {
            credit.spend(now, cost);
            assert_eq!(credit.wait(now).is_zero(), runs < 40);
            (now, runs) = (now + credit.wait(now), runs + 1);
        }
        assert_eq!(runs, 1040);
        credit.spend(now, Duration::from_secs(1));
        assert_eq!(credit.wait(now), WAIT_MAX);
    }
}
