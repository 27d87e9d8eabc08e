//! Pacing a local disk: which window goes out next, and what is learned from it.

use std::time::Duration;

use unstall_core::{BacklogLaw, Bytes, Pattern, Rate, Speed};

use crate::cache::Cache;
use crate::company::Company;
use crate::job::Jobs;
use crate::lane::{Lane, Trial};
use crate::pauses::Pauses;
use crate::tunables::*;
use crate::widening::Widening;
use crate::{
    Action, Amount, Backlog, Hold, Holds, JobId, Limit, Settings, Shortfall, Space, Urgency,
    Window, Written,
};

#[derive(Debug)]
pub struct Windows {
    settings: Settings,
    writes: Lane,
    pub reads: Lane,
    /// How fast writes are acknowledged, which a cache makes faster than they are done.
    pub intake: Speed,
    pub cache: Cache,
    backlog_law: BacklogLaw,
    pub is_peer_syncing: bool,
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
        Self {
            settings,
            writes: Lane::new(settings),
            reads: Lane::new(settings),
            intake: Speed::default(),
            cache: Cache::default(),
            backlog_law: BacklogLaw::new(settings.backlog, settings.ceiling),
            is_peer_syncing: false,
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
        self.writes.speed.get()
    }

    pub fn size(&self) -> Bytes {
        self.writes.window()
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
            (_, Pattern::Stream) if job.backlog.may_sync => size.scale(SYNCED_WINDOWS),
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
        let allowed = if is_crowded || self.is_peer_syncing { Bytes::ZERO } else { allowed };
        Limit { backlog, allowed, allowed_at_sync: self.size().scale(SYNC_WINDOWS) }
    }

