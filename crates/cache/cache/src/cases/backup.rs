//! The backup: one stream to a server that may lose what it has not committed.
//!
//! From the report: a gigabit link (117 MB/s), a disk of 75 MB/s, and a client that sends 45 MB and
//! then waits 1.25 s for its commit. The disk explains 0.6 s of that, so the commit's own cost is
//! taken as 650 ms, beside 20 ms for a sound server. The round trip is assumed to be 1 ms.
//!
//! A lazy server starts its disk only at a commit, as the report's did before it was tuned. An eager
//! one starts as data arrives. Either answers a commit its own cost after the disk has the data.
//!
//! Each arm writes 64 KiB at a time for 15 s, and then commits. Several run side by side.

use std::time::{Duration, Instant};
use std::{io, mem};

use unstall_core::{Bytes, Rate};

use super::rig::{Line, Model, Modelled, builder, ms, side_by_side, table};
use crate::backend::FileId;
use crate::config::Mechanism::{
    self, BackgroundCommit, BacklogByTime, Clusters, SmoothPause, WritingDuringCommit,
};

const FILE: FileId = FileId(0);
const LINK: Rate = Rate(117_000_000);
const DISK: Rate = Rate(75_000_000);
const ONE_WAY: Duration = Duration::from_micros(500);
const BATCH: u64 = 45_000_000;
const CACHE: Bytes = Bytes::mib(256);
const WRITE: usize = 64 << 10;
const RUN: Duration = Duration::from_secs(15);
/// What comes before this is the start, and the rest is under way.
const START: Duration = Duration::from_secs(6);

#[derive(Clone, Copy)]
struct Habit {
    is_eager: bool,
    commit: Duration,
}

struct Server {
    habit: Habit,
    link: Line,
    disk: Line,
    hoard: Bytes,
    /// When the disk began and ended each piece of work.
    work: Vec<(Instant, Instant)>,
}

impl Server {
    fn new(habit: Habit) -> Self {
        Self { habit, link: Line::new(), disk: Line::new(), hoard: Bytes::ZERO, work: Vec::new() }
    }

    fn flush(&mut self, ready: Instant) -> Instant {
        let time = DISK.time_for(mem::take(&mut self.hoard));
        let end = self.disk.add(ready, time);
        self.work.push((end - time, end));
        end
    }

    /// The share of its speed that the disk reached between two times, in percent.
    fn share(&self, from: Instant, to: Instant) -> f64 {
        let within = |&(began, end): &(Instant, Instant)| end.min(to) - began.max(from);
        self.work.iter().map(within).sum::<Duration>().div_duration_f64(to - from) * 100.0
    }

    fn row(&self, name: &str, started: Instant, pause: Duration, backlog: Bytes) -> String {
        format!(
            "{name} | {:.0}% | {:.0}% | {} | {:.1} s",
            self.share(started, Instant::now()),
            self.share(started + START, started + RUN),
            ms(pause),
            DISK.time_for(backlog).as_secs_f64(),
        )
    }
}

impl Model for Server {
    const MAY_LOSE_WRITES: bool = true;

    fn write(&mut self, _: FileId, _: u64, len: u64) -> Instant {
        let arrival = self.link.add(Instant::now(), LINK.time_for(Bytes(len))) + ONE_WAY;
        self.hoard += Bytes(len);
        if self.habit.is_eager {
            self.flush(arrival);
        }
        arrival + ONE_WAY
    }

    fn sync(&mut self, _: FileId) -> Instant {
        let arrival = self.link.add(Instant::now(), Duration::ZERO) + ONE_WAY;
        self.flush(arrival) + self.habit.commit + ONE_WAY
    }
}

/// The report's client, sending at the link's whole speed.
fn stop_and_go(name: &str, habit: Habit) -> String {
    let (server, started) = (Modelled::new(Server::new(habit)), Instant::now());
    let mut pause = Duration::ZERO;
    while started.elapsed() < RUN {
        server.call(|server| {
            let sent = (0..BATCH).step_by(WRITE).map(|at| server.write(FILE, at, WRITE as u64));
            sent.fold(started, Instant::max)
        });
        let began = Instant::now();
        server.call(|server| server.sync(FILE));
        pause = pause.max(began.elapsed());
    }
    server.model().row(name, started, pause, Bytes(BATCH))
}

fn cached(name: &str, habit: Habit, without: &'static [Mechanism]) -> io::Result<String> {
    let server = Modelled::new(Server::new(habit));
    let cache =
        builder(CACHE, Bytes::kib(32), without).writes_in_flight(4).start(server.clone())?;
    let (data, started) = (vec![1; WRITE], Instant::now());
    let (mut offset, mut pause, mut backlog) = (0, Duration::ZERO, Bytes::ZERO);
    while started.elapsed() < RUN {
        let began = Instant::now();
        cache.write(FILE, offset, &data)?;
        pause = pause.max(began.elapsed());
        backlog = backlog.max(cache.stats().backlog);
        offset += WRITE as u64;
    }
    cache.commit(FILE)?;
    Ok(server.model().row(name, started, pause, backlog))
}

/// With no list of what to take away, the client is the report's.
fn run((name, habit, without): (&str, Habit, Option<&'static [Mechanism]>)) -> io::Result<String> {
    without.map_or_else(|| Ok(stop_and_go(name, habit)), |without| cached(name, habit, without))
}

pub fn report() -> io::Result<()> {
    let habit = |is_eager, commit| Habit { is_eager, commit: Duration::from_millis(commit) };
    let (all, lazy) = (Some(&[][..]), habit(false, 20));
    let servers = [
        ("lazy, 650 ms: stop and go", habit(false, 650), None),
        ("lazy, 650 ms: **the cache**", habit(false, 650), all),
        ("eager, 650 ms: stop and go", habit(true, 650), None),
        ("eager, 650 ms: **the cache**", habit(true, 650), all),
        ("eager, 20 ms: stop and go", habit(true, 20), None),
        ("eager, 20 ms: **the cache**", habit(true, 20), all),
        ("lazy, 20 ms: stop and go", lazy, None),
        ("lazy, 20 ms: **the cache**", lazy, all),
    ];
    let mechanisms = [
        ("without background commits", lazy, Some(&[BackgroundCommit][..])),
        ("without writing during a commit", lazy, Some(&[WritingDuringCommit])),
        ("without the smooth pause", lazy, Some(&[SmoothPause])),
        ("without the backlog by time", lazy, Some(&[BacklogByTime])),
        ("without clusters", lazy, Some(&[Clusters])),
    ];
    let reported = ["the report | 33% | | 1,300 ms | 0.6 s", "the report, tuned | 76% | | |"];
    let rows = [reported.map(str::to_owned).into(), side_by_side(servers, run)?];
    let head =
        "Server, commit and client | Of the disk's speed | Under way | Longest pause | Backlog";
    table("A backup", head, rows.concat().into_iter().chain(side_by_side(mechanisms, run)?));
    Ok(())
}
