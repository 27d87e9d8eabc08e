//! Flash that erases whole sectors, and a file system's copy of 2,235,517 bytes to it.
//!
//! From the report: the size, writes of 128 KiB, buffers of 512 bytes, marks of 134 and 67 buffers,
//! a device cache of 4 sectors, and about 0.8 s for each erase.
//!
//! Assumed: sectors of 128 KiB, and one each for the superblock, the bitmap and the inode. The
//! device gives up the sector that came in first, which matches the report's counts better than the
//! least recently used one.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use unstall_core::Bytes;

use super::{Line, Model};
use crate::backend::FileId;

const COPY: u64 = 2_235_517;
pub const WRITE: u64 = 128 << 10;
pub const BLOCK: u64 = 512;
pub const SECTOR: u64 = 128 << 10;
const SECTORS_CACHED: usize = 4;
pub const HIGH: usize = 134;
/// The size whose high mark is that of the report.
pub const CACHE: Bytes = Bytes(BLOCK * (HIGH as u64 * 4).div_ceil(3));

const SUPERBLOCK: u64 = 0;
const BITMAP: u64 = SECTOR;
pub const INODE: u64 = 2 * SECTOR;
pub const DATA: u64 = 3 * SECTOR;
pub const ERASES_MIN: u64 = (DATA + COPY).div_ceil(SECTOR);

const ERASE: Duration = Duration::from_millis(800);
const REQUEST: Duration = Duration::from_micros(1600);

#[derive(Default)]
pub struct Flash {
    /// How many times as fast as life it runs.
    haste: u32,
    line: Line,
    /// A sector costs one erase when it leaves.
    cached: VecDeque<u64>,
    pub erases: u64,
    pub requests: u64,
}

impl Flash {
    pub fn new(haste: u32) -> Self {
        Self { haste, ..Self::default() }
    }

    fn shrink_to(&mut self, count: usize, now: Instant) -> Instant {
        let erases = self.cached.drain(..self.cached.len().saturating_sub(count)).count();
        self.erases += erases as u64;
        self.line.add(now, (REQUEST + ERASE * erases as u32) / self.haste)
    }
}

impl Model for Flash {
    fn write(&mut self, now: Instant, _: FileId, offset: u64, len: u64) -> Instant {
        self.requests += 1;
        for sector in offset / SECTOR..(offset + len).div_ceil(SECTOR) {
            if !self.cached.contains(&sector) {
                self.cached.push_back(sector);
            }
        }
        self.shrink_to(SECTORS_CACHED, now)
    }

    fn sync(&mut self, now: Instant, _: FileId) -> Instant {
        self.shrink_to(0, now)
    }
}

/// The offsets and lengths that the file system writes, when it allocates `piece` at a time.
pub fn updates(piece: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..COPY).step_by(piece as usize).flat_map(move |at| {
        let end = COPY.min(at + piece);
        let bitmap = BITMAP + at / (BLOCK * BLOCK * 8) * BLOCK;
        let inode = (end.is_multiple_of(WRITE) || end == COPY).then_some((INODE, BLOCK));
        [(SUPERBLOCK, BLOCK), (bitmap, BLOCK), (DATA + at, end - at)].into_iter().chain(inode)
    })
}
