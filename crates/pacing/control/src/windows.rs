//! Pacing a local disk: which window goes out next, and what is learned from it.

use std::time::Duration;

use unstall_core::{BacklogLaw, Bytes, Pattern, Rate, Speed, WindowGoal, WindowLaw};

use crate::company::Company;
use crate::job::Jobs;
use crate::pauses::Pauses;
use crate::tunables::*;
use crate::{
    Action, Amount, Backlog, Hold, Holds, JobId, Limit, Settings, Shortfall, Space, Urgency,
    Window, Written,
};

#[derive(Debug)]
pub struct Windows {
    settings: Settings,
    speed: Speed,
    backlog_law: BacklogLaw,
    window_law: WindowLaw,
    pub pauses: Pauses,
    pub company: Company,
    /// The window that the driver is writing.
    ordered: Option<Ordered>,
    /// The last window of assumed size, and what may yet be added to it. That a large folio went
    /// out with it shows only when the windows after it turn out to be clean.
    unconfirmed: Option<(Written, Bytes)>,
    /// Whether the driver can see others in the queue.
    sees_neighbours: bool,
    /// When the rate allows the next window.
    not_before: Duration,
    idle_since: Option<Duration>,
}

/// A window, and the state that it was decided in.
#[derive(Clone, Copy, Debug)]
struct Ordered {
    window: Window,
    at: Duration,
    level: Level,
    /// Its size before it was widened for the kernel hold.
    plain_size: Bytes,
    /// Whether a pause after it would only let an unheld writer run further ahead.
    is_chasing: bool,
}

/// One job's backlog beside its allowance.
#[derive(Clone, Copy, Debug)]
struct Level {
    backlog: Bytes,
    allowed: Bytes,
    pattern: Pattern,
}

impl Level {
    fn is_full(self) -> bool {
        self.backlog > self.allowed.scale(FULL_SHARE)
    }
}

impl Windows {
    pub fn new(settings: Settings) -> Self {
        let goal = match (settings.latency, settings.share) {
            (Some(time), _) => WindowGoal::Latency(time),
            (None, Some(_)) => WindowGoal::Sharing,
            (None, None) => WindowGoal::Throughput,
        };
        Self {
            settings,
            speed: Speed::default(),
            backlog_law: BacklogLaw::new(settings.backlog, settings.ceiling),
            window_law: WindowLaw::new(goal),
            pauses: Pauses::new(settings.share),
            company: Company::default(),
            ordered: None,
            unconfirmed: None,
            sees_neighbours: false,
            not_before: Duration::ZERO,
            idle_since: None,
        }
    }

    /// The device's own speed, whatever the rate.
    pub fn speed(&self) -> Option<Rate> {
        self.speed.get()
    }

    pub fn size(&self) -> Bytes {
        let size = self.window_law.size().min(self.settings.ceiling.scale(WINDOW_CEILING_SHARE));
        self.settings.rate.map_or(size, |rate| size.min(self.window_law.size_max(rate)))
    }

    /// The part of the backlog target that is the job's, in bytes.
    fn target(&self, jobs: &Jobs, id: JobId) -> Bytes {
        jobs.part(id, self.backlog_law.nominal(self.settings.capped(self.speed()), self.size()))
    }

    fn level(&self, now: Duration, jobs: &Jobs, id: JobId) -> Level {
        let (job, size) = (jobs.get(id), self.size());
        let pattern = job.pattern(now, self.settings.backlog);
        let speed = self.settings.capped(self.speed());
        let whole = match (job.backlog.holds, pattern) {
            (Holds::Lock, Pattern::Stream) if self.company.is_present(now) => {
                size.scale(COMPANY_WINDOWS)
            }
            (Holds::Lock, Pattern::Stream) => speed
                .map_or(Bytes::ZERO, |speed| speed.over(self.settings.backlog))
                .min(self.settings.ceiling),
            _ => self.backlog_law.allowed(speed, size, pattern),
        };
        let allowed = jobs.part(id, whole).max(size.scale(JOB_WINDOWS_MIN));
        Level { backlog: job.unwritten(pattern), allowed, pattern }
    }

