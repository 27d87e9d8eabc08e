//! The backup: one stream to [a server](super::models::server) that may lose what it has not committed.
//!
//! Each arm writes 64 KiB at a time for 20 s, and then commits. All of that time counts, with the
//! slow start and the last commit. The arms run side by side.

use std::io;
use std::time::{Duration, Instant};

use unstall_core::Bytes;

use super::models::Model;
use super::models::server::{Habit, Server};
use super::rig::{Modelled, builder, medians, ms, side_by_side, table};
use crate::backend::FileId;
use crate::config::Mechanism::{self, BacklogByTime, SmoothPause};

const FILE: FileId = FileId(0);
const BATCH: u64 = 45_000_000;
const CACHE: Bytes = Bytes::mib(256);
const WRITE: usize = 64 << 10;
const RUN: Duration = Duration::from_secs(20);

fn figures(server: &Server, started: Instant, pause: Duration, backlog: Duration) -> String {
    let share = server.share(started.elapsed()) * 100.0;
    format!("{share:.0}% | {} | {:.1} s", ms(pause), backlog.as_secs_f64())
}

/// The report's client, sending at the link's whole speed.
fn stop_and_go(habit: Habit) -> String {
    let (server, started) = (Modelled::new(Server::new(habit)), Instant::now());
    let mut pause = Duration::ZERO;
    while started.elapsed() < RUN {
        server.call(|server, now| {
            let sent =
                (0..BATCH).step_by(WRITE).map(|at| server.write(now, FILE, at, WRITE as u64));
            sent.fold(started, Instant::max)
        });
        let began = Instant::now();
        server.call(|server, now| server.sync(now, FILE));
        pause = pause.max(began.elapsed());
    }
    figures(&server.model(), started, pause, habit.disk.time_for(Bytes(BATCH)))
}

fn cached(habit: Habit, without: &'static [Mechanism]) -> io::Result<String> {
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
    Ok(figures(&server.model(), started, pause, habit.disk.time_for(backlog)))
}

/// With no list of what to take away, the client is the report's.
fn run((name, habit, without): (&str, Habit, Option<&'static [Mechanism]>)) -> io::Result<String> {
    let figures =
        without.map_or_else(|| Ok(stop_and_go(habit)), |without| cached(habit, without))?;
    Ok(format!("{name} | {figures}"))
}

pub fn report(runs: usize) -> io::Result<()> {
    let (all, lazy, eager) = (Some(&[][..]), Habit::LAZY, Habit::EAGER);
    let one_at_a_time = |habit| Habit { commits_at_once: 1, ..habit };
    let occupied = Habit { commit_occupies_disk: true, ..lazy };
    let quick = Habit { commit: Duration::from_millis(20), ..lazy };
    let arms = [
        ("Writes only at a commit | sends 45 MB, then waits", lazy, None),
        ("| **the cache**", lazy, all),
        ("| the cache, one commit at a time", one_at_a_time(lazy), all),
        ("Writes as data arrives | sends 45 MB, then waits", eager, None),
        ("| **the cache**", eager, all),
        ("| the cache, one commit at a time", one_at_a_time(eager), all),
        (
            "Writes only at a commit, which also ties up its disk | sends 45 MB, then waits",
            occupied,
            None,
        ),
        ("| **the cache**", occupied, all),
        ("Writes only at a commit, which costs just 20 ms | sends 45 MB, then waits", quick, None),
        ("| **the cache**", quick, all),
        ("| the cache, if it stopped writers instead of slowing them", quick, Some(&[SmoothPause])),
        ("| the cache, if only memory limited its backlog", quick, Some(&[BacklogByTime])),
    ];
    let reported = "The field report's own | sends 45 MB, then waits | 33% | 1300 ms | 0.6 s";
    let rows = medians(runs, || side_by_side(arms, run))?;
    let head = "Server | Client | Share of the disk's speed | Writer's longest wait \
                | Largest backlog";
    let title = "A backup of 20 s, to modelled servers whose commits cost 650 ms";
    table(title, head, 2, [reported.to_owned()].into_iter().chain(rows));
    Ok(())
}
