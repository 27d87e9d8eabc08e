//! The cache as a pure state machine: time and finished jobs go in, and jobs come out.
//!
//! A call is an [`Op`], which is stepped until it is done. Background work is taken from a [`Lane`].
//! Threads and the simulation drive the same code.

mod access;
#[cfg(test)]
mod audit;
mod blocks;
mod checkpoint;
mod commit;
mod files;
mod flow;
mod flusher;
mod overlap;
mod queue;
mod reshape;
mod retry;
mod scatter;
mod slots;
mod syncer;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use std::{io, mem};

pub use self::access::{Len, Read, Write};
pub use self::checkpoint::Checkpointing;
pub use self::commit::Commit;
pub use self::reshape::Reshape;
use crate::backend::FileId;
use crate::config::Config;
use crate::job::{Job, Work};
use crate::stats::Stats;

/// One call, in steps that each hold the lock briefly. It must be stepped until it ends.
pub trait Op {
    type Output;
    fn step(&mut self, engine: &mut Engine, now: Duration) -> io::Result<Step<Self::Output>>;
}

pub enum Step<T> {
    Done(T),
    /// Step again at this time.
    Sleep(Duration),
    /// Step again when there is news, or at this time.
    Wait(Duration),
    /// Run the job and finish it, then step again. An error from finishing it ends the call.
    Run(Job),
}

impl<T> Step<T> {
    const WAIT: Self = Self::Wait(Duration::MAX);
}

/// Syncs have a lane of their own, so that writing goes on during one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Flusher,
    Syncer,
}

/// Orders writes and commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Seq(u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    file: FileId,
    block: u64,
}

pub struct Engine {
    config: Config,
    slots: slots::Slots,
    files: files::Files,
    queue: queue::Queue,
    flow: flow::Flow,
    flusher: flusher::Flusher,
    retry: retry::Retry,
    checkpoint: Option<checkpoint::Pace>,
    /// The files that await a sync, oldest first. Each is here once, however often it is written.
    sync_requests: BTreeSet<(Duration, FileId)>,
    /// The commits in progress.
    tickets: BTreeMap<(FileId, Seq), commit::Ticket>,
    seq: Seq,
    news: bool,
    stats: Stats,
}

impl Engine {
    pub fn new(config: Config) -> io::Result<Self> {
        config.check()?;
        Ok(Self {
            slots: slots::Slots::new(&config)?,
            files: files::Files::default(),
            queue: queue::Queue::default(),
            flow: flow::Flow::new(&config),
            flusher: flusher::Flusher::default(),
            retry: retry::Retry::default(),
            checkpoint: None,
            sync_requests: BTreeSet::new(),
            tickets: BTreeMap::new(),
            seq: Seq(0),
            news: false,
            stats: Stats::default(),
            config,
        })
    }

    /// When the lane next has work, if nothing else happens. Zero stands for at once.
    pub fn due(&self, lane: Lane) -> Option<Duration> {
        let due = match lane {
            Lane::Flusher => self.write_due(),
            Lane::Syncer => self.next_sync().map(|(due, _)| due),
        };
        due.map(|due| due.max(self.retry.resumes))
    }

    pub fn take(&mut self, lane: Lane, now: Duration) -> Option<Job> {
        match lane {
            _ if now < self.retry.resumes => None,
            Lane::Flusher => self.take_write(now),
            Lane::Syncer => self.take_sync(now),
        }
    }

    /// Takes in the result of a job. An error is returned if it ends the call that ran the job.
    pub fn finish(&mut self, job: Job, result: io::Result<()>, now: Duration) -> io::Result<()> {
        let Job { file, started, work } = job;
        self.news = true;
        self.files.entry(file).jobs -= 1;
        let took = now.saturating_sub(started);
        match work {
            Work::Open { len } => return self.finish_open(file, result.map(|()| len)),
            Work::Load { range, buffer } => return self.finish_load(file, range, &buffer, result),
            Work::Reshape(change) => return self.finish_reshape(file, change, result, now),
            Work::Write { offset, buffer, cause, .. } => {
                let result = self.unless_put_off(result, now);
                if result.is_some() {
                    self.count_write(cause, buffer.len());
                }
                self.finish_write(file, offset, buffer, result, took, now);
            }
            Work::Sync { scope, found } => {
                let found = self.unless_put_off(result.map(|()| found), now);
                self.finish_sync(file, scope, found, took, now);
            }
        }
        Ok(())
    }

    /// Whether anything happened that a waiting call should look at.
    pub fn take_news(&mut self) -> bool {
        mem::take(&mut self.news)
    }

    pub fn note_fruitless_round(&mut self) {
        self.stats.fruitless_rounds += 1;
    }

    pub fn stats(&self) -> Stats {
        let high_mark = self.flow.high_mark(self.slots.census());
        Stats {
            backlog: self.config.block.scale(self.slots.census().backlog as f64),
            low_mark: high_mark.scale(flow::LOW),
            high_mark,
            speed: self.flow.speed(),
            sync_requests: self.sync_requests.len(),
            ..self.stats.clone()
        }
    }

    fn job(&mut self, file: FileId, work: Work, now: Duration) -> Job {
        self.files.entry(file).jobs += 1;
        Job { file, started: now, work }
    }

    fn next_seq(&mut self) -> Seq {
        self.seq.0 += 1;
        self.seq
    }

    fn level(&self) -> f64 {
        self.flow.level(self.slots.census()).max(self.flow.scatter.level(self.queue.runs))
    }
}
