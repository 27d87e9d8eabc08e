//! The embedded box: a copy of 2,235,517 bytes to flash that erases whole sectors.
//!
//! From the report: the size, writes of 128 KiB, buffers of 512 bytes, marks of 134 and 67 buffers,
//! a device cache of 4 sectors, and about 0.8 s for each erase.
//!
//! Assumed: sectors of 128 KiB, and one each for the superblock, the bitmap and the inode. The
//! report does not say which sector the device gives up, so both FIFO and LRU are counted. Time
//! follows FIFO, which comes nearer to its counts. Data expires after 30 s, as in FreeBSD.
//!
//! The device and the cache's settings run 16 times as fast as life. The CPU is not slowed.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{hint, io, thread};

use unstall_core::Bytes;

use super::rig::{Line, Model, Modelled, builder, table};
use crate::backend::FileId;
use crate::config::Mechanism::{self, Clusters, HotBlocks, SmoothPause, SortedWrites};

const DEVICE: FileId = FileId(0);
const COPY: u64 = 2_235_517;
const WRITE: u64 = 128 << 10;
const PAGE: u64 = 4096;
const BLOCK: u64 = 512;
const SECTOR: u64 = 128 << 10;
const SECTORS_CACHED: usize = 4;
const HIGH: usize = 134;
const LOW: usize = 67;
/// The size whose high mark is that of the report.
const CACHE: Bytes = Bytes(BLOCK * (HIGH as u64 * 4).div_ceil(3));

const SUPERBLOCK: u64 = 0;
const BITMAP: u64 = SECTOR;
const INODE: u64 = 2 * SECTOR;
const DATA: u64 = 3 * SECTOR;
const ERASES_MIN: u64 = (DATA + COPY).div_ceil(SECTOR);

const SECOND: Duration = Duration::from_micros(1_000_000 / 16);
const ERASE: Duration = Duration::from_millis(800 / 16);
const REQUEST: Duration = Duration::from_micros(100);

/// The device's cache. A sector costs one erase when it leaves.
#[derive(Default)]
struct Sectors {
    cached: VecDeque<u64>,
    erases: u32,
}

impl Sectors {
    fn write(&mut self, sector: u64, is_lru: bool) {
        if is_lru {
            self.cached.retain(|&other| other != sector);
        }
        if !self.cached.contains(&sector) {
            self.cached.push_back(sector);
        }
        self.shrink_to(SECTORS_CACHED);
    }

    fn shrink_to(&mut self, count: usize) {
        self.erases += self.cached.drain(..self.cached.len().saturating_sub(count)).count() as u32;
    }
}

struct Flash {
    line: Line,
    fifo: Sectors,
    lru: Sectors,
    requests: u64,
}

impl Flash {
    fn new() -> Self {
        Self { line: Line::new(), fifo: Sectors::default(), lru: Sectors::default(), requests: 0 }
    }

    fn serve(&mut self, change: impl Fn(&mut Sectors, bool)) -> Instant {
        let before = self.fifo.erases;
        change(&mut self.fifo, false);
        change(&mut self.lru, true);
        self.line.add(Instant::now(), REQUEST + ERASE * (self.fifo.erases - before))
    }

    fn row(&self, name: &str, fruitless: u64, time: Duration) -> String {
        let Self { fifo, lru, requests, .. } = self;
        let time = time.div_duration_f64(SECOND);
        format!(
            "{name} | {} | {} | {requests} | {fruitless} | {time:.1} s",
            fifo.erases, lru.erases
        )
    }
}

impl Model for Flash {
    fn write(&mut self, _: FileId, offset: u64, len: u64) -> Instant {
        self.requests += 1;
        let touched = offset / SECTOR..(offset + len).div_ceil(SECTOR);
        self.serve(|sectors, is_lru| touched.clone().for_each(|one| sectors.write(one, is_lru)))
    }

    fn sync(&mut self, _: FileId) -> Instant {
        self.serve(|sectors, _| sectors.shrink_to(0))
    }
}

/// The offsets and lengths that the file system writes, when it allocates `piece` at a time.
fn updates(piece: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..COPY).step_by(piece as usize).flat_map(move |at| {
        let end = COPY.min(at + piece);
        let bitmap = BITMAP + at / (BLOCK * BLOCK * 8) * BLOCK;
        let inode = (end.is_multiple_of(WRITE) || end == COPY).then_some((INODE, BLOCK));
        [(SUPERBLOCK, BLOCK), (bitmap, BLOCK), (DATA + at, end - at)].into_iter().chain(inode)
    })
}

