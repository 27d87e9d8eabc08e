//! The pacing controller: one pure state machine for a disk or an NFS mount.
//!
//! A *driver* finds the files, reads the clock and makes the system calls. It tells the controller
//! what it sees, and does what the controller answers:
//!
//! ```text
//! step(now, observation) -> action       what the disk is to do next
//! observe(now, observation)              news that arrives in the middle of an action
//! limit(now, job)                        when the job's writers are to wait
//! ```
//!
//! The drivers are `unstall-pace`, `unstall-flood`, `unstall-writer` and the lab's simulation. `now` counts from any
//! fixed moment. The laws are in `unstall-core`, and every other number is in `tunables.rs`.
//!
//! This crate is internal to unstall. Its interface may change in any release.
#![doc(hidden)]

mod action;
mod cache;
mod company;
mod job;
mod lane;
mod observation;
mod pauses;
mod rounds;
#[cfg(test)]
mod tests;
mod tunables;
mod widening;
mod windows;

use std::time::Duration;

use unstall_core::{BacklogLaw, Bytes, Rate, Share};

pub use crate::action::{Action, Hold, Limit, Shortfall, Window};
pub use crate::job::JobId;
use crate::job::Jobs;
pub use crate::observation::{
    Amount, Backlog, Holds, Neighbours, Observation, Space, Urgency, Written,
};
use crate::rounds::Rounds;
use crate::tunables::{
    COMMIT_APPROACH_SHARE, GRAIN_MAX, GRAIN_MIN, GRAINS_PER_WINDOW, READ_AHEADS, READ_LEAD_WINDOWS,
    WAIT_MAX, WAIT_UNMEASURED,
};
use crate::windows::Windows;

/// What the user asked for.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The backlog to allow, as time of the device's work.
    pub backlog: Duration,
    /// The largest backlog that memory allows.
    pub ceiling: Bytes,
    /// The window, as time of the device's work. Found by trial if `None`.
    pub latency: Option<Duration>,
    /// The part of the device's time to keep while others want all the rest.
    pub share: Option<Share>,
    /// The fastest to write.
    pub rate: Option<Rate>,
    /// Whether a window may begin before the one before it has ended.
    pub may_overlap: bool,
}

impl Settings {
    /// The defaults.
    pub fn new(ceiling: Bytes) -> Self {
        let backlog = BacklogLaw::TARGET;
        Self { backlog, ceiling, latency: None, share: None, rate: None, may_overlap: true }
    }

    /// The speed at which a backlog goes out, on a device that could manage `speed`.
    fn capped(&self, speed: Option<Rate>) -> Option<Rate> {
        speed.into_iter().chain(self.rate).min()
    }
}

/// Decides for one device, on behalf of every job that writes to it.
#[derive(Debug)]
pub struct Controller {
    settings: Settings,
    jobs: Jobs,
    method: Method,
}

#[derive(Debug)]
enum Method {
    Windows(Box<Windows>),
    Rounds(Box<Rounds>),
}

impl Controller {
    /// For a local disk, which is written a window at a time.
    pub fn for_disk(settings: Settings) -> Self {
        let method = Method::Windows(Box::new(Windows::new(settings)));
        Self { settings, jobs: Jobs::default(), method }
    }

    /// For an NFS mount, which is written in rounds that each end with a commit.
    pub fn for_nfs(settings: Settings) -> Self {
        let method = Method::Rounds(Box::new(Rounds::new(settings)));
        Self { settings, jobs: Jobs::default(), method }
    }

    /// Takes in `observation`, and says what to do next. The driver must then do it.
    pub fn step(&mut self, now: Duration, observation: Observation) -> Action {
        self.observe(now, observation);
        match &mut self.method {
            Method::Windows(windows) => windows.next(now, &mut self.jobs),
            Method::Rounds(rounds) => rounds.next(now, &mut self.jobs),
        }
    }

    /// Takes in `observation`, while the driver is not ready for another action.
    pub fn observe(&mut self, now: Duration, observation: Observation) {
        match (observation, &mut self.method) {
            (Observation::Backlog(job, backlog), method) => {
                self.jobs.entry(job).backlog = backlog;
                if let Method::Rounds(rounds) = method {
                    rounds.follow(now, &self.jobs);
                }
            }
            (Observation::Rewrite(job), _) => self.jobs.entry(job).rewritten_at = Some(now),
            (Observation::Left(job), _) => self.jobs.remove(job),
            (Observation::Written(written), Method::Windows(windows)) => {
                windows.written(now, written, &mut self.jobs);
            }
            (Observation::Queue { is_quiet }, Method::Windows(windows)) => {
                windows.pauses.saw_queue(now, is_quiet);
            }
            (Observation::Neighbour, Method::Windows(windows)) => windows.company.saw(now),
            (Observation::Peers { count, is_syncing }, Method::Windows(windows)) => {
                (self.jobs.peers, windows.is_peer_syncing) = (count, is_syncing);
            }
            (Observation::Unanswered(bytes), Method::Rounds(rounds)) => rounds.unanswered = bytes,
            (Observation::Committed { bytes, has_failed }, Method::Rounds(rounds)) => {
                rounds.committed(now, bytes, has_failed);
            }
            // Each method is only ever told the results of its own actions.
            (
                Observation::Written(_)
                | Observation::Queue { .. }
                | Observation::Neighbour
                | Observation::Peers { .. },
                Method::Rounds(_),
            )
            | (Observation::Unanswered(_) | Observation::Committed { .. }, Method::Windows(_)) => {}
        }
    }

