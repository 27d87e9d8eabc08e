//! Pacing an NFS mount: data goes out in pieces, and one wait for a commit ends each round.

use std::time::Duration;

use unstall_core::{Bytes, Rate, Round, RoundLaw};

use crate::job::Jobs;
use crate::tunables::*;
use crate::{Action, Backlog, JobId, Limit, Settings, Urgency};

#[derive(Debug)]
pub struct Rounds {
    settings: Settings,
    law: RoundLaw,
    pub unanswered: Option<Bytes>,
    /// When the present round's first data was seen.
    began: Option<Duration>,
    /// When it was found complete, which is when its writers began to wait.
    completed: Option<Duration>,
    /// When the rate allows the next round.
    not_before: Duration,
}

/// What all jobs have in the present round.
#[derive(Clone, Copy)]
struct Totals {
    unsent: Bytes,
    sent: Bytes,
    is_urgent: bool,
}

impl Totals {
    fn of(jobs: &Jobs) -> Self {
        Self {
            unsent: jobs.backlogs().map(|backlog| backlog.queued).sum(),
            sent: jobs.backlogs().map(|backlog| backlog.in_flight).sum(),
            is_urgent: jobs.backlogs().any(|backlog| backlog.urgency != Urgency::None),
        }
    }

    fn all(self) -> Bytes {
        self.unsent + self.sent
    }
}

impl Rounds {
    pub fn new(settings: Settings) -> Self {
        let at_rate = |rate: Rate| rate.over(settings.backlog.mul_f64(ROUND_AT_RATE_SHARE));
        let ceiling = settings.rate.map_or(settings.ceiling, at_rate).min(settings.ceiling);
        let (unanswered, began, completed, not_before) = Default::default();
        let law = RoundLaw::new(settings.backlog, ceiling);
        Self { settings, law, unanswered, began, completed, not_before }
    }

    pub fn speed(&self) -> Option<Rate> {
        self.law.speed()
    }

    pub fn first_piece(&self) -> Bytes {
        self.law.piece(Bytes::ZERO)
    }

    pub fn last_piece(&self) -> Bytes {
        self.law.piece(self.law.size())
    }

    pub fn limit(&self, jobs: &Jobs, id: JobId) -> Limit {
        let Backlog { queued, in_flight, is_scattered, has_open_file, .. } = jobs.get(id).backlog;
        let part = jobs.part(id, self.law.size());
        let allowed = match (is_scattered, has_open_file) {
            (true, _) => jobs.part(id, self.settings.ceiling),
            (false, true) => part,
            (false, false) => part.max(ROUND_STRIDE),
        };
        // A sync has no neighbour's queue to fill here, so it need not wait for the backlog.
        Limit { backlog: queued + in_flight, allowed, allowed_at_sync: Limit::NONE }
    }

    /// Notes when a round begins, or is emptied by the job's own close.
    pub fn follow(&mut self, now: Duration, jobs: &Jobs) {
        let has_data = Totals::of(jobs).all() > Bytes::ZERO;
        self.began = has_data.then(|| self.began.unwrap_or(now));
    }

    fn age(&self, now: Duration) -> Duration {
        self.began.map_or(Duration::ZERO, |began| now.saturating_sub(began))
    }

    /// Whether the round is to end. It also must when a job has filled its part, and so waits.
    fn is_complete(&self, now: Duration, jobs: &Jobs) -> bool {
        let is_held = |id| self.limit(jobs, id).excess() > Bytes::ZERO;
        self.law.is_complete(Totals::of(jobs).all(), self.age(now)) || jobs.ids().any(is_held)
    }

    pub fn is_due(&self, now: Duration, jobs: &Jobs) -> bool {
        let totals = Totals::of(jobs);
        let is_ending = totals.is_urgent || self.is_complete(now, jobs);
        totals.unsent >= self.law.piece(totals.sent) || (is_ending && totals.all() > Bytes::ZERO)
    }

    pub fn next(&mut self, now: Duration, jobs: &mut Jobs) -> Action {
        if now < self.not_before {
            return Action::Rest(self.not_before - now);
        }
        self.completed = self.is_complete(now, jobs).then(|| self.completed.unwrap_or(now));
        if !self.is_due(now, jobs) {
            return Action::Idle;
        }
        let totals = Totals::of(jobs);
        let is_escaping =
            totals.all() > self.law.size().scale(ROUND_ESCAPE_ROUNDS) + ROUND_OVERSHOOT;
        let turn = jobs.next_turn(|id| jobs.get(id).backlog.queued > Bytes::ZERO);
        let Some(job) = turn.filter(|_| !is_escaping) else {
            self.completed.get_or_insert(now);
            return Action::Commit;
        };
        let piece = self.law.piece(totals.sent);
        if !self.has_room(now, piece, totals.sent) {
            return Action::AwaitAnswers;
        }
        jobs.charge(job, piece.0);
        Action::Send(job, piece)
    }

    /// A commit queues behind the writes on its connection, so only two pieces may be on their way.
    /// Where the kernel cannot count them, they are spaced out by the server's speed.
    fn has_room(&self, now: Duration, piece: Bytes, sent: Bytes) -> bool {
        match (self.unanswered, self.speed()) {
            (Some(unanswered), _) => unanswered <= piece,
            (None, Some(speed)) => sent <= speed.over(self.age(now)).scale(ROUND_HASTE) + piece,
            (None, None) => true,
        }
    }

    pub fn committed(&mut self, now: Duration, bytes: Bytes, has_failed: bool) {
        let began = self.began.take().unwrap_or(now);
        let wait = now.saturating_sub(self.completed.take().unwrap_or(now));
        if !has_failed {
            self.law.record(Round { bytes, time: now.saturating_sub(began), wait });
        }
        if let Some(rate) = self.settings.rate {
            self.not_before = began.saturating_add(rate.time_for(bytes));
        }
    }
}
