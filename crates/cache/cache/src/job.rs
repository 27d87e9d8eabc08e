//! One call to the backend: decided under the lock, and made without it.

use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::backend::{Backend, FileId, Lsn, Synced};
use crate::buffer::Buffer;

#[must_use = "the engine waits for every job that it gave out"]
pub struct Job {
    pub file: FileId,
    pub started: Duration,
    pub work: Work,
}

/// What to do, with room for the answer.
pub enum Work {
    Open { len: u64 },
    Load { range: Range<u64>, buffer: Buffer },
    Write { offset: u64, buffer: Buffer, lsn: Lsn, cause: Cause },
    Sync { scope: Scope, found: Synced },
    Reshape(Change),
}

/// What a sync is for.
#[derive(Clone, Copy)]
pub struct Scope {
    /// How many of the file's changes it covers.
    pub covers: u64,
    /// How many held blocks it covers. Where syncs overlap, those of the others count too.
    pub held: usize,
    /// The fewest and the most blocks that it may have to make durable. A sync may take along
    /// writes that were in flight when it began, which the next one then finds done.
    pub work: [usize; 2],
    /// Whether it may run beside others of its file, and whether it began beside one.
    pub overlaps: bool,
    pub joined: bool,
}

/// Why a write goes out.
#[derive(Clone, Copy)]
pub enum Cause {
    Commit,
    Age,
    Checkpoint,
    Backlog,
}

/// A change that goes straight to the backend.
#[derive(Clone, Debug)]
pub enum Change {
    Truncate(u64),
    Punch(Range<u64>),
    Discard(Range<u64>),
    Delete,
}

/// The part of `range` that consists of whole, aligned units. It is empty if there is none.
pub fn whole_units(range: Range<u64>, unit: u64) -> Range<u64> {
    let start = range.start.checked_next_multiple_of(unit).unwrap_or(u64::MAX).min(range.end);
    start..(range.end - range.end % unit).max(start)
}

/// All the code of the caller's that a cache runs.
pub struct Storage {
    pub backend: Box<dyn Backend>,
    pub log: Box<dyn Fn(Lsn) -> io::Result<()> + Send + Sync>,
}

impl Storage {
    /// A panic becomes an error, since whoever waits for the job would otherwise wait for ever.
    pub fn run(&self, job: &mut Job) -> io::Result<()> {
        catch_unwind(AssertUnwindSafe(|| self.call(job.file, &mut job.work)))
            .unwrap_or_else(|_| Err(io::Error::other("the backend or the log hook panicked")))
    }

    fn call(&self, file: FileId, work: &mut Work) -> io::Result<()> {
        match work {
            Work::Open { len } => *len = self.backend.len(file)?,
            Work::Load { range, buffer } => {
                buffer.reset((range.end - range.start) as usize);
                self.backend.read(file, range.start, buffer)?;
            }
            Work::Write { offset, buffer, lsn, .. } => {
                if *lsn > Lsn(0) {
                    (self.log)(*lsn)?;
                }
                self.backend.write(file, *offset, buffer)?;
            }
            Work::Sync { scope: Scope { overlaps: true, .. }, found } => {
                *found = self.backend.overlapping_sync(file)?;
            }
            Work::Sync { found, .. } => *found = self.backend.sync(file)?,
            Work::Reshape(Change::Truncate(len)) => self.backend.truncate(file, *len)?,
            Work::Reshape(Change::Punch(range)) => self.backend.punch(file, range.clone())?,
            Work::Reshape(Change::Discard(range)) => self.backend.discard(file, range.clone())?,
            Work::Reshape(Change::Delete) => self.backend.delete(file)?,
        }
        Ok(())
    }
}