    pub fn limit(&self, now: Duration, jobs: &Jobs, id: JobId) -> Limit {
        let Level { backlog, allowed, .. } = self.level(now, jobs, id);
        let is_crowded = jobs.get(id).backlog.urgency == Urgency::TooManyFiles;
        let allowed = if is_crowded { Bytes::ZERO } else { allowed };
        Limit { backlog, allowed, allowed_at_sync: self.size().scale(SYNC_WINDOWS) }
    }

    pub fn is_due(&self, now: Duration, jobs: &Jobs, id: JobId) -> bool {
        let Backlog { queued, has_open_file, holds, urgency, .. } = jobs.get(id).backlog;
        // Without a shim nothing warns of an unmount, so closed files are written only while the
        // job has another open, which keeps the mount busy anyway.
        let is_safe = has_open_file || holds != Holds::Kernel;
        let enough = || {
            let target = self.target(jobs, id).min(self.level(now, jobs, id).allowed);
            self.size().max(target.scale(DUE_SHARE))
        };
        match urgency {
            _ if queued == Bytes::ZERO => false,
            Urgency::Draining => true,
            Urgency::Awaited | Urgency::TooManyFiles => is_safe,
            Urgency::None => is_safe && queued >= enough(),
        }
    }

    pub fn next(&mut self, now: Duration, jobs: &mut Jobs) -> Action {
        if let Some(length) = self.pauses.next() {
            return Action::Pause(length);
        }
        if now < self.not_before {
            return Action::Rest(self.not_before - now);
        }
        let turn = jobs.next_turn(|id| self.is_due(now, jobs, id));
        let idle = self.idle_since.map_or(Duration::ZERO, |since| now.saturating_sub(since));
        let is_low = |id| {
            let Level { backlog, allowed, .. } = self.level(now, jobs, id);
            backlog < allowed.scale(CAUGHT_UP_SHARE)
        };
        if idle >= CAUGHT_UP_IDLE || (turn.is_none() && jobs.ids().all(is_low)) {
            self.backlog_law.caught_up();
        }
        self.idle_since = turn.is_none().then(|| self.idle_since.unwrap_or(now));
        self.ordered = turn.map(|id| self.order(now, jobs, id));
        self.ordered.map_or(Action::Idle, |ordered| Action::Write(ordered.window))
    }

    fn order(&self, now: Duration, jobs: &Jobs, id: JobId) -> Ordered {
        let (job, level, plain_size) = (jobs.get(id), self.level(now, jobs, id), self.size());
        let Backlog { has_open_file, holds, space, .. } = job.backlog;
        let is_escaping = has_open_file
            && !holds.is_exact()
            && level.backlog > level.allowed + plain_size.scale(ESCAPE_WINDOWS);
        // Each moment that a rewriter waits, the disk writes data that is about to be replaced.
        let has_room = !level.is_full()
            || (level.pattern == Pattern::Rewrite && level.backlog < level.allowed);
        let size = job.widening.apply(plain_size);
        let hold = match self.speed() {
            _ if is_escaping || space != Space::Ample => Hold::Tight,
            Some(speed) if has_room && has_open_file => {
                Hold::Loose(speed.time_for(size).mul_f64(LOOSE_WINDOWS))
            }
            _ => Hold::Firm,
        };
        // A lead is timed with the next window, so a rival would be charged for it.
        let may_lead = hold != Hold::Tight && jobs.rivals(id) == 0;
        let lead = if may_lead { self.lead(size, level.backlog) } else { Bytes::ZERO };
        let rotates_files = is_escaping && holds == Holds::Kernel;
        let is_chasing = rotates_files && self.settings.share.is_none();
        let window = Window { job: id, size, lead, hold, rotates_files };
        Ordered { window, at: now, level, plain_size, is_chasing }
    }

