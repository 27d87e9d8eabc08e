//! The threads of a connection that wait for the disk, and the queues that feed them.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::sync::{Arc, Mutex};
use std::thread::Scope;

use super::output::Output;
use super::{WRITE_PIECE, len, pieces};
use crate::budget::Loan;
use crate::server::{Shared, spawn};
use crate::wire::{self, Command, Error, REPLY_LEN, Request};

/// Reads up to this length go to the disk side by side.
pub const SMALL_READ: usize = 32 << 10;
/// Longer ones take turns, and move in pieces of this length.
const READ_PIECE: usize = 256 << 10;
const SMALL_READERS: usize = 4;
const COMMITTERS: usize = 4;
/// Twice the number of requests that Linux keeps in flight on a connection.
const QUEUE: usize = 256;

/// A valid request.
#[derive(Clone)]
pub struct Job {
    pub request: Request,
    pub range: Range<u64>,
}

pub enum Change<'a> {
    /// A part of a write. The parts of one write follow each other.
    Piece { offset: u64, data: Box<[u8]>, last_of: Option<Job>, loan: Loan<'a> },
    /// A trim, or a write of zeros.
    Clear { job: Job, loan: Loan<'a> },
}

/// A bounded queue. Its threads end when it is dropped and empty.
#[derive(Clone)]
pub struct Lane<T>(SyncSender<T>);

impl<T: Send> Lane<T> {
    fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        name: &str,
        threads: usize,
        work: impl FnMut(T) + Clone + Send + 'scope,
    ) -> io::Result<Self>
    where
        T: 'scope,
    {
        let (sender, receiver) = mpsc::sync_channel(QUEUE);
        let receiver = Arc::new(Mutex::new(receiver));
        for _ in 0..threads {
            let (receiver, work) = (receiver.clone(), work.clone());
            let items = std::iter::from_fn(move || receiver.lock().ok()?.recv().ok());
            spawn(scope, name, move || items.for_each(work))?;
        }
        Ok(Self(sender))
    }

    /// Adds `item`, and calls `before_waiting` if the queue is full.
    pub fn push(&self, item: T, before_waiting: impl FnOnce()) {
        if let Err(TrySendError::Full(item)) = self.0.try_send(item) {
            before_waiting();
            let _ = self.0.send(item);
        }
    }
}

pub struct Lanes<'a> {
    pub small_reads: Lane<Job>,
    pub large_reads: Lane<Job>,
    pub changes: Lane<Change<'a>>,
    pub commits: Lane<Job>,
}

#[derive(Clone, Copy)]
pub struct Workers<'a> {
    pub shared: &'a Shared<'a>,
    pub output: &'a Output<'a>,
}

impl<'a> Workers<'a> {
    pub fn start<'scope>(self, scope: &'scope Scope<'scope, '_>) -> io::Result<Lanes<'a>>
    where
        'a: 'scope,
    {
        let reader = |piece| {
            let mut buffer = vec![0; REPLY_LEN + piece];
            move |job| self.read(job, &mut buffer)
        };
        let commits = Lane::start(scope, "nbd-commit", COMMITTERS, move |job| self.commit(job))?;
        let (for_fua, mut so_far) = (commits.clone(), Ok(()));
        let changer = move |change| {
            if let Some(job) = self.change(change, &mut so_far) {
                match std::mem::replace(&mut so_far, Ok(())) {
                    Ok(()) if job.request.is_fua() => for_fua.push(job, || ()),
                    result => self.output.reply(job.request.cookie, result),
                }
            }
        };
        Ok(Lanes {
            small_reads: Lane::start(scope, "nbd-read", SMALL_READERS, reader(SMALL_READ))?,
            large_reads: Lane::start(scope, "nbd-stream", 1, reader(READ_PIECE))?,
            changes: Lane::start(scope, "nbd-write", 1, changer)?,
            commits,
        })
    }

    fn read(self, job: Job, buffer: &mut [u8]) {
        let mut pieces = pieces(job.range, buffer.len() - REPLY_LEN);
        let fetch = |piece: Range<u64>, buffer: &mut [u8]| {
            let data = &mut buffer[REPLY_LEN..][..len(&piece)];
            self.shared.outcome(self.shared.disk.read(piece.start, data)).map(|()| data.len())
        };
        let count = match pieces.next().map_or(Ok(0), |first| fetch(first, buffer)) {
            Ok(count) => count,
            Err(error) => return self.output.reply(job.request.cookie, Err(error)),
        };
        buffer[..REPLY_LEN].copy_from_slice(&wire::reply(job.request.cookie, Ok(())));
        let mut sender = self.output.lock();
        sender.send(&buffer[..REPLY_LEN + count]);
        while let Some(piece) = pieces.next().filter(|_| sender.is_open()) {
            match fetch(piece, buffer) {
                Ok(count) => sender.send(&buffer[REPLY_LEN..][..count]),
                // The reply has promised success, so the protocol leaves only a hang-up.
                Err(_) => {
                    self.shared.counters.errors.fetch_add(1, Relaxed);
                    sender.close();
                }
            }
        }
    }

    /// Carries `change` out unless its request has failed, and returns the job that it completes.
    fn change(self, change: Change, so_far: &mut Result<(), Error>) -> Option<Job> {
        match change {
            Change::Piece { offset, data, last_of, loan } => {
                if so_far.is_ok() {
                    *so_far = self.shared.outcome(self.shared.disk.write(offset, &data));
                }
                drop((data, loan));
                last_of
            }
            Change::Clear { job, loan } => {
                *so_far = self.shared.outcome(self.clear(&job));
                drop(loan);
                Some(job)
            }
        }
    }

    fn clear(self, Job { request, range }: &Job) -> io::Result<()> {
        let disk = self.shared.disk;
        let is_trim = request.command == Command::Trim;
        if request.allows_hole() {
            match if is_trim { disk.discard(range.clone()) } else { disk.punch(range.clone()) } {
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                result => return result,
            }
        }
        if is_trim {
            return Ok(());
        }
        let zeros = vec![0; len(range).min(WRITE_PIECE)];
        pieces(range.clone(), WRITE_PIECE)
            .try_for_each(|it| disk.write(it.start, &zeros[..len(&it)]))
    }

    fn commit(self, Job { request, range }: Job) {
        let result = match request.command {
            Command::Flush => self.shared.disk.commit(),
            _ => self.shared.disk.commit_range(range),
        };
        self.output.reply(request.cookie, self.shared.outcome(result));
    }
}
