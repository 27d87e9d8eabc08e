//! A driver for the controller that does to the simulated disk what `unstall run` does to a real one.

use std::time::Duration;

use unstall_control::{
    Action, Amount, Controller, Hold, JobId, Neighbours, Observation, Settings, Window, Written,
};
use unstall_core::Bytes;

use super::writer::Writer;
use super::{Job, Turn, World};
use crate::model::{Done, Op};

/// The most that the lab's disks take in one request.
const REQUEST_MAX: Bytes = Bytes::kib(512);
/// The distance between two jobs' files.
const FILE_SPACING: u64 = 1 << 50;
/// From the start of a window until its first request is on the way, besides a wake-up.
const ALLOCATION: Duration = Duration::from_micros(100);
const IDLE: Duration = Duration::from_millis(1);

struct Request {
    id: u64,
    job: usize,
    is_lead: bool,
}

enum Phase {
    Ready,
    /// The file system is finding a place for a window that was asked for at this time.
    Allocating(Window, Duration),
    Writing(Writing),
    /// With the number of requests that the disk had been sent when the pause began.
    Pausing(u64),
    /// All is written, and the closing sync has sent this flush.
    Flushing(u64),
    Finished,
}

struct Writing {
    window: Window,
    began: Duration,
    bytes: Bytes,
    has_failed: bool,
    /// Whether somebody else's request has finished since it began.
    has_served_others: bool,
    /// Whether somebody has been found waiting behind it, so that its lead is waited for too.
    is_contended: bool,
    /// When its flush was sent.
    flushed_at: Option<Duration>,
}

pub struct Driver {
    controller: Controller,
    writers: Vec<Writer>,
    phase: Phase,
    requests: Vec<Request>,
    /// What the disk has written for anybody since the last window.
    written: Bytes,
    pub flushes: u64,
    pub wakes_at: Option<Duration>,
    pub turns: Vec<Turn>,
}

impl Driver {
    pub fn new(settings: Settings, jobs: &[Job]) -> Self {
        Self {
            controller: Controller::for_disk(settings),
            writers: jobs.iter().copied().map(Writer::new).collect(),
            phase: Phase::Ready,
            requests: Vec::new(),
            written: Bytes::ZERO,
            flushes: 0,
            wakes_at: Some(Duration::ZERO),
            turns: Vec::new(),
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Finished)
    }

    pub fn hear(&mut self, done: Done, world: &mut World) {
        self.written += done.op.len();
        let own = self.requests.iter().position(|request| request.id == done.id);
        if let Some(at) = own {
            self.writers[self.requests.remove(at).job].retire(done.op.len());
        }
        match &mut self.phase {
            Phase::Flushing(id) if *id == done.id => self.phase = Phase::Finished,
            Phase::Writing(writing) if own.is_none() => writing.has_served_others = true,
            Phase::Writing(writing) => {
                writing.has_failed |= done.failed;
                let is_over = self.requests.iter().all(|it| it.is_lead && !writing.is_contended);
                if is_over && self.wakes_at.is_none() {
                    self.wakes_at = Some(world.after_wake_up());
                }
            }
            _ => {}
        }
    }

