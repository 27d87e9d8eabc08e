//! The marks, the writers' pauses and the size of a cluster, from the backend's measured speed.

use std::mem;
use std::time::Duration;

use unstall_core::{BacklogLaw, Bytes, Rate, Speed, WindowGoal, WindowLaw};

use super::overlap::Overlap;
use super::scatter::Scatter;
use super::slots::Census;
use crate::config::{Config, Mechanism};
use crate::job::Scope;

/// The low mark, as a share of the high one.
pub const LOW: f64 = 0.5;
/// The share of the cache that the backlog may take. The rest is for reads and overshoot.
const BACKLOG_SHARE: f64 = 0.75;
/// The share of the bulk ring that it may take.
const RING_SHARE: f64 = 0.875;
/// At the high mark a writer gets this fraction of the speed.
const SLOWDOWN_MAX: f64 = 128.0;
/// Data that is kept until it is synced stays for two syncs. With a backlog of less than twice a
/// sync's fixed cost, each would cover less than the last, and the speed would fall to nothing.
/// So the high mark is at least this many such costs, which leaves the speed room to grow.
const SYNC_COSTS_MIN: u32 = 8;
/// A sync within this multiple of the fixed cost had little to write.
const EASY: f64 = 1.25;
/// The most that is copied under the lock, by the flusher and by a caller.
const CLUSTER_MAX: Bytes = Bytes::mib(1);
pub const CHUNK_MAX: Bytes = Bytes::kib(256);

/// Adds up the time during which at least one job ran.
#[derive(Default)]
struct Busy {
    jobs: usize,
    mark: Duration,
    time: Duration,
}

impl Busy {
    fn step(&mut self, jobs: isize, now: Duration) {
        if self.jobs > 0 {
            self.time += now.saturating_sub(self.mark);
        }
        self.mark = now;
        self.jobs = self.jobs.saturating_add_signed(jobs);
    }
}

/// The part of a sync's time that does not depend on how much it covers.
#[derive(Clone, Default)]
struct SyncCost {
    fixed: Duration,
    /// An earlier sync, to compare one of another size with.
    other: Option<([Bytes; 2], Duration)>,
}

impl SyncCost {
    /// Only a `small` sync can raise the cost, or a larger backlog would justify itself. Its size
    /// is known only as the least and the most, and the doubt is settled towards a lower cost.
    fn record(&mut self, bytes: [Bytes; 2], took: Duration, small: Bytes) {
        self.fixed = self.fixed.min(took);
        let other = *self.other.get_or_insert((bytes, took));
        let (less, more) = (other.min((bytes, took)), other.max((bytes, took)));
        let (less, more) = ((less.0[1], less.1), (more.0[0], more.1));
        if more.0 > less.0.scale(1.5) {
            self.other = Some((bytes, took));
            if less.0 <= small {
                let share = less.0.0 as f64 / (more.0 - less.0).0 as f64;
                let for_data = more.1.saturating_sub(less.1).mul_f64(share);
                self.fixed = less.1.min(more.1).saturating_sub(for_data);
            }
        }
    }
}

pub struct Flow {
    config: Config,
    backlog: BacklogLaw,
    window: WindowLaw,
    /// How fast writes return.
    sent: Speed,
    sending: Busy,
    /// How fast they become durable. It sets the marks of a backend that may lose writes.
    synced: Speed,
    syncing: Busy,
    sync_cost: SyncCost,
    /// While syncs take little more than their fixed cost, the most that one has covered. The
    /// backend then has speed to spare, and the measured one only reflects the marks.
    easy: Option<Bytes>,
    pub scatter: Scatter,
    pub overlap: Overlap,
    /// The laws' answers, which change only when a job ends.
    by_time: Bytes,
    by_window: Bytes,
}

impl Flow {
    pub fn new(config: &Config) -> Self {
        let mut flow = Self {
            config: config.clone(),
            backlog: BacklogLaw::new(config.backlog, Bytes(u64::MAX)),
            window: WindowLaw::new(WindowGoal::Throughput),
            sent: Speed::default(),
            sending: Busy::default(),
            synced: Speed::default(),
            syncing: Busy::default(),
            sync_cost: SyncCost::default(),
            easy: None,
            scatter: Scatter::new(config.backlog),
            overlap: Overlap::new(config.syncs_in_flight),
            by_time: Bytes::ZERO,
            by_window: Bytes::ZERO,
        };
        flow.ask_laws();
        flow
    }

