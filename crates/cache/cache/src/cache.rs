//! The calls that a cache offers.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use unstall_core::Bytes;

use crate::backend::{FileId, Lsn};
use crate::builder::Builder;
use crate::config::Config;
use crate::engine::{Checkpointing, Commit, Engine, Len, Read, Reshape, Write};
use crate::job::{Change, Storage};
use crate::stats::{Checkpoint, Stats};
use crate::threads::Shared;

/// A write-back cache that any number of threads may share. See [the contract](crate).
///
/// Dropping it makes everything durable, but only [`close`](Self::close) tells whether that worked.
pub struct Cache {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

impl Cache {
    /// Begins a cache that holds `size` of data.
    ///
    /// It also needs about 200 bytes for each block, 1 MiB for each write in flight, and 256 KiB for
    /// each thread that is waiting for a read.
    pub fn builder(size: Bytes) -> Builder {
        Builder::new(size)
    }

    pub(crate) fn start(config: Config, storage: Storage) -> io::Result<Self> {
        let lanes = config.lanes();
        let shared = Arc::new(Shared::new(Engine::new(config)?, storage));
        let mut cache = Self { shared, workers: Vec::new() };
        for lane in lanes {
            let shared = Arc::clone(&cache.shared);
            let thread = thread::Builder::new().name(format!("cache-{lane:?}").to_lowercase());
            cache.workers.push(thread.spawn(move || shared.work(lane))?);
        }
        Ok(cache)
    }

    /// The length of a file, counting what is not yet written out.
    pub fn len(&self, file: FileId) -> io::Result<u64> {
        self.shared.drive(Len(file))
    }

    /// Returns how much was read, which is less than asked for only at the end of the file.
    pub fn read(&self, file: FileId, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.shared.drive(Read::new(file, offset, buffer))
    }

    /// Reads a little, if all of it is in memory. Otherwise nothing happens.
    pub fn try_read(&self, file: FileId, offset: u64, buffer: &mut [u8]) -> Option<usize> {
        self.shared.with(|engine, now| engine.try_read(file, offset, buffer, now))
    }

    /// Writes all of `data`, and creates or extends the file as needed.
    ///
    /// Over the low mark it pauses, in proportion to what it adds to the backlog.
    pub fn write(&self, file: FileId, offset: u64, data: &[u8]) -> io::Result<()> {
        self.write_logged(file, offset, data, Lsn(0))
    }

    /// As [`write`](Self::write), for a change that the log describes up to `lsn`.
    pub fn write_logged(&self, file: FileId, offset: u64, data: &[u8], lsn: Lsn) -> io::Result<()> {
        self.shared.drive(Write::new(file, offset, data, lsn))
    }

    /// Writes a few whole blocks, if that needs no wait. Otherwise nothing happens.
    #[must_use]
    pub fn try_write(&self, file: FileId, offset: u64, data: &[u8]) -> bool {
        self.shared.with(|engine, now| engine.try_write(file, offset, data, now))
    }

    /// Sets the length of a file. The log hook is not called: flush the log first.
    pub fn truncate(&self, file: FileId, len: u64) -> io::Result<()> {
        self.shared.drive(Reshape::new(file, Change::Truncate(len)))
    }

    /// Turns a range into zeros without writing them, or fails with
    /// [`io::ErrorKind::Unsupported`] and changes nothing.
    pub fn punch(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        self.shared.drive(Reshape::new(file, Change::Punch(range)))
    }

    /// Says that the data in a range is no longer needed. It may then read as anything.
    ///
    /// Only whole blocks within the file are discarded, and what was unwritten of them is never
    /// written. [`io::ErrorKind::Unsupported`] leaves the file usable, as does any failure of a block
    /// device's discard. In a regular file it is a punch, and can fail the file as that can.
    pub fn discard(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        self.shared.drive(Reshape::new(file, Change::Discard(range)))
    }

    /// Removes a file, with its unwritten data and its error. This is durable at once.
    pub fn delete(&self, file: FileId) -> io::Result<()> {
        self.shared.drive(Reshape::new(file, Change::Delete))
    }

    /// Makes the changes so far to one file durable. Writers carry on meanwhile.
    pub fn commit(&self, file: FileId) -> io::Result<()> {
        self.commit_range(file, 0..u64::MAX)
    }

    /// As [`commit`](Self::commit), for one range of bytes.
    pub fn commit_range(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        self.shared.drive(Commit::new(file, range))
    }

    /// Makes the changes so far to all files durable, and aims to take no longer than `spread`.
    ///
    /// Sorted writes are paced over four fifths of the time, and the syncs over what is left. One
    /// checkpoint runs at a time: a second waits, and hurries the first to meet its own aim. If a
    /// file has failed, the others are still made durable.
    pub fn checkpoint(&self, spread: Duration) -> io::Result<Checkpoint> {
        self.shared.drive(Checkpointing::new(spread))
    }

    /// The present state and the counters.
    pub fn stats(&self) -> Stats {
        self.shared.with(|engine, _| engine.stats())
    }

    /// Makes everything durable, and ends the cache's threads.
    pub fn close(mut self) -> io::Result<()> {
        self.end()
    }

    fn end(&mut self) -> io::Result<()> {
        if self.workers.is_empty() {
            return Ok(());
        }
        let result = self.checkpoint(Duration::ZERO);
        self.shared.stop();
        for worker in self.workers.drain(..) {
            _ = worker.join();
        }
        result.map(drop)
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        _ = self.end();
    }
}