    pub fn act(&mut self, world: &mut World) {
        if self.wakes_at.take_if(|at| *at <= world.now).is_none() {
            return;
        }
        if let Phase::Allocating(window, began) = self.phase {
            if world.is_journal_busy {
                self.wakes_at = Some(world.after_wake_up() + ALLOCATION);
            } else {
                self.phase = Phase::Writing(self.send(window, began, world));
            }
            return;
        }
        let (mut held, mut result) = (None, None);
        match &mut self.phase {
            Phase::Writing(writing) => {
                if writing.window.flushes && writing.flushed_at.is_none() {
                    (writing.flushed_at, self.flushes) = (Some(world.now), self.flushes + 1);
                    let (id, job) = (world.submit(Op::Flush), writing.window.job.0 as usize);
                    return self.requests.push(Request { id, job, is_lead: false });
                }
                writing.is_contended |= world.in_flight > self.requests.len() as u64;
                if writing.is_contended && !self.requests.is_empty() {
                    return;
                }
                let Window { job, hold, .. } = writing.window;
                if let Hold::Loose(limit) = hold {
                    self.writers[job.0 as usize]
                        .write_until(world.now.min(writing.began + limit), false);
                }
                held = Some(job);
                let written = std::mem::take(&mut self.written);
                result = Some(Observation::Written(writing.result(world.now, written)));
            }
            Phase::Pausing(sent) => {
                let is_quiet = world.in_flight == 0 && world.requests == *sent;
                result = Some(Observation::Queue { is_quiet });
            }
            Phase::Ready | Phase::Allocating(..) | Phase::Flushing(_) | Phase::Finished => {}
        }
        let last = self.look_at_writers(world.now, held);
        if let Phase::Writing(Writing { window, bytes, .. }) = self.phase {
            let backlog = self.writers.iter().map(Writer::unwritten).sum();
            let (end, job) = (world.now, window.job.0 as usize);
            self.turns.push(Turn { end, job, bytes, size: window.size, backlog });
        }
        let action = self.controller.step(world.now, result.unwrap_or(last));
        self.carry_out(action, world);
    }

    /// Lets the writers catch up, and tells the controller. Returns the last thing that it was told.
    fn look_at_writers(&mut self, now: Duration, held: Option<JobId>) -> Observation {
        let mut last = Observation::Left(JobId(0));
        for (id, writer) in (0..).map(JobId).zip(&mut self.writers) {
            writer.write_until(now, held == Some(id));
            last = match writer.is_finished() {
                true => Observation::Left(id),
                false => Observation::Backlog(id, writer.backlog()),
            };
            self.controller.observe(now, last);
        }
        for (id, writer) in (0..).map(JobId).zip(&mut self.writers) {
            writer.keep_to(self.controller.limit(now, id));
        }
        last
    }

    fn carry_out(&mut self, action: Action, world: &mut World) {
        let (phase, sleep) = match action {
            Action::Write(window) => (Phase::Allocating(window, world.now), Some(ALLOCATION)),
            Action::Pause(length) => (Phase::Pausing(world.requests), Some(length)),
            Action::Rest(length) => (Phase::Ready, Some(length)),
            _ if self.writers.iter().all(Writer::is_finished) => {
                (Phase::Flushing(world.submit(Op::Flush)), None)
            }
            _ => (Phase::Ready, Some(IDLE)),
        };
        self.phase = phase;
        self.wakes_at = sleep.map(|length| world.after_wake_up() + length);
    }

    fn send(&mut self, window: Window, began: Duration, world: &mut World) -> Writing {
        let (job, mut bytes) = (window.job.0 as usize, Bytes::ZERO);
        self.requests.iter_mut().for_each(|request| request.is_lead = false);
        for is_lead in [false, true] {
            // A folio that reaches past the awaited part takes the lead's place.
            let wanted = if is_lead {
                window.lead.min(window.size - bytes)
            } else {
                window.size - window.lead
            };
            if wanted == Bytes::ZERO {
                continue;
            }
            let (start, length) = self.writers[job].send(wanted);
            for at in (0..length.0).step_by(REQUEST_MAX.0 as usize) {
                let offset = job as u64 * FILE_SPACING + start + at;
                let id =
                    world.submit(Op::Write { offset, len: REQUEST_MAX.min(length - Bytes(at)) });
                self.requests.push(Request { id, job, is_lead });
            }
            bytes += length;
        }
        let (has_failed, has_served_others, is_contended, flushed_at) = Default::default();
        Writing { window, began, bytes, has_failed, has_served_others, is_contended, flushed_at }
    }
}

impl Writing {
    fn result(&self, now: Duration, written: Bytes) -> Written {
        Written {
            bytes: self.bytes,
            amount: if self.has_failed { Amount::Failed } else { Amount::Counted },
            time: now - self.began,
            flush: self.flushed_at.map(|at| now - at),
            is_disturbed: false,
            neighbours: Some(Neighbours {
                is_waiting: self.is_contended,
                was_served: self.has_served_others,
                written,
            }),
        }
    }
}