    pub fn speed(&self) -> Option<Rate> {
        if self.config.may_lose_writes { self.synced.get() } else { self.sent.get() }
    }

    pub fn write_started(&mut self, now: Duration) {
        self.sending.step(1, now);
        self.syncing.step(1, now);
    }

    /// Ends a write without learning from it.
    pub fn write_left(&mut self, now: Duration) {
        self.sending.step(-1, now);
        self.syncing.step(-1, now);
    }

    pub fn write_ended(&mut self, bytes: Bytes, took: Duration, now: Duration) {
        self.write_left(now);
        let busy = mem::take(&mut self.sending.time);
        self.sent.record(bytes, busy);
        if let Some(speed) = self.speed_of_one_write() {
            self.window.record(bytes, took, speed);
        }
        if !self.config.may_lose_writes {
            self.backlog.record(bytes, busy, false);
        }
        self.ask_laws();
    }

    pub fn sync_started(&mut self, now: Duration) {
        self.syncing.step(1, now);
    }

    /// Notes that a sync let go of `released` blocks.
    pub fn sync_ended(&mut self, scope: Scope, released: usize, took: Duration, now: Duration) {
        self.syncing.step(-1, now);
        if released > 0 {
            let bytes = |blocks: usize| self.config.block.scale(blocks as f64);
            let busy = mem::take(&mut self.syncing.time);
            let (gap, earlier) = (self.overlap.note_end(now), self.sync_cost.clone());
            let (work, small) = (scope.work.map(bytes), self.by_window.scale(4.0));
            self.sync_cost.record(work, took, small);
            if scope.joined {
                self.overlap.judge(gap, self.sync_cost.fixed);
            }
            if scope.joined && !self.overlap.pays() && gap >= self.sync_cost.fixed {
                // It waited for the other, and its own time began when that ended.
                self.sync_cost = earlier;
                self.sync_cost.record(work, gap, small);
            }
            // Overlapping syncs end in bunches, so the time between two of them says little.
            if self.overlap.pays() {
                self.synced.record(bytes(scope.held), took);
            } else {
                self.synced.record(bytes(released), busy);
            }
            self.backlog.record(bytes(released), busy, false);
            self.easy = (took < self.sync_cost.fixed.mul_f64(EASY))
                .then(|| self.easy.unwrap_or_default().max(bytes(scope.held)));
            self.ask_laws();
        }
    }

    /// Whether a sync should wait for data that would more than double what it covers, and that
    /// takes less time to send than half of another sync's fixed cost.
    pub fn is_worth_awaiting(&self, unsent: Bytes, held: Bytes) -> bool {
        let is_quick = |speed: Rate| speed.time_for(unsent) < self.sync_cost.fixed / 2;
        !self.overlap.pays() && unsent > held && self.sent.get().is_some_and(is_quick)
    }

    fn speed_of_one_write(&self) -> Option<Rate> {
        self.sent.get().map(|speed| Rate(speed.0.div_ceil(self.config.flushers() as u64)))
    }

    fn ask_laws(&mut self) {
        let most =
            self.speed_of_one_write().map_or(CLUSTER_MAX, |speed| self.window.size_max(speed));
        self.by_window = self.window.size().min(most).min(CLUSTER_MAX);
        // With two erase blocks under the high mark, one is complete at the low mark.
        let floor = self.config.erase_block.map_or(Bytes::ZERO, |erase| erase.scale(2.0));
        let syncs = self.sync_cost.fixed.saturating_mul(SYNC_COSTS_MIN);
        let floor = self.speed().map_or(floor, |speed| speed.over(syncs).max(floor));
        let floor = self.easy.map_or(floor, |easy| easy.scale(SYNC_COSTS_MIN.into()).max(floor));
        self.by_time = if self.config.has(Mechanism::BacklogByTime) {
            self.backlog.nominal(self.speed(), self.by_window).max(floor)
        } else {
            Bytes(u64::MAX)
        };
    }

