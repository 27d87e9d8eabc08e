//! Scripted callers over a modelled disk, which takes 1 ms for a request and moves 10 MB/s.

use std::io;
use std::time::Duration;

use unstall_core::Bytes;

use super::call::{Call, Reply};
use super::machine::{Machine, World};
use super::random::Random;
use crate::backend::{FileId, Lsn, Synced};
use crate::config::Config;
use crate::engine::Engine;
use crate::job::{Change, Job, Work};
use crate::stats::Stats;

const BLOCK: u64 = 4096;
const MS: Duration = Duration::from_millis(1);

#[derive(Default)]
struct Script {
    /// For each client, its rest after each call, and its calls.
    clients: Vec<(Duration, std::vec::IntoIter<Call>)>,
    /// For each client, when its last call returned.
    finished: [Duration; 2],
    /// When each write went out, and its offset.
    writes: Vec<(Duration, u64)>,
}

impl World for Script {
    fn call(&mut self, client: usize, _: Duration) -> Option<Call> {
        self.clients[client].1.next()
    }

    fn returned(&mut self, client: usize, result: io::Result<Reply>, now: Duration) -> Duration {
        result.unwrap();
        self.finished[client] = now;
        self.clients[client].0
    }

    fn began(&mut self, _: usize, job: &Job, _: &Engine, now: Duration) -> [Duration; 2] {
        let Work::Write { offset, buffer, .. } = &job.work else { return [MS, Duration::ZERO] };
        self.writes.push((now, *offset));
        [MS, Duration::from_nanos(100 * buffer.len() as u64)]
    }

    fn run(&mut self, _: usize, job: &mut Job) -> io::Result<()> {
        match &mut job.work {
            Work::Open { len } => *len = 1 << 30,
            Work::Load { range, buffer } => buffer.reset((range.end - range.start) as usize),
            Work::Sync { found, .. } => *found = Synced::Durable,
            Work::Write { .. } | Work::Reshape(_) => {}
        }
        Ok(())
    }
}

/// Runs a cache of 1,024 blocks until it rests.
fn play<const N: usize>(clients: [(Duration, Vec<Call>); N]) -> (Script, Stats) {
    let clients = clients.into_iter().map(|(rest, calls)| (rest, calls.into_iter())).collect();
    let mut script = Script { clients, ..Script::default() };
    let mut machine = Machine::new(&Config::new(Bytes::mib(4)), N, Random(0));
    while machine.turn(&mut script) {}
    (script, machine.engine.stats())
}

fn write(block: u64) -> Call {
    let data = vec![1; BLOCK as usize];
    Call::Write { file: FileId(0), offset: block * BLOCK, data, lsn: Lsn(0), fast: false }
}

fn read(block: u64) -> Call {
    Call::Read { file: FileId(0), bytes: block * BLOCK..(block + 1) * BLOCK, fast: false }
}

fn heavy_writer() -> (Duration, Vec<Call>) {
    (Duration::ZERO, (1000..7000).map(write).collect())
}

#[test]
fn rewrites_are_absorbed_until_they_expire() {
    let (script, stats) = play([(MS, (0..1000).map(|n| write(n % 10)).collect())]);
    assert_eq!((stats.writes_absorbed, stats.written_by_age.0), (990, 10 * BLOCK));
    assert_eq!(script.writes[0], (MS * 5001, 0));
}

#[test]
fn a_scan_and_a_copy_leave_the_working_set() {
    let working_set = || (0..200).map(read);
    let bulk = (1000..3000).map(read).chain((3000..5000).map(write));
    let calls = working_set().chain(working_set()).chain(bulk).chain(working_set());
    assert_eq!(play([(Duration::ZERO, calls.collect())]).1.blocks_read, 200 + 2000);
}

#[test]
fn a_light_writer_is_hardly_slowed_by_a_heavy_one() {
    let (script, stats) = play([heavy_writer(), (MS * 20, (0..100).map(write).collect())]);
    assert!(stats.pause_time > MS * 1500, "{stats:?}");
    assert!(script.finished[1] < MS * (99 * 20 + 100), "{:?}", script.finished);
}

#[test]
fn a_commit_ends_while_a_writer_continues() {
    let calls = vec![Call::Len(FileId(0)), Call::Commit(FileId(0), 0..u64::MAX)];
    let (script, stats) = play([heavy_writer(), (MS * 500, calls)]);
    assert!(stats.written_by_commit.0 > 0);
    assert!(script.finished[1] < MS * 1000 && script.finished[0] > MS * 2000);
}

#[test]
fn a_checkpoint_is_sorted_and_spread() {
    let calls = (0..40).map(|n| write(n * 17 % 40 * 2)).chain([Call::Checkpoint(MS * 1000)]);
    let (script, _) = play([(Duration::ZERO, calls.collect())]);
    assert!(script.writes.iter().map(|write| write.1).eq((0..40).map(|n| n * 2 * BLOCK)));
    let mut gaps = script.writes.windows(2).map(|pair| pair[1].0 - pair[0].0);
    assert!(gaps.all(|gap| gap.abs_diff(MS * 20) < MS), "{:?}", script.writes);
    assert!(script.finished[0] <= MS * 1000);
}

#[test]
fn an_empty_read_of_an_idle_file_leaves_it_usable() {
    let empty = Call::Read { file: FileId(0), bytes: 0..0, fast: true };
    let calls = vec![Call::Reshape(FileId(0), Change::Delete), empty, read(0), write(0)];
    assert_eq!(play([(Duration::ZERO, calls)]).1.write_requests, 1);
}