    pub fn is_due(&self, now: Duration, jobs: &Jobs, id: JobId) -> bool {
        let Backlog { queued, has_open_file, holds, urgency, is_read, is_anchored, .. } =
            jobs.get(id).backlog;
        // Without a shim nothing warns of an unmount, so closed files are written only while the
        // job keeps the mount busy anyway.
        let is_safe = has_open_file || is_anchored || holds != Holds::Kernel;
        let enough = || {
            let target = self.target(jobs, id).min(self.level(now, jobs, id).allowed);
            self.size().max(target.scale(DUE_SHARE))
        };
        match urgency {
            _ if queued == Bytes::ZERO => false,
            _ if is_read => true,
            Urgency::Draining => true,
            Urgency::Awaited | Urgency::TooManyFiles => is_safe,
            Urgency::None => is_safe && (self.is_peer_syncing || queued >= enough()),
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
        let Backlog { has_open_file, holds, space, is_read, may_sync, .. } = job.backlog;
        let syncs = may_sync && level.backlog <= plain_size.scale(SYNCED_WINDOWS_MAX);
        if is_read || syncs {
            let size = if is_read { self.reads.window() } else { plain_size };
            let lead = if is_read { self.lead(&self.reads, size) } else { Bytes::ZERO };
            let (hold, rotates_files, flushes) = (Hold::Firm, false, false);
            let window = Window { job: id, size, lead, hold, rotates_files, flushes, syncs };
            return Ordered { window, at: now, level, plain_size: size, is_chasing: false };
        }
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
        let flushes = self.cache.is_due(now, self.speed());
        // A lead is timed with the next window, so a rival would be charged for it.
        let may_lead = hold != Hold::Tight
            && jobs.rivals(id) == 0
            && !(flushes || self.cache.hides_work())
            && level.backlog > size.scale(LEAD_BACKLOG_WINDOWS);
        let lead = if may_lead { self.lead(&self.writes, size) } else { Bytes::ZERO };
        let rotates_files = is_escaping && holds == Holds::Kernel;
        let is_chasing = rotates_files && self.settings.share.is_none();
        let window = Window { job: id, size, lead, hold, rotates_files, flushes, syncs };
        Ordered { window, at: now, level, plain_size, is_chasing }
    }

    fn lead(&self, lane: &Lane, size: Bytes) -> Bytes {
        let Settings { share, rate, may_overlap, .. } = self.settings;
        let Some(speed) = lane.speed.get() else { return Bytes::ZERO };
        let is_wanted = may_overlap
            && share.is_none()
            && rate.is_none()
            && (self.sees_neighbours || speed.time_for(size) < LONG_WINDOW);
        if is_wanted { speed.over(LEAD).min(size.scale(LEAD_WINDOW_SHARE)) } else { Bytes::ZERO }
    }

    pub fn written(&mut self, now: Duration, written: Written, jobs: &mut Jobs) {
        let Some(ordered) = self.ordered.take() else { return };
        let window = ordered.window;
        let Backlog { holds, is_scattered, is_read, .. } = jobs.get(window.job).backlog;
        // A drive's cache makes some windows free, and has others pay for them.
        let usual = if is_read { &self.reads } else { &self.writes }.time_for(written.bytes);
        let is_hidden = !is_read && self.cache.hides_work() && !usual.is_zero();
        let cost = if is_hidden { usual } else { written.time.max(usual) }.as_micros();
        jobs.charge(window.job, u64::try_from(cost).unwrap_or(u64::MAX));
        if let Some(neighbours) = written.neighbours {
            let is_exact = window.lead == Bytes::ZERO && written.amount != Amount::Assumed;
            let late = if is_exact { Bytes::ZERO } else { window.lead + FOLIO_MAX };
            let own = if is_read { Bytes::ZERO } else { written.bytes };
            self.cache.count(now, neighbours.written, own, late);
        }
        if window.flushes {
            self.cache.judge(written.flush, self.writes.time_for(window.size));
        }
        if is_read && written.amount != Amount::Failed && written.bytes > Bytes::ZERO {
            self.reads.speed.record(written.bytes, written.time);
            self.reads.try_size(
                written.bytes,
                written.time + self.pauses.courtesy(),
                Trial::Pressed,
            );
        } else if !is_read {
            self.learn(now, ordered, written);
            self.review_hold(ordered, jobs);
        }
        self.sees_neighbours = written.neighbours.is_some();
        if let Some(neighbours) = written.neighbours.filter(|_| !ordered.is_chasing) {
            let is_spare = holds == Holds::Lock && is_scattered;
            self.pauses.after_window(now, written.time, neighbours, is_spare);
        }
        if let Some(rate) = self.settings.rate {
            self.not_before = ordered.at.saturating_add(rate.time_for(written.bytes));
        }
    }

    /// Feeds a window's size and time to the speed estimates and the laws.
    fn learn(&mut self, now: Duration, ordered: Ordered, written: Written) {
        let is_disturbed = written.is_disturbed || ordered.window.size != ordered.plain_size;
        let is_flushed = ordered.window.flushes || ordered.window.syncs;
        let confirmed = match written.amount {
            Amount::Failed => None,
            _ => {
                self.backlog_law.record(written.bytes, written.time, ordered.level.is_full());
                self.confirm(Written { is_disturbed, ..written })
            }
        };
        let Written { bytes, time, flush, is_disturbed, .. } = confirmed.unwrap_or_default();
        let known = self.cache.add(now, (bytes, time), is_flushed);
        if bytes == Bytes::ZERO {
            return;
        }
        self.intake.record(bytes, time.saturating_sub(flush.unwrap_or_default()));
        if let Some((bytes, time)) = known {
            self.writes.speed.record(bytes, time);
        }
        // Where several windows share a flush, each has its part of the whole time.
        let is_alone = known.is_some_and(|(all, _)| all == bytes);
        if !is_disturbed {
            let time = if is_alone { time } else { self.writes.time_for(bytes) };
            let nominal = self.backlog_law.nominal(self.speed(), Bytes::ZERO);
            let trial = match ordered.level {
                _ if ordered.window.syncs => Trial::Synced,
                it if it.is_full() || it.backlog > nominal.scale(CAUGHT_UP_SHARE) => Trial::Pressed,
                _ => Trial::AtEase,
            };
            self.writes.try_size(bytes, time + self.pauses.courtesy(), trial);
        }
    }

    /// The latest window whose size is certain, if that is a new one.
    fn confirm(&mut self, written: Written) -> Option<Written> {
        match (written.amount, &mut self.unconfirmed) {
            (Amount::Assumed, Some((last, room))) if written.time < WRITE_TIME_MIN => {
                last.bytes += written.bytes.min(*room);
                *room -= written.bytes;
                None
            }
            (Amount::Assumed, None) if written.time < WRITE_TIME_MIN => None,
            (Amount::Assumed, last) => last.replace((written, FOLIO_MAX)).map(|(last, _)| last),
            _ => Some(written).filter(|written| written.bytes > Bytes::ZERO),
        }
    }

    /// Widens the job's window if its writer is gaining, and notes a backlog that is out of control.
    fn review_hold(&self, Ordered { window, level, plain_size, .. }: Ordered, jobs: &mut Jobs) {
        let target = self.target(jobs, window.job);
        let Some(job) = jobs.get_mut(window.job) else { return };
        let Backlog { holds, has_open_file, is_anchored, .. } = job.backlog;
        let is_out_of_reach = is_anchored && !has_open_file;
        if is_out_of_reach {
            job.widening = Widening::default();
        } else if let Some(speed) = self.speed().filter(|_| !holds.is_exact()) {
            let bound = target.max(level.allowed).scale(WIDENING_TOLERANCE);
            job.widening.record(level.backlog, bound, plain_size, self.writes.window_max(speed));
        }
        if job.backlog.queued > target.scale(SHORTFALL_TARGETS) + SHORTFALL_SLACK {
            if job.backlog.is_scattered {
                job.shortfall = Some(Shortfall::Scattered);
            } else if job.widening.has_failed() || is_out_of_reach {
                job.shortfall = Some(Shortfall::NotHeld);
            }
        }
    }
}
