//! The benchmark's devices and targets, on the simulated clock.

#[allow(dead_code, reason = "the benchmark reads more of them")]
#[path = "../cases/models.rs"]
mod models;

use std::io;
use std::time::{Duration, Instant};

use unstall_core::{Bytes, Rate};

use self::models::Model;
use self::models::disk::{Disk, Kernel, PAGE};
use self::models::flash::{self, Flash};
use self::models::server::{Habit, Server};
use super::call::{Call, Reply};
use super::machine::{Machine, World};
use super::random::Random;
use crate::backend::{FileId, Lsn, Synced};
use crate::config::Config;
use crate::engine::Engine;
use crate::job::{Job, Work};

const FILE: FileId = FileId(0);
const SECOND: Duration = Duration::from_secs(1);

/// The offset and the length of the next write, given the time.
type Writes = Box<dyn FnMut(Duration) -> Option<(u64, u64)>>;

/// One writer, who commits at the end.
struct Run<M> {
    device: M,
    writes: Writes,
    epoch: Instant,
    /// When the commit began, and when the last call ended.
    committing: Option<Duration>,
    ended: Duration,
    backlog_max: Bytes,
    /// When each write went out, and its offset.
    sent: Vec<(Duration, u64)>,
}

impl<M: Model> World for Run<M> {
    fn call(&mut self, _: usize, now: Duration) -> Option<Call> {
        if self.committing.is_some() {
            return None;
        }
        let Some((offset, len)) = (self.writes)(now) else {
            self.committing = Some(now);
            return Some(Call::Commit(FILE, 0..u64::MAX));
        };
        let data = vec![1; len as usize];
        Some(Call::Write { file: FILE, offset, data, lsn: Lsn(0), fast: false })
    }

    fn returned(&mut self, _: usize, result: io::Result<Reply>, now: Duration) -> Duration {
        result.unwrap();
        self.ended = now;
        Duration::from_micros(20)
    }

    fn began(&mut self, _: usize, job: &Job, engine: &Engine, now: Duration) -> [Duration; 2] {
        self.backlog_max = self.backlog_max.max(engine.stats().backlog);
        let at = self.epoch + now;
        let done = match &job.work {
            Work::Write { offset, buffer, .. } => {
                self.sent.push((now, *offset));
                self.device.write(at, FILE, *offset, buffer.len() as u64)
            }
            Work::Sync { .. } => self.device.sync(at, FILE),
            _ => at,
        };
        [Duration::ZERO, done - at]
    }

    fn run(&mut self, _: usize, job: &mut Job) -> io::Result<()> {
        match &mut job.work {
            Work::Load { range, buffer } => buffer.reset((range.end - range.start) as usize),
            Work::Sync { found, .. } => *found = Synced::Durable,
            _ => {}
        }
        Ok(())
    }
}

fn play<M: Model>(
    config: Config,
    device: M,
    writes: impl FnMut(Duration) -> Option<(u64, u64)> + 'static,
) -> Run<M> {
    let syncs_in_flight = device.syncs_in_flight();
    let config = Config { may_lose_writes: M::MAY_LOSE_WRITES, syncs_in_flight, ..config };
    let mut run = Run {
        device,
        writes: Box::new(writes),
        epoch: Instant::now(),
        committing: None,
        ended: Duration::ZERO,
        backlog_max: Bytes::ZERO,
        sent: Vec::new(),
    };
    let mut machine = Machine::new(&config, 1, Random(0));
    while machine.turn(&mut run) {}
    run
}

fn on_flash(size: Bytes) -> Config {
    let erase_block = Some(Bytes(flash::SECTOR));
    Config { block: Bytes(flash::BLOCK), erase_block, ..Config::new(size) }
}

#[test]
fn a_copy_to_flash_needs_few_erases_with_the_defaults() {
    let served =
        Config { block: Bytes::kib(4), bounds_commit_time: true, ..on_flash(Bytes::mib(32)) };
    for config in [on_flash(flash::CACHE), on_flash(Bytes::mib(32)), served] {
        for piece in [4096, flash::WRITE] {
            let mut updates = flash::updates(piece);
            let erases = play(config.clone(), Flash::new(1), move |_| updates.next()).device.erases;
            assert!(erases * 10 <= flash::ERASES_MIN * 12, "{erases}: {config:?}, {piece}");
        }
    }
}

