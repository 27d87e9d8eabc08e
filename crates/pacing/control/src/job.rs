//! The jobs on one device, and whose turn it is.

use std::collections::BTreeMap;
use std::time::Duration;

use unstall_core::{Bytes, Pattern};

use crate::tunables::{REWRITE_MEMORY_TARGETS, REWRITE_UNPLACED_SHARE};
use crate::widening::Widening;
use crate::{Backlog, Shortfall};

/// A driver's name for a group of writers that share one limit and one turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId(pub u32);

#[derive(Clone, Copy, Debug, Default)]
pub struct Job {
    pub backlog: Backlog,
    pub rewritten_at: Option<Duration>,
    pub widening: Widening,
    pub shortfall: Option<Shortfall>,
    /// What its turns have cost so far: time on a disk, and bytes on NFS.
    served: u64,
}

impl Job {
    pub fn pattern(&self, now: Duration, target: Duration) -> Pattern {
        let memory = target.saturating_mul(REWRITE_MEMORY_TARGETS);
        match self.rewritten_at {
            _ if self.backlog.is_scattered => Pattern::Scattered,
            Some(at) if now.saturating_sub(at) < memory => Pattern::Rewrite,
            _ => Pattern::Stream,
        }
    }

    /// All that it has written and the device has not.
    pub fn unwritten(&self, pattern: Pattern) -> Bytes {
        let Backlog { queued, in_flight, unplaced, .. } = self.backlog;
        let new = if pattern == Pattern::Rewrite { REWRITE_UNPLACED_SHARE } else { 1.0 };
        queued + in_flight + unplaced.scale(new)
    }
}

/// Start-time fair queueing: the next turn goes to the job that has been served least.
#[derive(Debug, Default)]
pub struct Jobs {
    all: BTreeMap<JobId, Job>,
    /// What the job of the latest turn had been served before it. No job counts as having had
    /// less, so that time spent idle cannot be saved up and then used to shut the others out.
    floor: u64,
    /// The jobs that other processes pace on the device.
    pub peers: u64,
}

impl Jobs {
    pub fn get(&self, id: JobId) -> Job {
        self.all.get(&id).copied().unwrap_or_default()
    }

    pub fn get_mut(&mut self, id: JobId) -> Option<&mut Job> {
        self.all.get_mut(&id)
    }

    pub fn entry(&mut self, id: JobId) -> &mut Job {
        self.all.entry(id).or_default()
    }

    pub fn remove(&mut self, id: JobId) {
        self.all.remove(&id);
    }

    pub fn ids(&self) -> impl Iterator<Item = JobId> {
        self.all.keys().copied()
    }

    pub fn backlogs(&self) -> impl Iterator<Item = Backlog> {
        self.all.values().map(|job| job.backlog)
    }

    /// How many jobs other than `id` have a backlog.
    pub fn rivals(&self, id: JobId) -> u64 {
        let is_rival = |(other, job): &(&JobId, &Job)| {
            **other != id && !job.backlog.is_read && job.unwritten(Pattern::Stream) > Bytes::ZERO
        };
        self.all.iter().filter(is_rival).count() as u64
    }

    /// The part of `whole` for the job `id`, which shares it equally with its rivals and peers.
    pub fn part(&self, id: JobId, whole: Bytes) -> Bytes {
        Bytes(whole.0 / (1 + self.rivals(id) + self.peers))
    }

    /// Whose turn it is, among the jobs that are `ready`.
    pub fn next_turn(&self, ready: impl Fn(JobId) -> bool) -> Option<JobId> {
        self.ids().filter(|&id| ready(id)).min_by_key(|&id| self.get(id).served)
    }

    /// Notes that a turn of `id` has cost `cost`.
    pub fn charge(&mut self, id: JobId, cost: u64) {
        if let Some(job) = self.all.get_mut(&id) {
            self.floor = self.floor.max(job.served);
            job.served = self.floor.saturating_add(cost);
        }
    }
}
