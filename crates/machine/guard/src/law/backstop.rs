//! How close the cap stands behind pacing.
//!
//! A cap wakes the kernel's flusher, which fills the queue, and it makes a rewriter slow. So while
//! pacing does the job the cap stays well back, and the queue stays as it is.

use std::time::Duration;

use unstall_core::Bytes;

/// A backlog of this many targets, beyond what is tolerated, is not being paced.
const ESCAPED_TARGETS: f64 = 2.0;
/// It has to last this long, since the pacer's reports lag behind the samples.
const PATIENCE: Duration = Duration::from_millis(1400);
/// Under a close cap, an unpaced flood still keeps this many.
const LASTING_TARGETS: f64 = 0.4;
/// How long after that the cap stays close.
const MEMORY: Duration = Duration::from_secs(60);

/// Where the cap stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backstop {
    /// At the target, and the queue may be shortened: there are writes that nothing paces.
    #[default]
    Close,
    /// Beyond anything that a paced flood reaches.
    Back,
    /// Beyond what a rewriter or a database is let keep.
    FarBack,
}

impl Backstop {
    /// The cap, in backlog targets.
    pub(super) fn targets(self) -> f64 {
        match self {
            Self::Close => 1.0,
            Self::Back => 4.0,
            Self::FarBack => 16.0,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct BackstopLaw {
    escaped_since: Option<Duration>,
    close_until: Duration,
    far_until: Duration,
}

impl BackstopLaw {
    /// `tolerated` is the part of `backlog` that pacing leaves on purpose; `None` without pacing.
    pub fn step(
        &mut self,
        now: Duration,
        backlog: Bytes,
        tolerated: Option<Bytes>,
        target: Bytes,
    ) -> Backstop {
        let Some(tolerated) = tolerated else { return Backstop::Close };
        let rest = backlog - tolerated;
        let has_escaped = rest > target.scale(ESCAPED_TARGETS) && rest > tolerated;
        self.escaped_since = has_escaped.then(|| self.escaped_since.unwrap_or(now));
        let lasts = now < self.close_until && rest > target.scale(LASTING_TARGETS);
        if tolerated > rest.max(target.scale(LASTING_TARGETS)) {
            (self.close_until, self.far_until) = (now, now + MEMORY);
        } else if lasts || self.escaped_since.is_some_and(|since| now >= since + PATIENCE) {
            self.close_until = now + MEMORY;
        }
        if now < self.close_until {
            Backstop::Close
        } else if now < self.far_until {
            Backstop::FarBack
        } else {
            Backstop::Back
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Backstop::{Back, Close, FarBack};
    use super::*;

    #[test]
    fn the_cap_closes_in_on_what_is_not_paced_and_makes_room_for_a_rewriter() {
        let mut law = BackstopLaw::default();
        for (second, backlog, tolerated, expected) in [
            (0, 0, None, Close),
            (1, 40, Some(0), Back),
            (2, 100, Some(0), Back),
            (4, 100, Some(0), Close),
            (60, 26, Some(0), Close),
            (110, 0, Some(0), Close),
            (121, 0, Some(0), Back),
            (122, 100, Some(0), Back),
            (123, 200, Some(190), FarBack),
            (200, 0, Some(0), Back),
        ] {
            let (now, tolerated) = (Duration::from_secs(second), tolerated.map(Bytes::mib));
            assert_eq!(
                law.step(now, Bytes::mib(backlog), tolerated, Bytes::mib(40)),
                expected,
                "{second}"
            );
        }
    }
}
