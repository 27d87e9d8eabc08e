//! When to fit the host's limits: at first, when the speed has changed much, and after a failure.

use std::time::Duration;

use unstall_core::Rate;

/// The wait after a first failure. It doubles with each further one.
const RETRY_MIN: Duration = Duration::from_secs(2);
const RETRY_MAX: Duration = Duration::from_secs(60);

/// What was last ordered, and how that went. Times count from the guard's start.
#[derive(Debug, Default)]
pub struct HostFit {
    speed: Option<Rate>,
    retry_at: Option<Duration>,
    /// The wait after the latest failure at this speed.
    wait: Duration,
}

impl HostFit {
    /// Whether the limits are to be fitted to `speed` now. If so, that counts as ordered.
    pub fn is_due(&mut self, now: Duration, speed: Rate) -> bool {
        if self.speed.is_none_or(|then| then.0.max(speed.0) / 2 >= then.0.min(speed.0)) {
            *self = Self { speed: Some(speed), ..Self::default() };
            return true;
        }
        self.retry_at.take_if(|at| now >= *at).is_some()
    }

    /// Notes that the order has failed, and returns the time until the next try.
    pub fn fail(&mut self, now: Duration) -> Duration {
        self.wait = (self.wait * 2).clamp(RETRY_MIN, RETRY_MAX);
        self.retry_at = Some(now + self.wait);
        self.wait
    }

    /// Starts afresh, and returns whether any limit may have been set.
    pub fn forget(&mut self) -> bool {
        std::mem::take(self).speed.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPEED: Rate = Rate::mib_per_s(40);

    #[test]
    fn a_failure_is_tried_again_at_growing_intervals_until_it_works() {
        let mut fit = HostFit::default();
        let mut tries = Vec::new();
        for second in 0..1000 {
            let now = Duration::from_secs(second);
            if fit.is_due(now, SPEED) {
                tries.push(second);
                if second < 150 {
                    fit.fail(now);
                }
            }
        }
        assert_eq!(tries, [0, 2, 6, 14, 30, 62, 122, 182]);
    }

    #[test]
    fn only_half_or_twice_the_speed_is_fitted_anew() {
        let mut fit = HostFit::default();
        let due =
            [40, 21, 79, 80, 41, 40].map(|it| fit.is_due(Duration::ZERO, Rate::mib_per_s(it)));
        assert_eq!(due, [true, false, false, true, false, true]);
    }

    #[test]
    fn an_earlier_fit_is_still_taken_back_after_a_failure() {
        let mut fit = HostFit::default();
        assert!(!fit.forget() && fit.is_due(Duration::ZERO, SPEED));
        fit.fail(Duration::ZERO);
        assert!(fit.forget() && fit.is_due(Duration::ZERO, SPEED));
    }
}
