//! The embedded box: a copy to [flash that erases whole sectors](super::models::flash).
//!
//! The device and the cache's settings run 16 times as fast as life. The CPU is not slowed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{hint, io, thread};

use unstall_core::{BacklogLaw, Bytes};

use super::models::Model;
use super::models::flash::{
    BLOCK, CACHE, DATA, ERASES_MIN, Flash, HIGH, INODE, SECTOR, WRITE, updates,
};
use super::rig::{Modelled, builder, medians, side_by_side, table};
use crate::backend::FileId;
use crate::config::Mechanism::{self, Clusters};

const DEVICE: FileId = FileId(0);
const PAGE: u64 = 4096;
const LOW: usize = 67;
const HASTE: u32 = 16;

fn row(name: &str, flash: &Flash, time: Duration) -> String {
    let time = (time * HASTE).as_secs_f64();
    format!("{name} | {} | {} | {time:.1} s", flash.erases, flash.requests)
}

/// The policy of the report. Over the high mark the daemon makes a round for each page that is added.
/// It writes the oldest buffers down to the low mark, but none of the file's while a write holds
/// the lock.
fn naive() -> String {
    let (flash, started) = (Modelled::new(Flash::new(HASTE)), Instant::now());
    let write = |blocks: BTreeSet<u64>| {
        for run in Vec::from_iter(blocks).chunk_by(|one, next| one + 1 == *next) {
            flash.call(|flash, now| {
                flash.write(now, DEVICE, run[0] * BLOCK, run.len() as u64 * BLOCK)
            });
        }
    };
    let mut dirty = Vec::new();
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
        }
    }
    write(dirty.into_iter().collect());
    flash.call(|flash, now| flash.sync(now, DEVICE));
    row("A model of the report's kernel", &flash.model(), started.elapsed())
}

#[derive(Clone, Copy)]
struct Arm {
    without: &'static [Mechanism],
    knows_sector: bool,
    piece: u64,
}

fn copy((name, arm): (&str, Arm)) -> io::Result<String> {
    let flash = Modelled::new(Flash::new(HASTE));
    let mut builder = builder(CACHE, Bytes(BLOCK), arm.without).backlog(BacklogLaw::TARGET / HASTE);
    if arm.knows_sector {
        builder = builder.erase_block(Bytes(SECTOR));
    }
    let cache = builder.start(flash.clone())?;
    let (data, started) = (vec![1; WRITE as usize], Instant::now());
    for (offset, len) in updates(arm.piece) {
        cache.write(DEVICE, offset, &data[..len as usize])?;
    }
    cache.commit(DEVICE)?;
    Ok(row(name, &flash.model(), started.elapsed()))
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

pub fn report(runs: usize) -> io::Result<()> {
    let all = Arm { without: &[], knows_sector: true, piece: WRITE };
    let arms = [
        ("**The cache**, given the erase block's size", all),
        (
            "The same, with metadata updated every 4 KiB, as in that model",
            Arm { piece: PAGE, ..all },
        ),
        ("The cache, not given the erase block's size", Arm { knows_sector: false, ..all }),
        ("The cache, if it wrote each block by itself", Arm { without: &[Clusters], ..all }),
    ];
    let known = [
        format!("The fewest possible | {ERASES_MIN} | |"),
        "The field report's own kernel | 49 | 452 | 76.9 s".to_owned(),
        "The same, after the report's tuning | 25 | 931 | 23.1 s".to_owned(),
    ];
    let rows = medians(runs, || {
        let busy = with_every_core_busy(|| copy(("The cache, with every core busy", all)))?;
        Ok([vec![naive()], side_by_side(arms, copy)?, vec![busy]].concat())
    })?;
    let head = "Writer | Erases | Write requests | Time for the copy";
    table("A copy to modelled flash", head, 1, known.into_iter().chain(rows));
    Ok(())
}
