//! When the cap and the short queue step in for pacing.
//!
//! Any strict cap, however large, wakes the kernel's flusher early on a device that has not written
//! of late, and the flusher fills the queue. It also makes a rewriter slow. So while pacing does the
//! job there is none.

use std::time::Duration;

use unstall_core::Bytes;

/// A backlog of this many targets, beyond what is tolerated, is not being paced.
const ESCAPED_TARGETS: f64 = 2.0;
/// It has to last this long, since the pacer's reports lag behind the samples.
const PATIENCE: Duration = Duration::from_millis(2400);
/// Under a cap, an unpaced flood still keeps this many.
const LASTING_TARGETS: f64 = 0.4;
/// How long after that the backstop stays.
const MEMORY: Duration = Duration::from_secs(30);

/// What the pacer says of a device whose floods it paces.
#[derive(Clone, Copy, Debug, Default)]
pub struct Paced {
    /// The backlog that it knows of, and either holds or leaves on purpose.
    pub known: Bytes,
    /// Whether it has just met a writer that it cannot hold.
    pub is_alarmed: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct BackstopLaw {
    escaped_since: Option<Duration>,
    until: Duration,
}

impl BackstopLaw {
    /// Whether the backstop is needed `now`, with this `backlog` on the device.
    pub fn step(
        &mut self,
        now: Duration,
        backlog: Bytes,
        paced: Option<Paced>,
        target: Bytes,
    ) -> bool {
        let Some(Paced { known, is_alarmed }) = paced else { return true };
        let rest = backlog - known;
        let has_escaped = rest > target.scale(ESCAPED_TARGETS).max(known);
        self.escaped_since = has_escaped.then(|| self.escaped_since.unwrap_or(now));
        let lasts = now < self.until && rest > target.scale(LASTING_TARGETS);
        if is_alarmed || lasts || self.escaped_since.is_some_and(|since| now >= since + PATIENCE) {
            self.until = now + MEMORY;
        }
        now < self.until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_steps_in_for_what_is_not_paced_and_for_as_long_as_that_lasts() {
        let mut law = BackstopLaw::default();
        let known = |mib| Some(Paced { known: Bytes::mib(mib), is_alarmed: false });
        for (second, backlog, paced, is_needed) in [
            (0, 0, None, true),
            (1, 40, known(0), false),
            (2, 100, known(0), false),
            (5, 100, known(0), true),
            (30, 26, known(0), true),
            (59, 0, known(0), true),
            (61, 0, known(0), false),
            (62, 200, known(0), false),
            (63, 200, known(190), false),
            (70, 200, known(190), false),
            (71, 0, Some(Paced { is_alarmed: true, ..Paced::default() }), true),
        ] {
            let (now, backlog) = (Duration::from_secs(second), Bytes::mib(backlog));
            assert_eq!(law.step(now, backlog, paced, Bytes::mib(40)), is_needed, "{second}");
        }
    }
}
