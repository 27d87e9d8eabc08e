//! The database: random updates over many files on [a seeking disk](super::models::disk), with checkpoints.
//!
//! Eight clients offer 300 updates a second, however late they are. An update changes 100 bytes of
//! a page of 8 KiB, so a miss reads it first. Nine in ten go to 600 pages, and the rest anywhere in
//! 256 MiB. The cache holds 32 MiB, with a backlog of 10 s, as a log on another disk would allow.
//! Every 10 s a checkpoint begins, spread over 7 s.
//!
//! An update is timed from when it was due, and counts as during a checkpoint if it was due then.
//! The arms mostly sleep, so they run side by side, each with its own disk and the same updates.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use unstall_core::Bytes;

use super::models::disk::{Disk, FILE_PAGES, FILES, Kernel, PAGE};
use super::rig::{Modelled, builder, medians, ms, side_by_side, sleep_until, table};
use crate::backend::FileId;
use crate::cache::Cache;
use crate::config::Mechanism::{self, BulkRing, HotBlocks, SortedWrites};

const CACHE: Bytes = Bytes::mib(32);
const BACKLOG: Duration = Duration::from_secs(10);
const CLIENTS: u32 = 8;
const RATE: u32 = 300;
const HOT_PAGES: u64 = 600;
const CYCLES: u32 = 3;
const CYCLE: Duration = Duration::from_secs(10);
const SPREAD: Duration = Duration::from_secs(7);

#[derive(Clone, Copy)]
struct Arm {
    without: &'static [Mechanism],
    backlog: Duration,
    spread: Duration,
    kernel: Kernel,
}