    /// How far the backlog of `job` may go.
    pub fn limit(&self, now: Duration, job: JobId) -> Limit {
        match &self.method {
            Method::Windows(windows) => windows.limit(now, &self.jobs, job),
            Method::Rounds(rounds) => rounds.limit(&self.jobs, job),
        }
    }

    /// Whether `job` has something that is ready to be sent.
    pub fn is_due(&self, now: Duration, job: JobId) -> bool {
        match &self.method {
            Method::Windows(windows) => windows.is_due(now, &self.jobs, job),
            Method::Rounds(rounds) => rounds.is_due(now, &self.jobs),
        }
    }

    /// The speed at which the backlog goes out, once that has been measured or set.
    pub fn speed(&self) -> Option<Rate> {
        match &self.method {
            Method::Windows(windows) => self.settings.capped(windows.speed()),
            Method::Rounds(rounds) => self.settings.capped(Some(rounds.speed()?)),
        }
    }

    /// How long the device should need to acknowledge `bytes`, whatever the rate. Zero if that is not
    /// known.
    pub fn time_for(&self, bytes: Bytes) -> Duration {
        let speed = match &self.method {
            Method::Windows(windows) if windows.cache.hides_work() => windows.intake.get(),
            Method::Windows(windows) => windows.speed(),
            Method::Rounds(rounds) => rounds.speed(),
        };
        speed.map_or(Duration::ZERO, |speed| speed.time_for(bytes).min(WAIT_MAX))
    }

    /// How much is sent at once.
    pub fn window(&self) -> Bytes {
        match &self.method {
            Method::Windows(windows) => windows.size(),
            Method::Rounds(rounds) => rounds.first_piece(),
        }
    }

    /// The most that is sent at once, as things stand. On NFS the pieces of a round grow to this.
    pub fn window_max(&self) -> Bytes {
        match &self.method {
            Method::Windows(windows) => windows.size(),
            Method::Rounds(rounds) => rounds.last_piece(),
        }
    }

    /// How far to read ahead of a reader. `None` if the kernel can be left to it, because with
    /// `read_ahead` as its setting it stays within a window by itself.
    pub fn read_lead(&self, read_ahead: Bytes) -> Option<Bytes> {
        let Method::Windows(windows) = &self.method else { return None };
        let (Settings { rate, share, .. }, window) = (self.settings, windows.reads.window());
        (rate.is_some() || share.is_some() || read_ahead.scale(READ_AHEADS) > window)
            .then(|| window.scale(READ_LEAD_WINDOWS))
    }

    /// Where windows are best cut. Writes no larger than this make folios that fit into a window.
    pub fn grain(&self) -> Bytes {
        let grain = Bytes(self.window().0 / GRAINS_PER_WINDOW).clamp(GRAIN_MIN, GRAIN_MAX);
        Bytes(1 << grain.0.ilog2())
    }

    /// How long a writer of `job` should sleep before it writes more, if it cannot be woken.
    pub fn delay(&self, now: Duration, job: JobId) -> Duration {
        match (self.limit(now, job).excess(), self.speed()) {
            (Bytes::ZERO, _) => Duration::ZERO,
            (excess, Some(speed)) => speed.time_for(excess).min(WAIT_MAX),
            (_, None) => WAIT_UNMEASURED,
        }
    }

    /// What a file may have queued with `left` to go until its writer syncs it, which sends all of
    /// that at once.
    pub fn allowed_before_sync(&self, left: Duration) -> Bytes {
        let drained = |speed: Rate| speed.over(left.mul_f64(COMMIT_APPROACH_SHARE));
        match &self.method {
            Method::Windows(_) => self.window() + self.speed().map_or(Bytes::ZERO, drained),
            Method::Rounds(_) => self.settings.ceiling,
        }
    }

    /// Why the backlog of `job` has been far over the target, if it has.
    pub fn shortfall(&self, job: JobId) -> Option<Shortfall> {
        self.jobs.get(job).shortfall
    }

    /// The part of the device's busy time in which others were kept waiting, if that was nearly all
    /// of a long time and no share was set for them.
    pub fn squeeze(&self) -> Option<f64> {
        match &self.method {
            Method::Windows(windows) => windows.pauses.squeeze(),
            Method::Rounds(_) => None,
        }
    }
}
