//! Devices that keep time but no data. The benchmark runs them on the real clock, and the tests on
//! a simulated one.

#[path = "models/disk.rs"]
pub mod disk;
#[path = "models/flash.rs"]
pub mod flash;
#[path = "models/server.rs"]
pub mod server;

use std::time::{Duration, Instant};

use crate::backend::FileId;

/// A device. Each call says when it will be done.
pub trait Model: Send + 'static {
    const FILE_LEN: u64 = 0;
    const MAY_LOSE_WRITES: bool = false;

    fn read(&mut self, now: Instant, _file: FileId, _offset: u64, _len: u64) -> Instant {
        now
    }
    fn write(&mut self, now: Instant, file: FileId, offset: u64, len: u64) -> Instant;
    fn sync(&mut self, now: Instant, file: FileId) -> Instant;
    fn syncs_in_flight(&self) -> usize {
        1
    }
}

/// Something that does one piece of work at a time, in the order given.
#[derive(Default)]
pub struct Line {
    free_at: Option<Instant>,
}

impl Line {
    /// Adds work that can begin at `ready`, and says when it ends.
    pub fn add(&mut self, ready: Instant, work: Duration) -> Instant {
        *self.free_at.insert(self.free_at.map_or(ready, |free| free.max(ready)) + work)
    }
}
