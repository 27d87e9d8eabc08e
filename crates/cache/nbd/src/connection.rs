//! One client: parses its requests, answers those that need no waiting, and queues the rest.

mod deadline;
mod eager;
mod input;
mod output;
mod workers;

use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, iter, thread};

use self::deadline::Deadline;
use self::eager::Eager;
use self::input::Input;
use self::output::{Batch, Output};
use self::workers::{Change, Job, Lanes, SMALL_READ, Workers};
use crate::budget::Account;
use crate::handshake::{self, Outcome};
use crate::server::Shared;
use crate::wire::{Command, REQUEST_LEN, Request};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// The most that is written to the disk in one call.
const WRITE_PIECE: usize = 128 << 10;

/// Serves the client until it leaves, and returns when all of its requests are done.
pub fn run(stream: &UnixStream, shared: &Shared) -> io::Result<()> {
    let mut limited = Deadline::new(stream, HANDSHAKE_TIME);
    if handshake::negotiate(&mut limited, shared.disk.size())? == Outcome::Abort {
        return Ok(());
    }
    stream.set_read_timeout(None)?;
    let output = Output::new(stream, shared)?;
    let account = Account::new(&shared.budget);
    thread::scope(|scope| {
        let lanes = Workers { shared, output: &output }.start(scope)?;
        let (input, batch) = (Input::new(Eager::new(stream)), Batch::new(&output));
        let mut connection = Connection { shared, account: &account, input, batch, lanes };
        let result = connection.transmit();
        connection.batch.send();
        result
    })
}

/// Whatever may wait sends the batch first, so that no finished reply waits with it.
struct Connection<'a> {
    shared: &'a Shared<'a>,
    account: &'a Account<'a>,
    input: Input<Eager<'a>>,
    batch: Batch<'a>,
    lanes: Lanes<'a>,
}

impl Connection<'_> {
    fn transmit(&mut self) -> io::Result<()> {
        let size = self.shared.disk.size();
        loop {
            let request = Request::read(&mut self.input.take(REQUEST_LEN, || self.batch.send())?)?;
            let range = match request.check(size) {
                Ok(range) => range,
                Err(error) => {
                    for piece in pieces(0..request.payload_len(), WRITE_PIECE) {
                        self.input.take(len(&piece), || self.batch.send())?;
                    }
                    self.batch.reply(request.cookie, Err(error));
                    continue;
                }
            };
            let job = Job { request, range };
            match request.command {
                Command::Disconnect => return Ok(()),
                _ if job.range.is_empty() => self.batch.reply(request.cookie, Ok(())),
                Command::Read => self.read(job),
                Command::Write => self.write(job)?,
                Command::Flush => {
                    self.shared.counters.flushes.fetch_add(1, Relaxed);
                    self.lanes.commits.push(job, || self.batch.send());
                }
                _ => {
                    self.batch.send();
                    let change = Change::Clear { job, loan: self.account.borrow(0) };
                    self.lanes.changes.push(change, || ());
                }
            }
        }
    }

    fn read(&mut self, job: Job) {
        let Shared { disk, counters, .. } = self.shared;
        let (offset, len) = (job.range.start, len(&job.range));
        counters.read.fetch_add(len as u64, Relaxed);
        if !self.batch.try_data(job.request.cookie, len, |buffer| disk.try_read(offset, buffer)) {
            let Lanes { small_reads, large_reads, .. } = &self.lanes;
            let lane = if len <= SMALL_READ { small_reads } else { large_reads };
            lane.push(job, || self.batch.send());
        }
    }

    /// Changes keep their order: once one is queued, the next are too, until the queue is empty.
    fn write(&mut self, job: Job) -> io::Result<()> {
        let Shared { disk, counters, .. } = self.shared;
        counters.written.fetch_add(job.request.payload_len(), Relaxed);
        let mut is_queued = !self.account.is_clear();
        for piece in pieces(job.range.clone(), WRITE_PIECE) {
            let data = self.input.take(len(&piece), || self.batch.send())?;
            is_queued = is_queued || !disk.try_write(piece.start, data);
            if is_queued {
                self.batch.send();
                let loan = self.account.borrow(data.len());
                let last_of = (piece.end == job.range.end).then(|| job.clone());
                let change =
                    Change::Piece { offset: piece.start, data: data.into(), last_of, loan };
                self.lanes.changes.push(change, || ());
            }
        }
        if !is_queued && job.request.is_fua() {
            self.lanes.commits.push(job, || self.batch.send());
        } else if !is_queued {
            self.batch.reply(job.request.cookie, Ok(()));
        }
        Ok(())
    }
}

/// Cuts a `range` that is longer than `size` at the multiples of `size`, which splits no block.
fn pieces(mut range: Range<u64>, size: usize) -> impl Iterator<Item = Range<u64>> {
    let size = size as u64;
    iter::from_fn(move || {
        let Range { start, end } = range;
        range.start = if end - start <= size { end } else { start - start % size + size };
        (start < end).then_some(start..range.start)
    })
}

/// The length of a request or of a part of it.
fn len(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}