/// The policy of the report. Over the high mark the daemon makes a round for each page that is added.
/// It writes the oldest buffers down to the low mark, but none of the file's while a write holds
/// the lock. A round that ends over the low mark is fruitless.
fn naive() -> String {
    let (flash, started) = (Modelled::new(Flash::new()), Instant::now());
    let write = |blocks: BTreeSet<u64>| {
        for run in Vec::from_iter(blocks).chunk_by(|one, next| one + 1 == *next) {
            flash.call(|flash| flash.write(DEVICE, run[0] * BLOCK, run.len() as u64 * BLOCK));
        }
    };
    let (mut dirty, mut fruitless) = (Vec::new(), 0);
    for (offset, len) in updates(PAGE) {
        for block in offset / BLOCK..(offset + len).div_ceil(BLOCK) {
            if !dirty.contains(&block) {
                dirty.push(block);
            }
        }
        if dirty.len() > HIGH && offset >= INODE {
            let (is_locked, excess) = (offset >= DATA, dirty.len() - LOW);
            let can_flush = |block: &mut u64| !is_locked || *block * BLOCK < DATA;
            write(dirty.extract_if(.., can_flush).take(excess).collect());
            fruitless += u64::from(dirty.len() > LOW);
        }
    }
    write(dirty.into_iter().collect());
    flash.call(|flash| flash.sync(DEVICE));
    flash.model().row("the report's policy, modelled", fruitless, started.elapsed())
}

#[derive(Clone, Copy)]
struct Arm {
    without: &'static [Mechanism],
    knows_sector: bool,
    backlog: Duration,
    piece: u64,
}

fn copy(name: &str, arm: Arm) -> io::Result<String> {
    let flash = Modelled::new(Flash::new());
    let mut builder = builder(CACHE, Bytes(BLOCK), arm.without).backlog(arm.backlog);
    if arm.knows_sector {
        builder = builder.erase_block(Bytes(SECTOR));
    }
    let cache = builder.start(flash.clone())?;
    let (data, started) = (vec![1; WRITE as usize], Instant::now());
    for (offset, len) in updates(arm.piece) {
        cache.write(DEVICE, offset, &data[..len as usize])?;
    }
    cache.commit(DEVICE)?;
    let (time, fruitless) = (started.elapsed(), cache.stats().fruitless_rounds);
    Ok(flash.model().row(name, fruitless, time))
}

fn with_every_core_busy<T>(run: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let (cores, is_done) = (thread::available_parallelism()?.get(), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..2 * cores {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    hint::spin_loop();
                }
            });
        }
        let result = run();
        is_done.store(true, Ordering::Relaxed);
        result
    })
}

pub fn report() -> io::Result<()> {
    let all = Arm { without: &[], knows_sector: true, backlog: SECOND * 6, piece: WRITE };
    let rows = [
        "the report | 49 | | 452 | 358 | 76.9 s".to_owned(),
        "the report, tuned | 25 | | 931 | 0 | 23.1 s".to_owned(),
        format!("the minimum | {ERASES_MIN} | {ERASES_MIN} | | |"),
        naive(),
        copy("**the cache**", all)?,
        with_every_core_busy(|| copy("with two busy threads a core", all))?,
        copy("with metadata updated for each page", Arm { piece: PAGE, ..all })?,
        copy("with expiry at 5 s, the default", Arm { backlog: SECOND, ..all })?,
        copy("without hot blocks", Arm { without: &[HotBlocks], ..all })?,
        copy("without clusters", Arm { without: &[Clusters], ..all })?,
        copy("without the smooth pause", Arm { without: &[SmoothPause], ..all })?,
        copy("without the erase block", Arm { knows_sector: false, ..all })?,
        copy(
            "without that or sorting",
            Arm { without: &[SortedWrites], knows_sector: false, ..all },
        )?,
    ];
    let head = "Policy | Erases, FIFO | Erases, LRU | Requests | Fruitless rounds | Time";
    table("A copy to flash", head, rows);
    Ok(())
}
