//! The backlog law: how much unwritten data a writer may have.

use std::time::Duration;

use crate::{Bytes, Rate};

/// Allowed before the device has shown its speed.
const OPENING: Bytes = Bytes::mib(2);
/// How much further data that is being rewritten may go.
const REWRITE_FACTOR: f64 = 4.0;
/// What is left of the allowance for a writer that always outruns the device.
const STANDING_FACTOR: f64 = 0.125;
/// A backlog shorter-lived than this is a burst, whatever the target.
const BURST_MIN: Duration = Duration::from_secs(2);

/// What a writer does with its data, which decides what a backlog is good for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pattern {
    /// Written once. A backlog only smooths bursts.
    #[default]
    Stream,
    /// Written again or deleted soon. What stays in the backlog may never need writing.
    Rewrite,
    /// Written here and there. What stays in the backlog merges into fewer, larger writes.
    Scattered,
}

/// Decides how large the backlog of one device may be.
///
/// ```text
/// allowed = speed x target x factor      at least 4 windows, at most the ceiling
/// ```
///
/// - The factor is 1 for a burst and 4 for rewritten data.
/// - It sinks to 1/8 under a stream that keeps the backlog full. Such a backlog buys the writer
///   nothing, and any fsync, or the kernel's expiry timer, would dump it on the device at once.
/// - Scattered data is bounded by the ceiling alone. Holding it keeps it from merging, which
///   lowers the speed, which tightens the hold: the job would end up many times slower.
/// - The allowance never exceeds 2 MiB plus twice what was retired, so that the first writes,
///   which a drive's cache makes look fast, cannot open it wide.
#[derive(Clone, Debug)]
pub struct BacklogLaw {
    target: Duration,
    ceiling: Bytes,
    retired: Bytes,
    standing: Duration,
}

impl BacklogLaw {
    /// The backlog to aim at, unless another is asked for.
    pub const TARGET: Duration = Duration::from_secs(1);

    /// Aims at `target` of the device's work, and never allows more than `ceiling`.
    pub fn new(target: Duration, ceiling: Bytes) -> Self {
        Self { target, ceiling, retired: Bytes::ZERO, standing: Duration::ZERO }
    }

    /// Notes that `bytes` were retired in `time`, and whether the backlog was over half full.
    pub fn record(&mut self, bytes: Bytes, time: Duration, full: bool) {
        self.retired += bytes;
        if full {
            self.standing = self.standing.saturating_add(time);
        }
    }

    /// Notes that the device has caught up, so that the next burst gets the whole allowance.
    pub fn caught_up(&mut self) {
        self.standing = Duration::ZERO;
    }

    /// The backlog at which the writer has to wait.
    pub fn allowed(&self, speed: Option<Rate>, window: Bytes, pattern: Pattern) -> Bytes {
        let factor = match pattern {
            Pattern::Scattered => return self.ceiling,
            Pattern::Rewrite => REWRITE_FACTOR,
            Pattern::Stream => {
                // Sinking over two targets leaves the writer half the device's speed meanwhile.
                let burst = self.target.saturating_mul(2).max(BURST_MIN);
                let sunk = self.standing.saturating_sub(burst).div_duration_f64(burst);
                (1.0 - sunk).max(STANDING_FACTOR)
            }
        };
        self.scaled(speed, window, factor)
    }

    /// The backlog that a burst may reach: the target in bytes.
    pub fn nominal(&self, speed: Option<Rate>, window: Bytes) -> Bytes {
        self.scaled(speed, window, 1.0)
    }

    fn scaled(&self, speed: Option<Rate>, window: Bytes, factor: f64) -> Bytes {
        let earned = OPENING + self.retired.scale(2.0 * factor.max(1.0));
        let wanted = speed.map_or(OPENING, |speed| speed.over(self.target).scale(factor));
        wanted.min(earned).max(window.scale(4.0)).min(self.ceiling)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const SPEED: Option<Rate> = Some(Rate::mib_per_s(40));
    const WINDOW: Bytes = Bytes::kib(256);

    #[test]
    fn the_allowance_is_earned_then_follows_the_pattern() {
        let mut law = BacklogLaw::new(SECOND, Bytes::mib(500));
        assert_eq!(law.allowed(None, WINDOW, Pattern::Stream), Bytes::mib(2));
        law.record(Bytes::mib(1), Duration::ZERO, false);
        assert_eq!(law.allowed(SPEED, WINDOW, Pattern::Stream), Bytes::mib(4));
        law.record(Bytes::mib(40), SECOND, true);
        let allowed = [Pattern::Stream, Pattern::Rewrite, Pattern::Scattered]
            .map(|pattern| law.allowed(SPEED, WINDOW, pattern));
        assert_eq!(allowed, [40, 160, 500].map(Bytes::mib));
    }

    #[test]
    fn a_standing_backlog_sinks_until_the_device_catches_up() {
        let mut law = BacklogLaw::new(SECOND, Bytes::mib(500));
        let allowed = [(); 5].map(|()| {
            law.record(Bytes::mib(40), SECOND, true);
            law.allowed(SPEED, WINDOW, Pattern::Stream)
        });
        assert_eq!(allowed, [40, 40, 20, 5, 5].map(Bytes::mib));
        law.caught_up();
        assert_eq!(law.allowed(SPEED, WINDOW, Pattern::Stream), Bytes::mib(40));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_stays_under_the_ceiling_and_grows_with_speed(
            target in any::<Duration>(), ceiling: u64, retired: u64, slow: u64, fast: u64,
        ) {
            let mut law = BacklogLaw::new(target, Bytes(ceiling));
            law.record(Bytes(retired), target, true);
            let allowed = |speed| law.allowed(Some(Rate(speed)), WINDOW, Pattern::Stream);
            prop_assert!(allowed(slow.min(fast)) <= allowed(slow.max(fast)));
            prop_assert!(allowed(fast) <= Bytes(ceiling));
        }
    }
}
