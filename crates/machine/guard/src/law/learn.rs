//! Which traffic shows a device's speed, and what to believe until some has.

use std::time::Duration;

use unstall_core::{Bytes, Rate, Speed};
use unstall_diagnose::limits::FAST;

use super::{Action, Decision, Observation, ratio};

/// Assumed of a new device.
const GUESS: Rate = Rate::mib_per_s(32);
/// A fast device stays so down to here.
const STILL_FAST: Rate = Rate::mib_per_s(280);
/// Each observation counts for this part of its time: a tenfold fall is followed in about 6 s.
const WEIGHT: f64 = 0.3;
/// A write of this size shows the speed even if the device is mostly idle, as it is when it has
/// become faster than its cap assumes.
const BURST: Bytes = Bytes::mib(4);
/// The kernel counts busy time in ticks of its clock, so a burst may seem to have taken none.
const BUSY_MIN: Duration = Duration::from_millis(2);
/// The first writes land in the drive's cache. It takes this much data, or
/// [`PROOF_TIME`] of work, to be believed.
const PROOF: Bytes = Bytes::mib(64);
const PROOF_TIME: Duration = Duration::from_millis(750);
/// A speed is stored again once it is off by this factor, and [`STORE_EVERY`] has passed.
const STORE_BAND: f64 = 1.25;
const STORE_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub(super) struct Learner {
    estimate: Speed,
    /// What went into the estimate.
    bytes: Bytes,
    busy: Duration,
    believed: Option<Rate>,
    is_fast: bool,
    stored: Option<Rate>,
    stored_at: Option<Duration>,
    /// The time of the previous observation, and the speed that it gave.
    previous: Option<(Duration, Option<Rate>)>,
}

impl Learner {
    pub fn new(remembered: Option<Rate>) -> Self {
        let stored = remembered.filter(|speed| speed.0 > 0);
        Self { believed: stored, stored, is_fast: stored >= Some(FAST), ..Self::default() }
    }

    pub fn speed(&self) -> Option<Rate> {
        self.believed
    }

    pub fn speed_or_guess(&self) -> Rate {
        self.believed.unwrap_or(GUESS)
    }

    pub fn is_fast(&self) -> bool {
        self.is_fast
    }

    pub fn observe(&mut self, seen: &Observation) {
        let device = seen.device;
        let Some((then, speed_then)) = self.previous.replace((seen.now, device.speed)) else {
            return;
        };
        let interval = seen.now.saturating_sub(then);
        let written = device.writing.unwrap_or_default().over(interval);
        let part = device.busy.map(|busy| f64::from(busy.0)).filter(|p| (0.0..=1.0).contains(p));
        // The timeline moves its estimate only when the device had plenty to write.
        let had_plenty = device.speed != speed_then && written > Bytes::ZERO;
        let is_burst = part.is_some() && written >= BURST && device.writing >= device.reading;
        if !had_plenty && !is_burst {
            return;
        }
        let busy = interval.mul_f64(part.unwrap_or(1.0).min(0.999_999)).max(BUSY_MIN);
        // Under a smaller cap scattered writes merge less and go slower still, so following them
        // down would be a spiral. They can only show that the device is faster than was thought.
        // The same goes for a burst with nothing queued behind it, which shows latency and not speed.
        let may_understate = is_scattered(seen) || (!had_plenty && self.believed.is_some());
        if may_understate && written < self.speed_or_guess().over(busy) {
            return;
        }
        self.estimate.record_weighted(written, busy, WEIGHT);
        self.bytes += written;
        self.busy = self.busy.saturating_add(busy);
        if self.bytes >= PROOF || self.busy >= PROOF_TIME {
            self.believed = self.estimate.get().or(self.believed);
            self.is_fast = self.believed >= Some(if self.is_fast { STILL_FAST } else { FAST });
        }
    }

    pub fn worth_storing(&mut self, now: Duration) -> Option<Decision> {
        let speed = self.believed?;
        let is_news = self.stored.is_none_or(|stored| ratio(stored.0, speed.0) > STORE_BAND);
        let is_due = self.stored_at.is_none_or(|then| now.saturating_sub(then) >= STORE_EVERY);
        (is_news && is_due).then(|| {
            (self.stored, self.stored_at) = (Some(speed), Some(now));
            let reason = format!("remembering that it writes {speed}");
            Decision { action: Action::Remember(speed), reason }
        })
    }
}

/// Whether the requests are much smaller than those that a stream would make.
fn is_scattered(seen: &Observation) -> bool {
    let small = Bytes::kib(32);
    let most = if seen.seeks { Bytes::kib(256) } else { small };
    let least = seen.queue.map_or(small, |queue| queue.request.scale(0.25).min(most));
    let rates = seen.device.writing.zip(seen.device.writes_per_s);
    rates.is_some_and(|(bytes, requests)| Bytes(bytes.0) < least.scale(f64::from(requests)))
}