    /// The high marks in blocks: by time, by the cache's memory, and by the bulk ring's.
    fn limits(&self, census: Census) -> [f64; 3] {
        let blocks = self.config.blocks();
        [
            self.by_time.0 as f64 / self.config.block.0 as f64,
            blocks as f64 * BACKLOG_SHARE,
            (blocks - census.warm) as f64 * RING_SHARE,
        ]
    }

    /// The high mark for data that is written once.
    pub fn high_mark(&self, census: Census) -> Bytes {
        self.config.block.scale(self.limits(census).into_iter().fold(f64::MAX, f64::min))
    }

    /// The backlog as a share of the high mark that it is nearest to.
    pub fn level(&self, census: Census) -> f64 {
        let [time, memory, ring] = self.limits(census);
        let weighed =
            census.backlog as f64 - census.backlog_hot as f64 * (1.0 - self.config.hot_weight());
        (weighed / time).max(census.backlog as f64 / memory).max(census.backlog_bulk as f64 / ring)
    }

    /// The most blocks in one write: one window, and never more than fits under the low mark.
    pub fn cluster(&self, census: Census) -> u64 {
        if !self.config.has(Mechanism::Clusters) {
            return 1;
        }
        (self.by_window.min(self.high_mark(census).scale(LOW)).0 / self.config.block.0).max(1)
    }

    /// The most blocks that a caller handles in one step: too few to jump from mark to mark.
    pub fn chunk(&self, census: Census) -> u64 {
        (CHUNK_MAX.min(self.high_mark(census).scale(1.0 / 16.0)).0 / self.config.block.0).max(1)
    }

    /// How long a writer rests after it has added `blocks` to the backlog.
    pub fn pause(&self, blocks: u64, level: f64) -> Duration {
        let assumed = || self.by_time.per(self.config.backlog.min(Duration::from_millis(100)));
        let work = self.config.block.scale(blocks as f64 * slowdown(level));
        let speed = if self.easy.is_some() { self.sent.get() } else { self.speed() };
        speed.or_else(assumed).map_or(Duration::ZERO, |speed| speed.time_for(work))
    }
}

/// A writer's pause, as a multiple of the time that the backend needs for what it added.
///
/// ```text
/// (level - LOW) / (1 - level)      0 at the low mark, 1 halfway, and steep at the high mark
/// ```
///
/// One heavy writer settles halfway, and n of them where this is n. Each pays for its own bytes
/// only, so a light writer is hardly slowed, and nobody has to be told apart from anybody else.
fn slowdown(level: f64) -> f64 {
    if level >= 1.0 {
        SLOWDOWN_MAX
    } else {
        ((level - LOW) / (1.0 - level)).clamp(0.0, SLOWDOWN_MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_rises_from_nothing_at_the_low_mark() {
        assert_eq!(
            [0.0, LOW, 0.75, 0.875, 1.0, 9.0].map(slowdown),
            [0.0, 0.0, 1.0, 3.0, 128.0, 128.0]
        );
    }

    #[test]
    fn a_slow_sync_is_told_from_a_slow_device() {
        let cost = |syncs: &[(u64, u64)]| {
            let mut cost = SyncCost::default();
            for &(mib, ms) in syncs {
                cost.record([Bytes::mib(mib); 2], Duration::from_millis(ms), Bytes::mib(4));
            }
            cost.fixed.as_millis()
        };
        assert_eq!(cost(&[(1, 1000), (2, 2000)]), 0);
        assert_eq!(cost(&[(1, 610), (2, 620)]), 600);
        assert_eq!(cost(&[(1, 610), (2, 620), (4, 640), (8, 680), (40, 4000), (80, 4000)]), 600);
        assert_eq!(cost(&[(1, 30), (2, 40), (4, 60), (8, 680), (4, 640)]), 600);
    }

    #[test]
    fn the_marks_follow_the_speed_until_memory_bounds_them() {
        let mut flow = Flow::new(&Config::new(Bytes::mib(64)));
        let (step, mut now) = (Duration::from_millis(10), Duration::ZERO);
        for (speed, high) in [(40, 40), (4, 4), (400, 48)] {
            for _ in 0..500 {
                flow.write_started(now);
                now += step;
                flow.write_ended(Rate::mib_per_s(speed).over(step), step, now);
            }
            assert_eq!((flow.high_mark(Census::default()).0 + (1 << 19)) >> 20, high);
        }
    }
}