#[test]
fn a_rewritten_block_waits_for_a_copy_to_flash_but_not_for_ever() {
    // Block 0 is rewritten all along, and the one after it only at the start.
    let mut writes = [(512, 512); 2]
        .into_iter()
        .chain((0..).flat_map(|page| [(0, 512), (flash::DATA + page * 4096, 4096)]));
    let writes = move |now| writes.next().filter(|_| now < SECOND * 100);
    let run = play(on_flash(flash::CACHE), Flash::new(1), writes);
    let times: Vec<_> =
        run.sent.iter().filter(|sent| sent.1 < flash::SECTOR).map(|s| s.0).collect();
    // An erase may be in progress, and the rest of its erase block goes first.
    let late = SECOND * 2;
    assert!(times[0] < SECOND * 10 + late, "{times:?}");
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] < SECOND * 30 + late), "{times:?}");
    assert!(times.len() <= 6, "{times:?}");
}

#[test]
fn a_bounded_commit_takes_little_more_than_the_backlog_after_rewrites() {
    let config =
        Config { block: Bytes(PAGE), bounds_commit_time: true, ..Config::new(Bytes::mib(512)) };
    // A region is written in order, and then again for a while: in order, or here and there.
    for (pages, stride, millis) in [(64, 1, 4000), (1, 7919, 100), (1, 7919, 4000)] {
        let (len, pieces) = (pages * PAGE, Bytes::mib(200).0 / (pages * PAGE));
        let (mut count, mut until) = (0, Duration::MAX);
        let writes = move |now: Duration| {
            count += 1;
            if count == pieces {
                until = now + Duration::from_millis(millis);
            }
            let piece = if count < pieces { count } else { count * stride % pieces };
            (now < until).then_some((piece * len, len))
        };
        let mut disk = Disk::new(Kernel::Bypassed);
        disk.is_timed = true;
        let run = play(config.clone(), disk, writes);
        let took = run.ended - run.committing.unwrap();
        assert!(took < SECOND.mul_f64(1.5), "{pages} pages for {millis} ms: {took:?}");
    }
}

/// The share of the disk's speed, and the largest backlog in the disk's time.
fn backup(habit: Habit, seconds: u32) -> (f64, Duration) {
    const WRITE: u64 = 256 << 10;
    let config =
        Config { block: Bytes::kib(64), writes_in_flight: 4, ..Config::new(Bytes::mib(256)) };
    let mut writes = (0..).map(|count| (count * WRITE, WRITE));
    let run = play(config, Server::new(habit), move |now| {
        writes.next().filter(|_| now < SECOND * seconds)
    });
    (run.device.share(run.ended), habit.disk.time_for(run.backlog_max))
}

#[test]
fn a_backup_keeps_the_disk_busy_although_commits_are_slow() {
    for habit in [Habit::EAGER, Habit::LAZY] {
        let (share, backlog) = backup(habit, 20);
        assert!(share > 0.9 && backlog < SECOND * 3, "{habit:?}: {share}, {backlog:?}");
    }
}

#[test]
fn commits_do_not_overlap_where_that_only_makes_work() {
    let habit = Habit { disk: Rate(10_000_000), commit_occupies_disk: true, ..Habit::LAZY };
    let (share, alone) = (backup(habit, 60).0, backup(Habit { commits_at_once: 1, ..habit }, 60).0);
    assert!(share > alone - 0.03, "{share} against {alone}");
}

#[test]
fn a_slow_disk_is_not_taken_for_a_slow_commit() {
    for (is_eager, commits_at_once) in [(false, 1), (false, 8), (true, 1), (true, 8)] {
        let (disk, commit) = (Rate(2_000_000), Duration::from_millis(20));
        let habit = Habit { disk, commit, is_eager, commits_at_once, ..Habit::LAZY };
        let (share, backlog) = backup(habit, 30);
        assert!(share > 0.9 && backlog < SECOND * 3, "{habit:?}: {share}, {backlog:?}");
    }
}
