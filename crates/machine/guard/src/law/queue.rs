//! When to shorten the queue, and when to give it back.

use std::time::Duration;

use unstall_core::Bytes;
use unstall_text::duration;
use unstall_tune::Queue;

use super::learn::Learner;
use super::{Action, Decision, Observation, Policy, ratio};

/// Changing a queue freezes it for a moment, so changes are at least this far apart.
const CHANGE_EVERY: Duration = Duration::from_secs(60);
/// How long write-back has to stay away before the queue is given back.
const QUIET: Duration = Duration::from_secs(60);
/// Writes with less backlog behind them are commits or direct I/O, which want the queue.
const BACKLOG_MIN: Bytes = Bytes::mib(4);
const BUSY_MIN: f32 = 0.5;
/// Sizes go in powers of two, so a window within this factor is on target.
const BAND: f64 = 2.5;

#[derive(Clone, Debug, Default)]
pub(super) struct QueueLaw {
    short: Option<Short>,
    changed_at: Option<Duration>,
    loaded_at: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
struct Short {
    original: Queue,
    now: Queue,
}

impl QueueLaw {
    pub fn step(
        &mut self,
        policy: &Policy,
        known: &Learner,
        seen: &Observation,
    ) -> Option<Decision> {
        let device = seen.device;
        // This leaves out the writes' latency, which a short queue lowers while the flood goes on.
        let is_loaded = seen.backlog() >= BACKLOG_MIN
            && device.busy.is_some_and(|busy| busy.0 >= BUSY_MIN)
            && device.writing > device.reading.or(Some(Default::default()));
        if is_loaded {
            self.loaded_at = Some(seen.now);
        }
        let Some(present) = seen.queue.filter(|_| policy.queue) else {
            let why = if seen.paced.is_some() {
                "pacing is enough"
            } else {
                "it may no longer be shortened"
            };
            return self.restore(seen, why);
        };
        if !seen.is_past(self.changed_at, CHANGE_EVERY) {
            return None;
        }
        if known.is_fast() && policy.latency.is_none() {
            return self.restore(seen, "the device is fast");
        }
        if seen.is_past(self.loaded_at, QUIET) {
            return self.restore(seen, "write-back has been quiet for a minute");
        }

        // The size stands for a minute, so a guess will not do. Scattered writes teach no speed,
        // but a queue that is full of them holds a neighbour up all the same.
        let speed = known.speed().or(device.speed).filter(|_| is_loaded)?;
        let latency = policy.latency.unwrap_or(Queue::usual_latency(seen.seeks));
        let original = self.short.map_or(present, |short| short.original);
        let mut new = Queue::sized(speed, latency, seen.seeks, original.request);
        new.depth = new.depth.min(original.depth);
        if new.window().scale(BAND) >= original.window() && self.short.is_none() {
            return None;
        }
        let is_due = match self.short {
            Some(short) => ratio(short.now.window().0, new.window().0) > BAND,
            None => device.write_latency.is_some_and(|wait| wait.div_duration_f64(latency) > BAND),
        };
        if !is_due {
            return None;
        }
        if new == original {
            return self.restore(seen, "the device has become fast enough for it");
        }
        (self.short, self.changed_at) = (Some(Short { original, now: new }), Some(seen.now));
        let reason = format!(
            "queue shortened to {} requests of {}, {} of work at {speed}: write-back floods it",
            new.depth,
            new.request,
            duration(speed.time_for(new.window())),
        );
        Some(Decision { action: Action::Shorten(new), reason })
    }

    fn restore(&mut self, seen: &Observation, why: &str) -> Option<Decision> {
        self.short.take()?;
        self.changed_at = Some(seen.now);
        Some(Decision { action: Action::Restore, reason: format!("queue given back: {why}") })
    }
}