    fn lead(&self, size: Bytes, backlog: Bytes) -> Bytes {
        let Settings { share, rate, may_overlap, .. } = self.settings;
        let Some(speed) = self.speed() else { return Bytes::ZERO };
        let is_wanted = may_overlap
            && share.is_none()
            && rate.is_none()
            && backlog > size.scale(LEAD_BACKLOG_WINDOWS)
            && (self.sees_neighbours || speed.time_for(size) < LONG_WINDOW);
        if is_wanted { speed.over(LEAD).min(size.scale(LEAD_WINDOW_SHARE)) } else { Bytes::ZERO }
    }

    pub fn written(&mut self, now: Duration, written: Written, jobs: &mut Jobs) {
        let Some(ordered) = self.ordered.take() else { return };
        let Ordered { window, level, .. } = ordered;
        let awaited = window.size - window.lead;
        let planned = self.speed().map_or(Duration::ZERO, |speed| speed.time_for(awaited));
        // A window that a drive's cache swallowed is paid for later, and must not be free to its job.
        let usual = self.speed().map_or(Duration::ZERO, |speed| speed.time_for(written.bytes));
        let cost = written.time.max(usual).as_micros();
        jobs.charge(window.job, u64::try_from(cost).unwrap_or(u64::MAX));
        if written.amount != Amount::Failed {
            self.backlog_law.record(written.bytes, written.time, level.is_full());
            let is_disturbed = written.is_disturbed || window.size != ordered.plain_size;
            self.learn(Written { is_disturbed, ..written });
        }
        self.review_hold(ordered, jobs);
        self.sees_neighbours = written.neighbours.is_some();
        if let Some(neighbours) = written.neighbours.filter(|_| !ordered.is_chasing) {
            let Backlog { holds, is_scattered, .. } = jobs.get(window.job).backlog;
            let is_spare = holds == Holds::Lock && is_scattered;
            self.pauses.after_window(now, (planned, written.time), neighbours, is_spare);
        }
        if let Some(rate) = self.settings.rate {
            self.not_before = ordered.at.saturating_add(rate.time_for(written.bytes));
        }
    }

    /// Feeds a window's size and time to the speed estimate and the window law.
    fn learn(&mut self, written: Written) {
        let confirmed = match (written.amount, &mut self.unconfirmed) {
            (Amount::Assumed, Some((last, room))) if written.time < WRITE_TIME_MIN => {
                last.bytes += written.bytes.min(*room);
                *room -= written.bytes;
                None
            }
            (Amount::Assumed, None) if written.time < WRITE_TIME_MIN => None,
            (Amount::Assumed, last) => last.replace((written, FOLIO_MAX)).map(|(last, _)| last),
            _ => Some(written).filter(|written| written.bytes > Bytes::ZERO),
        };
        let Some(Written { bytes, time, is_disturbed, .. }) = confirmed else { return };
        self.speed.record(bytes, time);
        if let Some(speed) = self.speed().filter(|_| !is_disturbed) {
            self.window_law.record(bytes, time, speed);
        }
    }

    /// Widens the job's window if its writer is gaining, and notes a backlog that is out of control.
    fn review_hold(&self, Ordered { window, level, plain_size, .. }: Ordered, jobs: &mut Jobs) {
        let target = self.target(jobs, window.job);
        let Some(job) = jobs.get_mut(window.job) else { return };
        if let Some(speed) = self.speed().filter(|_| !job.backlog.holds.is_exact()) {
            let bound = target.max(level.allowed).scale(WIDENING_TOLERANCE);
            job.widening.record(level.backlog, bound, plain_size, self.window_law.size_max(speed));
        }
        if job.backlog.queued > target.scale(SHORTFALL_TARGETS) + SHORTFALL_SLACK {
            if job.backlog.is_scattered {
                job.shortfall = Some(Shortfall::Scattered);
            } else if job.widening.has_failed() {
                job.shortfall = Some(Shortfall::NotHeld);
            }
        }
    }
}
