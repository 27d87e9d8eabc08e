//! Leaving the device to others between two windows.
//!
//! A commit is a chain of requests, each sent when the last is done. With windows back to back,
//! every link waits for one; with a pause after the first, the whole chain waits for one.
//!
//! Each window earns the neighbours some time. A pause spends it, and ends early once the device
//! falls quiet, so the job takes whatever a light neighbour leaves.

use std::time::Duration;

use unstall_core::Share;

use crate::Neighbours;
use crate::tunables::*;

#[derive(Debug)]
pub struct Pauses {
    share: Option<Share>,
    /// The time that others have earned and not used.
    owed: Duration,
    /// When the present pause was last charged for, and the quiet looks in a row so far.
    present: Option<(Duration, u32)>,
    /// How long it has lasted.
    paused: Duration,
    /// The windows in a row during which somebody else used the device.
    streak: u32,
    /// The time of all windows, and of those that somebody waited behind.
    busy: Duration,
    contended: Duration,
}

impl Pauses {
    pub fn new(share: Option<Share>) -> Self {
        let (owed, present, paused, streak, busy, contended) = Default::default();
        Self { share, owed, present, paused, streak, busy, contended }
    }

    /// Whether there is a share, and somebody who is busy enough to use it.
    fn is_sharing(&self) -> bool {
        self.share.is_some() && self.streak >= BUSY_STREAK_WINDOWS
    }

    /// How often to look at the queue, and how many quiet looks end a pause.
    fn polling(&self) -> (Duration, u32) {
        let (least, quiet_polls) = match self.is_sharing() {
            true => (SHARE_POLL, SHARE_QUIET_POLLS),
            false => (COURTESY_POLL, COURTESY_QUIET_POLLS),
        };
        (least.max(self.paused.mul_f64(POLL_PAUSED_SHARE)), quiet_polls)
    }

    /// Notes a window that took `busy`. One that `is_spare` could have waited, so it comes after
    /// almost all that the neighbours want.
    pub fn after_window(
        &mut self,
        now: Duration,
        busy: Duration,
        Neighbours { is_waiting, was_served, .. }: Neighbours,
        is_spare: bool,
    ) {
        self.streak = if is_waiting || was_served { self.streak.saturating_add(1) } else { 0 };
        self.paused = Duration::ZERO;
        self.busy += busy;
        if is_waiting {
            self.contended += busy;
        }
        let (kept, saved, is_wanted) = match self.share {
            Some(share) => {
                let kept =
                    if is_spare { SPARE_SHARE.min(share.fraction()) } else { share.fraction() };
                (kept, SHARE_SAVED_WINDOWS, is_waiting || self.is_sharing())
            }
            None => (1.0 - COURTESY_SHARE, COURTESY_SAVED_WINDOWS, is_waiting),
        };
        let earned = busy.mul_f64((1.0 - kept) / kept);
        self.owed = (self.owed + earned).min(earned.mul_f64(saved));
        let is_affordable = self.owed >= self.polling().0 * PAUSE_POLLS_MIN;
        self.present = (is_wanted && is_affordable).then_some((now, 0));
    }

    /// How long to leave the device alone before looking at its queue, during a pause.
    pub fn next(&self) -> Option<Duration> {
        self.present.map(|_| self.polling().0)
    }

    pub fn saw_queue(&mut self, now: Duration, is_quiet: bool) {
        let Some((since, quiet_looks)) = self.present else { return };
        self.owed = self.owed.saturating_sub(now.saturating_sub(since));
        self.paused += now.saturating_sub(since);
        let quiet_looks = if is_quiet { quiet_looks + 1 } else { 0 };
        let goes_on = quiet_looks < self.polling().1 && !self.owed.is_zero();
        self.present = goes_on.then_some((now, quiet_looks));
    }

    /// The time that the latest window was followed by, in courtesy to others.
    pub fn courtesy(&self) -> Duration {
        if self.share.is_none() { self.paused } else { Duration::ZERO }
    }

    pub fn squeeze(&self) -> Option<f64> {
        let is_telling = self.share.is_none() && self.busy >= SQUEEZE_TIME_MIN;
        let part = is_telling.then(|| self.contended.div_duration_f64(self.busy))?;
        (part >= SQUEEZE_SHARE).then_some(part)
    }
}