/// SplitMix64's output for a seed.
fn random(seed: u64) -> u64 {
    let mix = |x: u64, shift: u32, by: u64| (x ^ (x >> shift)).wrapping_mul(by);
    let x = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(mix(x, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1)
}

/// The file and offset of a page. The first [`HOT_PAGES`] seeds are the working set.
fn place(seed: u64) -> (FileId, u64) {
    let page = random(seed) % (FILES * FILE_PAGES);
    (FileId(page / FILE_PAGES), page % FILE_PAGES * PAGE)
}

fn update(cache: &Cache, seed: u64) -> io::Result<()> {
    let (file, offset) = place(seed);
    cache.write(file, offset + 1000, &[1; 100])
}

fn read_working_set(cache: &Cache) -> io::Result<()> {
    (0..HOT_PAGES)
        .map(place)
        .try_for_each(|(file, offset)| cache.read(file, offset, &mut [0; PAGE as usize]).map(drop))
}

/// When each update was due, and how long after that it ended.
fn client(cache: &Cache, own: u32, started: Instant) -> io::Result<Vec<(Instant, Duration)>> {
    let turns = (own..RATE * CYCLES * CYCLE.as_secs() as u32).step_by(CLIENTS as usize);
    turns
        .map(|turn| {
            let due = started + Duration::from_secs(turn.into()) / RATE;
            let draw = random(!u64::from(turn));
            sleep_until(due);
            update(cache, if draw.is_multiple_of(10) { draw } else { draw / 10 % HOT_PAGES })?;
            Ok((due, due.elapsed()))
        })
        .collect()
}

fn checkpoints(cache: &Cache, spread: Duration, start: Instant) -> io::Result<Vec<Range<Instant>>> {
    (1..=CYCLES)
        .map(|cycle| {
            sleep_until(start + CYCLE * cycle - SPREAD);
            let began = Instant::now();
            cache.checkpoint(spread)?;
            Ok(began..Instant::now())
        })
        .collect()
}

fn p99(updates: Vec<(Instant, Duration)>) -> Duration {
    let mut times: Vec<Duration> = updates.into_iter().map(|(_, time)| time).collect();
    times.sort();
    times.get(times.len() * 99 / 100).copied().unwrap_or_default()
}

fn run((name, arm): (&str, Arm)) -> io::Result<String> {
    let disk = Modelled::new(Disk::new(arm.kernel));
    let cache =
        builder(CACHE, Bytes(PAGE), arm.without).backlog(arm.backlog).start(disk.clone())?;
    // A database that has been up for a while has its working set, and has written before.
    read_working_set(&cache)?;
    disk.model().is_timed = true;
    (0..HOT_PAGES).try_for_each(|seed| update(&cache, seed))?;
    cache.checkpoint(Duration::ZERO)?;

    disk.model().busy = Duration::ZERO;
    let started = Instant::now();
    let (updates, spans): (Vec<_>, Vec<_>) = side_by_side(0..=CLIENTS, |own| match own {
        CLIENTS => Ok((Vec::new(), checkpoints(&cache, arm.spread, started)?)),
        _ => Ok((client(&cache, own, started)?, Vec::new())),
    })?
    .into_iter()
    .unzip();
    let spans = spans.concat();
    let (during, outside) = updates
        .concat()
        .into_iter()
        .partition(|(due, _)| spans.iter().any(|span| span.contains(due)));
    let length = spans.iter().map(|span| span.end - span.start).sum::<Duration>() / CYCLES;

    let mut disk = disk.model();
    disk.is_timed = false;
    Ok(format!(
        "{name} | {} | {} | {:.1} s | {:.0}%",
        ms(p99(during)),
        ms(p99(outside)),
        length.as_secs_f64(),
        disk.busy.div_duration_f64(started.elapsed()) * 100.0,
    ))
}

/// Copies four times the cache's size through it, and counts what that cost the working set.
fn copy((name, without): (&str, &'static [Mechanism])) -> io::Result<String> {
    let disk = Modelled::new(Disk::new(Kernel::Bypassed));
    let cache = builder(CACHE, Bytes(PAGE), without).start(disk)?;
    read_working_set(&cache)?;
    read_working_set(&cache)?;
    let (loaded, mut page) = (cache.stats().blocks_read, [0; PAGE as usize]);
    for number in 0..4 * CACHE.0 / PAGE {
        let (file, offset) = (FILES + number / FILE_PAGES * 2, number % FILE_PAGES * PAGE);
        cache.read(FileId(file), offset, &mut page)?;
        cache.write(FileId(file + 1), offset, &page)?;
    }
    let before = cache.stats().blocks_read;
    read_working_set(&cache)?;
    Ok(format!("{name} | {} of {loaded}", cache.stats().blocks_read - before))
}

pub fn report(runs: usize) -> io::Result<()> {
    let all = Arm { without: &[], backlog: BACKLOG, spread: SPREAD, kernel: Kernel::Bypassed };
    let at_once = Arm { spread: Duration::ZERO, ..all };
    let short = Arm { backlog: Duration::from_secs(1), ..all };
    let arms = [
        ("All at once, through the kernel's cache", Arm { kernel: Kernel::Hoards, ..at_once }),
        (
            "The same, where any sync flushes every file, as on ext3",
            Arm { kernel: Kernel::HoardsAndFlushesAll, ..at_once },
        ),
        ("Spread out, through the kernel's cache", Arm { kernel: Kernel::Hoards, ..all }),
        ("**The cache**: spread out, straight to the disk", all),
        ("The cache, all at once", at_once),
        ("The cache, if it did not sort its writes", Arm { without: &[SortedWrites], ..all }),
        ("The cache, with a backlog of 1 s instead of 10 s", short),
        (
            "The same, if it did not hold rewritten pages back",
            Arm { without: &[HotBlocks], ..short },
        ),
    ];
    let head = "How a checkpoint is written | Update's p99, during one | Update's p99, between them \
                | Checkpoint's length | Disk busy";
    let rows = medians(runs, || side_by_side(arms, run))?;
    table("Updates and checkpoints on a modelled disk", head, 1, rows);

    let rows = [
        copy(("**The cache**", &[]))?,
        copy(("The cache, if it evicted the least recently used page", &[BulkRing]))?,
    ];
    let head = "Policy | Often-used pages that the copy evicted";
    table("A copy of four times the cache's size", head, 1, rows);
    Ok(())
}
