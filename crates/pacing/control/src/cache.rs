//! When to flush a disk's volatile cache.
//!
//! Such a disk acknowledges a window at once, so a short window bounds nothing: whoever flushes next
//! waits for all that is unflushed. Every flush is timed, and so is also the probe for that.

use std::time::Duration;

use unstall_core::{Bytes, Rate};

use crate::company::Company;
use crate::tunables::*;

#[derive(Debug, Default)]
pub struct Cache {
    /// Above zero while flushes take time.
    evidence: u32,
    /// What has been written since the last flush, and the time of those windows.
    unflushed: (Bytes, Duration),
    /// The work after which a disk whose flushes cost nothing is tried again.
    trial: Duration,
    /// Others who write. Those who only read do not wait for a cache.
    writers: Company,
    /// What windows have held, and the disk has not counted yet.
    uncounted: Bytes,
    began: Option<Duration>,
}

impl Cache {
    /// Whether the disk acknowledges writes before it has done their work.
    pub fn hides_work(&self) -> bool {
        self.evidence > 0
    }

    /// Whether a window that is ordered `now` should end with a flush.
    pub fn is_due(&self, now: Duration, speed: Option<Rate>) -> bool {
        let (bytes, time) = self.unflushed;
        let work = time.max(speed.map_or(Duration::ZERO, |speed| speed.time_for(bytes)));
        let is_opening = self.began.is_none_or(|began| now < began + FLUSH_OPENING);
        match self.hides_work() {
            true => is_opening || self.writers.is_present(now) || work >= UNFLUSHED_ALONE,
            false => work >= self.trial,
        }
    }

    /// Notes that the disk has written `all` while it was given `own`, of which up to `late` may
    /// be counted after the next window.
    pub fn count(&mut self, now: Duration, all: Bytes, own: Bytes, late: Bytes) {
        let owed = self.uncounted + own;
        if all > owed {
            self.writers.saw(now);
        }
        self.uncounted = (owed - all).min(late);
    }

    /// Notes a window. Returns the data whose true cost is known now, and that cost.
    pub fn add(
        &mut self,
        now: Duration,
        (bytes, time): (Bytes, Duration),
        is_flushed: bool,
    ) -> Option<(Bytes, Duration)> {
        self.began.get_or_insert(now);
        let all = (self.unflushed.0 + bytes, self.unflushed.1.saturating_add(time));
        self.unflushed = if is_flushed { Default::default() } else { all };
        match self.hides_work() {
            true => is_flushed.then_some(all),
            false => Some((bytes, time)),
        }
    }

    /// Notes what a flush took, after a window that should take `usual`. `None` if there was no way
    /// to flush.
    pub fn judge(&mut self, flush: Option<Duration>, usual: Duration) {
        let free = usual.mul_f64(FLUSH_FREE_SHARE).max(FLUSH_FREE_MIN);
        self.evidence = match flush {
            Some(time) if time > free => (self.evidence + FLUSH_EVIDENCE).min(FLUSH_EVIDENCE_MAX),
            Some(_) => self.evidence.saturating_sub(1),
            None => 0,
        };
        self.trial = match self.hides_work() {
            true => Duration::ZERO,
            false => (self.trial * 2).clamp(FLUSH_TRIAL_MIN, FLUSH_TRIAL_MAX),
        };
    }
}
