//! Spread checkpoints.
//!
//! The paced writes only make the work small. What makes a checkpoint durable is the commit of each
//! file that follows them, which also writes whatever they left.

use std::time::Duration;
use std::{io, mem};

use super::commit::Commit;
use super::queue::Class;
use super::{Engine, Op, Seq, Step};
use crate::backend::FileId;
use crate::stats::Checkpoint;

/// The share of a checkpoint's time that is for writes.
const WRITE_SHARE: f64 = 0.8;
/// The share by which its writes may fall behind, to let reads go first. Somebody waits for those.
const YIELD_SHARE: f64 = 0.02;

/// The schedule of the running checkpoint.
pub struct Pace {
    started: Duration,
    deadline: Duration,
    blocks: usize,
}

impl Pace {
    /// When the next write is due, with `left` blocks to go.
    pub fn write_due(&self, left: usize, is_reading: bool) -> Duration {
        let progress = 1.0 - left as f64 / self.blocks.max(1) as f64;
        let delay = if is_reading { YIELD_SHARE } else { 0.0 };
        between(self.started, self.deadline, progress * WRITE_SHARE + delay)
    }
}

/// `share` must be under 1.
fn between(start: Duration, end: Duration, share: f64) -> Duration {
    start.saturating_add(end.saturating_sub(start).mul_f64(share.max(0.0)))
}

pub struct Checkpointing {
    spread: Duration,
    deadline: Option<Duration>,
    covers: Option<Seq>,
    files: Vec<FileId>,
    syncs_began: Option<Duration>,
    /// The commit in progress, and when it began.
    commit: Option<(Commit, Duration)>,
    error: Option<io::Error>,
    report: Checkpoint,
}

impl Checkpointing {
    pub fn new(spread: Duration) -> Self {
        Self {
            spread,
            deadline: None,
            covers: None,
            files: Vec::new(),
            syncs_began: None,
            commit: None,
            error: None,
            report: Checkpoint::default(),
        }
    }

    /// Begins, unless another checkpoint is running.
    fn begin(&mut self, engine: &mut Engine, now: Duration) {
        let deadline = *self.deadline.get_or_insert(now.saturating_add(self.spread));
        if let Some(other) = &mut engine.checkpoint {
            engine.news |= deadline < other.deadline;
            other.deadline = other.deadline.min(deadline);
            return;
        }
        for class in [Class::Cold, Class::Hot] {
            for key in engine.queue.range(class, ..).collect::<Vec<_>>() {
                engine.reclass(key, Class::Checkpoint, now);
            }
        }
        let blocks = engine.queue.len(Class::Checkpoint);
        engine.checkpoint = Some(Pace { started: now, deadline, blocks });
        self.report.written = engine.stats().backlog;
        self.covers = Some(engine.next_seq());
        self.files = engine.files.pending();
    }
}

impl Op for Checkpointing {
    type Output = Checkpoint;

    fn step(&mut self, engine: &mut Engine, now: Duration) -> io::Result<Step<Checkpoint>> {
        if self.covers.is_none() {
            self.begin(engine, now);
        }
        // In a long shortage the paced writes cannot end. The commits then report it.
        let is_written = engine.queue.len(Class::Checkpoint) == 0 || engine.retry.overdue.is_some();
        let (Some(covers), Some(Pace { started, deadline, .. }), true) =
            (self.covers, &engine.checkpoint, is_written)
        else {
            return Ok(Step::WAIT);
        };
        let (started, deadline) = (*started, *deadline);
        let syncs_began = *self.syncs_began.get_or_insert(now);

        if let Some(&file) = self.files.get(self.report.syncs.len()) {
            let share = self.report.syncs.len() as f64 / self.files.len() as f64;
            let due = between(syncs_began, deadline, share);
            if self.commit.is_none() && now < due {
                return Ok(Step::Wait(due));
            }
            let (commit, began) = self.commit.get_or_insert((Commit::up_to(file, covers), now));
            match commit.step(engine, now) {
                Ok(Step::Done(())) => {}
                Ok(Step::Run(job)) => return Ok(Step::Run(job)),
                Ok(Step::Wait(until) | Step::Sleep(until)) => return Ok(Step::Wait(until)),
                Err(error) => _ = self.error.get_or_insert(error),
            }
            self.report.syncs.push((file, now.saturating_sub(*began)));
            self.commit = None;
            return Ok(Step::Sleep(now));
        }

        (engine.checkpoint, engine.news) = (None, true);
        self.report.write_time = syncs_began.saturating_sub(started);
        self.report.total_time = now.saturating_sub(started);
        engine.stats.checkpoints += u64::from(self.error.is_none());
        self.error.take().map_or_else(|| Ok(Step::Done(mem::take(&mut self.report))), Err)
    }
}
