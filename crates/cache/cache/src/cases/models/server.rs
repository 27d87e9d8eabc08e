//! A server that may lose what it has not committed.
//!
//! From the report: a gigabit link (117 MB/s), a disk of 75 MB/s, and a client that sends 45 MB and
//! then waits 1.25 s for its commit. The disk explains 0.6 s of that, so the commit's own cost is
//! taken as 650 ms. The round trip is assumed to be 1 ms.
//!
//! A lazy server starts its disk only at a commit, as the report's did before it was tuned. An eager
//! one starts as data arrives. Either answers a commit its own cost after the disk has the data.
//! The report does not say whether the disk can do other work meanwhile, so both are modelled.

use std::mem;
use std::time::{Duration, Instant};

use unstall_core::{Bytes, Rate};

use super::{Line, Model};
use crate::backend::FileId;

const LINK: Rate = Rate(117_000_000);
const ONE_WAY: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, Debug)]
pub struct Habit {
    pub disk: Rate,
    pub is_eager: bool,
    pub commit: Duration,
    pub commit_occupies_disk: bool,
    pub commits_at_once: usize,
}

impl Habit {
    pub const LAZY: Self = Self {
        disk: Rate(75_000_000),
        is_eager: false,
        commit: Duration::from_millis(650),
        commit_occupies_disk: false,
        commits_at_once: 8,
    };
    pub const EAGER: Self = Self { is_eager: true, ..Self::LAZY };
}

pub struct Server {
    habit: Habit,
    link: Line,
    disk: Line,
    hoard: Bytes,
    written: Bytes,
}

impl Server {
    pub fn new(habit: Habit) -> Self {
        let (hoard, written) = (Bytes::ZERO, Bytes::ZERO);
        Self { habit, link: Line::default(), disk: Line::default(), hoard, written }
    }

    /// The share of its speed that the disk reached, if all its work took `time`.
    pub fn share(&self, time: Duration) -> f64 {
        self.habit.disk.time_for(self.written).div_duration_f64(time)
    }

    fn flush(&mut self, ready: Instant) -> Instant {
        self.written += self.hoard;
        self.disk.add(ready, self.habit.disk.time_for(mem::take(&mut self.hoard)))
    }
}

impl Model for Server {
    const MAY_LOSE_WRITES: bool = true;

    fn write(&mut self, now: Instant, _: FileId, _: u64, len: u64) -> Instant {
        let arrival = self.link.add(now, LINK.time_for(Bytes(len))) + ONE_WAY;
        self.hoard += Bytes(len);
        if self.habit.is_eager {
            self.flush(arrival);
        }
        arrival + ONE_WAY
    }

    fn sync(&mut self, now: Instant, _: FileId) -> Instant {
        let arrival = self.link.add(now, Duration::ZERO) + ONE_WAY;
        let flushed = self.flush(arrival);
        if self.habit.commit_occupies_disk {
            self.disk.add(flushed, self.habit.commit);
        }
        flushed + self.habit.commit + ONE_WAY
    }

    fn syncs_in_flight(&self) -> usize {
        self.habit.commits_at_once
    }
}
