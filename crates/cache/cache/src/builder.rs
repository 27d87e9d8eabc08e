//! Choosing a cache's settings.

use std::io;
use std::time::Duration;

use unstall_core::Bytes;

use crate::backend::{Backend, Lsn};
use crate::cache::Cache;
use crate::config::Config;
use crate::job::Storage;

type Log = dyn Fn(Lsn) -> io::Result<()> + Send + Sync;

/// The settings of a cache that is yet to start. See [`Cache::builder`].
#[must_use]
pub struct Builder {
    pub(crate) config: Config,
    log: Box<Log>,
}

impl Builder {
    pub(crate) fn new(size: Bytes) -> Self {
        Self { config: Config::new(size), log: Box::new(|_| Ok(())) }
    }

    /// The unit of caching: a power of two from 512 bytes to 64 KiB. The default is 4 KiB.
    pub fn block_size(mut self, size: Bytes) -> Self {
        self.config.block = size;
        self
    }

    /// How much of the device's work may be unwritten. The default is 1 s.
    ///
    /// Rewritten data may reach four times this, and data is written out at five times this age.
    /// An engine whose log protects its data can afford far more, and saves writes by it.
    pub fn backlog(mut self, time: Duration) -> Self {
        self.config.backlog = time;
        self
    }

    /// Finishes each aligned stretch of this size before it starts the next, one write at a time.
    /// The backlog may then reach two of them, however slow the device is.
    ///
    /// To save erases, a block that keeps being rewritten while other data of its file streams out
    /// may stay unwritten for 30 backlogs, but not past 30 s or five backlogs, whichever is longer.
    /// Once the rewrites stop, it goes out within ten backlogs.
    pub fn erase_block(mut self, size: Bytes) -> Self {
        self.config.erase_block = Some(size);
        self
    }

    /// Keeps a commit within about 1.5 times the [backlog](Self::backlog), at the cost of more writes.
    ///
    /// Rewritten data may then reach only 4/3 of the backlog. Scattered data is also limited by how
    /// long the backend takes for each piece, though 16 pieces may always wait.
    pub fn bound_commit_time(mut self) -> Self {
        self.config.bounds_commit_time = true;
        self
    }

    /// How many writes the backend gets at once, up to 64. The default is 1, which is kindest to a
    /// disk's other users. A backend with a long round trip wants more.
    pub fn writes_in_flight(mut self, count: usize) -> Self {
        self.config.writes_in_flight = count;
        self
    }

    /// Calls `flush` before blocks are written out, with the highest position that
    /// [`Cache::write_logged`] gave them. It must make the log durable that far.
    pub fn log(mut self, flush: impl Fn(Lsn) -> io::Result<()> + Send + Sync + 'static) -> Self {
        self.log = Box::new(flush);
        self
    }

    /// Starts the cache's threads. Fails if a setting is out of range, or memory is short.
    pub fn start(mut self, backend: impl Backend) -> io::Result<Cache> {
        self.config.len_max = self.config.len_max.min(backend.len_max());
        self.config.may_lose_writes = backend.may_lose_writes();
        if self.config.may_lose_writes {
            self.config.syncs_in_flight = backend.syncs_in_flight();
        }
        Cache::start(self.config, Storage { backend: Box::new(backend), log: self.log })
    }
}
