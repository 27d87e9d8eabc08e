//! The calls of a cache, as data.

use std::io;
use std::ops::Range;
use std::time::Duration;

use crate::backend::{FileId, Lsn};
use crate::engine::{Checkpointing, Commit, Engine, Len, Op, Read, Reshape, Step, Write};
use crate::job::Change;

/// A `fast` call tries the path that never waits first, as a server does.
#[derive(Clone, Debug)]
pub enum Call {
    Len(FileId),
    Read { file: FileId, bytes: Range<u64>, fast: bool },
    Write { file: FileId, offset: u64, data: Vec<u8>, lsn: Lsn, fast: bool },
    Reshape(FileId, Change),
    Commit(FileId, Range<u64>),
    Checkpoint(Duration),
}

pub enum Reply {
    Done,
    Len(u64),
    Data(Vec<u8>),
}

pub type Steps = Box<dyn FnMut(&mut Engine, Duration) -> io::Result<Step<Reply>>>;

impl Call {
    pub fn file(&self) -> Option<FileId> {
        match *self {
            Self::Len(file) | Self::Reshape(file, _) | Self::Commit(file, _) => Some(file),
            Self::Read { file, .. } | Self::Write { file, .. } => Some(file),
            Self::Checkpoint(_) => None,
        }
    }

    pub fn steps(&self) -> Steps {
        match self.clone() {
            Self::Len(file) => steps(Len(file), |_, len| Reply::Len(len)),
            Self::Read { file, bytes, fast } => {
                let mut buffer = vec![0xee; (bytes.end - bytes.start) as usize];
                let read = Read::new(file, bytes.start, buffer.clone());
                let slow = steps(read, |read, len| Reply::Data(read.buffer[..len].to_vec()));
                try_first(fast, slow, move |engine, now| {
                    let len = engine.try_read(file, bytes.start, &mut buffer, now)?;
                    Some(Reply::Data(buffer[..len].to_vec()))
                })
            }
            Self::Write { file, offset, data, lsn, fast } => {
                let slow = steps(Write::new(file, offset, data.clone(), lsn), |_, ()| Reply::Done);
                try_first(fast, slow, move |engine, now| {
                    engine.try_write(file, offset, &data, now).then_some(Reply::Done)
                })
            }
            Self::Reshape(file, change) => steps(Reshape::new(file, change), |_, ()| Reply::Done),
            Self::Commit(file, bytes) => steps(Commit::new(file, bytes), |_, ()| Reply::Done),
            Self::Checkpoint(spread) => steps(Checkpointing::new(spread), |_, _| Reply::Done),
        }
    }
}

fn steps<O: Op + 'static>(mut op: O, reply: fn(&O, O::Output) -> Reply) -> Steps {
    Box::new(move |engine, now| {
        Ok(match op.step(engine, now)? {
            Step::Done(output) => Step::Done(reply(&op, output)),
            Step::Sleep(until) => Step::Sleep(until),
            Step::Wait(until) => Step::Wait(until),
            Step::Run(job) => Step::Run(job),
        })
    })
}

fn try_first(
    wanted: bool,
    mut slow: Steps,
    fast: impl FnOnce(&mut Engine, Duration) -> Option<Reply> + 'static,
) -> Steps {
    let mut fast = wanted.then_some(fast);
    Box::new(move |engine, now| {
        let Some(fast) = fast.take() else { return slow(engine, now) };
        let accesses = engine.stats().accesses;
        Ok(fast(engine, now).map(Step::Done).unwrap_or_else(|| {
            assert_eq!(engine.stats().accesses, accesses, "a try that declined had an effect");
            Step::Sleep(now)
        }))
    })
}
