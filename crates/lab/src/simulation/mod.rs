//! The controller on a simulated clock, against the disk models that the lab serves.
//!
//! The controller and the disk are the real code. The page cache, the writers, the driver and the
//! neighbour are stand-ins, whose delays come from a seed. Nothing here reads a clock or sleeps.

mod driver;
mod neighbour;
#[cfg(test)]
mod tests;
mod writer;

use std::time::Duration;

use unstall_control::{Holds, Settings};
use unstall_core::{Bytes, Rate};

use self::driver::Driver;
use self::neighbour::Committer;
use crate::Model;
use crate::model::{Drive, Op};

/// Half the kernel's background threshold on a machine with 24 GiB.
const CEILING: Bytes = Bytes::mib(1024);
/// What `cp` writes at once.
const COPY_BLOCK: Bytes = Bytes::kib(128);
/// How fast a program fills the page cache.
const MEMORY_SPEED: Rate = Rate::mib_per_s(2048);
/// From a request's end until the thread that waited for it has sent the next.
const WAKE_UP_US: std::ops::Range<u64> = 50..250;

/// One disk, and all that happens to it.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// The disk.
    pub model: Model,
    /// How it is paced.
    pub settings: Settings,
    /// The paced jobs.
    pub jobs: Vec<Job>,
    /// Who else uses it.
    pub neighbour: Neighbour,
    /// What happens to it, in the order of their times.
    pub events: Vec<(Duration, Event)>,
    /// When to stop, if the jobs have not finished.
    pub time_max: Duration,
}

/// A job that writes one file from start to end.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    /// When it starts.
    pub start: Duration,
    /// How much it writes.
    pub size: Bytes,
    /// How much at once. Each write is one folio, which goes out whole.
    pub block: Bytes,
    /// How fast, if nothing holds it.
    pub speed: Rate,
    /// What can hold it.
    pub holds: Holds,
}

/// Somebody who appends a page and syncs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Neighbour {
    /// Nobody.
    None,
    /// Twenty times a second.
    Light,
    /// As often as the disk allows.
    Busy,
}

/// A change to the disk.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// Its sustained speed changes.
    Speed(Rate),
    /// Its writes begin to fail, or to work again.
    Failing(bool),
}

/// One window, as it turned out.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// When it ended.
    pub end: Duration,
    /// The index of its job.
    pub job: usize,
    /// What it held.
    pub bytes: Bytes,
    /// The size that the controller asked for.
    pub size: Bytes,
    /// The backlog of all jobs when it ended.
    pub backlog: Bytes,
}

/// What a scenario came to.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// Until all was written and flushed, or the scenario's limit.
    pub time: Duration,
    /// Whether all was.
    pub is_finished: bool,
    /// Every window.
    pub turns: Vec<Turn>,
    /// How often the driver flushed the disk's cache.
    pub flushes: u64,
    /// How long each of the neighbour's commits took, from when it was due.
    pub waits: Vec<Duration>,
}

impl Run {
    /// The neighbour's 99th percentile.
    pub fn wait_p99(&self) -> Duration {
        let mut waits = self.waits.clone();
        waits.sort();
        waits.get((waits.len() * 99).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
    }

    /// The largest backlog of all jobs together.
    pub fn backlog_max(&self) -> Bytes {
        self.turns.iter().map(|turn| turn.backlog).max().unwrap_or_default()
    }
}

impl Job {
    /// A `cp` of `size` under the shim.
    pub fn copy(size: Bytes) -> Self {
        let (start, holds) = (Duration::ZERO, Holds::ShimAndKernel);
        Self { start, size, block: COPY_BLOCK, speed: MEMORY_SPEED, holds }
    }
}

/// The disk and the clock.
struct World {
    now: Duration,
    drive: Drive,
    requests: u64,
    in_flight: u64,
    /// Whether the neighbour is writing a transaction to the journal. The blocks that record free
    /// space are locked meanwhile, so no new data can be given a place, and no window can start.
    is_journal_busy: bool,
    random: fastrand::Rng,
}

impl World {
    /// Sends a request, and returns its number.
    fn submit(&mut self, op: Op) -> u64 {
        (self.requests, self.in_flight) = (self.requests + 1, self.in_flight + 1);
        self.drive.submit(self.now, self.requests, op);
        self.requests
    }

    /// When a thread that is woken now gets to act.
    fn after_wake_up(&mut self) -> Duration {
        self.now + Duration::from_micros(self.random.u64(WAKE_UP_US))
    }
}

impl Scenario {
    /// One `cp` of `size` with the default settings, beside a light neighbour.
    pub fn copy(model: Model, size: Bytes) -> Self {
        Self {
            model,
            settings: Settings::new(CEILING),
            jobs: vec![Job::copy(size)],
            neighbour: Neighbour::Light,
            events: Vec::new(),
            time_max: Duration::from_secs(3600),
        }
    }

    /// Plays it through. The same `seed` gives the same result.
    pub fn run(&self, seed: u64) -> Run {
        let (now, drive, random) =
            (Duration::ZERO, Drive::unlimited(), fastrand::Rng::with_seed(seed));
        let mut world =
            World { now, drive, requests: 0, in_flight: 0, is_journal_busy: false, random };
        world.drive.set_model(now, Some(self.model));
        let mut driver = Driver::new(self.settings, &self.jobs);
        let mut neighbour = Committer::new(self.neighbour, &mut world);
        let mut events = self.events.iter().peekable();
        while world.now < self.time_max && !driver.is_finished() {
            let event_at = events.peek().map(|(at, _)| *at);
            let times = [world.drive.next_due(), driver.wakes_at, neighbour.wakes_at, event_at];
            world.now = times.into_iter().flatten().fold(self.time_max, Duration::min);
            while let Some((_, event)) = events.next_if(|(at, _)| *at <= world.now) {
                match *event {
                    Event::Speed(speed) => world.drive.set_speed(world.now, speed),
                    Event::Failing(is_failing) => world.drive.fail_writes(is_failing),
                }
            }
            while let Some(done) = world.drive.finish(world.now) {
                world.in_flight -= 1;
                driver.hear(done, &mut world);
                neighbour.hear(done, &mut world);
            }
            neighbour.act(&mut world);
            driver.act(&mut world);
        }
        let is_finished = driver.is_finished();
        Run {
            time: world.now,
            is_finished,
            turns: driver.turns,
            flushes: driver.flushes,
            waits: neighbour.waits,
        }
    }
}
