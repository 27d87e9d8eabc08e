//! When a request that starts now will finish: the medium, its head, its cache and its credit.

use std::time::Duration;

use unstall_core::{Bytes, Rate};

use super::{Cache, Model};

/// A request, as far as its timing goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Read { offset: u64, len: Bytes },
    Write { offset: u64, len: Bytes },
    Flush,
}

impl Op {
    /// The data that the request moves.
    pub(crate) fn len(self) -> Bytes {
        match self {
            Self::Read { len, .. } | Self::Write { len, .. } => len,
            Self::Flush => Bytes::ZERO,
        }
    }
}

/// The state that one request leaves for the next. Times count from any fixed moment.
#[derive(Debug)]
pub(super) struct Timing {
    model: Model,
    /// When the medium has finished all that it was given, cached writes included.
    free_at: Duration,
    /// Where the last request ended.
    head: u64,
    /// The burst credit left at `free_at`.
    credit: Bytes,
}

impl Timing {
    pub(super) fn new(model: Model) -> Self {
        let credit = model.burst.map_or(Bytes::ZERO, |burst| burst.credit);
        Self { model, free_at: Duration::ZERO, head: 0, credit }
    }

    pub(super) fn channels(&self) -> usize {
        self.model.channels.max(1)
    }

    /// Changes the sustained speed, for what the cache already holds too.
    pub(super) fn set_speed(&mut self, now: Duration, speed: Rate) {
        if self.model.cache.is_some() {
            let held = self.model.speed.over(self.free_at.saturating_sub(now));
            self.free_at = now.saturating_add(speed.time_for(held));
        }
        self.model.speed = speed;
    }

    /// Serves `op` from `start` on, and returns when it finishes.
    pub(super) fn serve(&mut self, start: Duration, op: Op) -> Duration {
        let finish = match (op, self.model.cache) {
            (Op::Flush, None) => return start,
            (Op::Flush, Some(_)) => return start.max(self.free_at),
            (Op::Read { offset, len } | Op::Write { offset, len }, None) => {
                self.transfer(start, offset, len);
                self.free_at
            }
            // A read goes ahead of the cached writes, and delays them.
            (Op::Read { offset, len }, Some(_)) => {
                start.saturating_add(self.transfer(start, offset, len))
            }
            (Op::Write { offset, len }, Some(Cache { size, speed })) => {
                self.transfer(start, offset, len);
                let room_at = self.free_at.saturating_sub(self.model.speed.time_for(size));
                start.saturating_add(speed.time_for(len)).max(room_at)
            }
        };
        finish.saturating_add(self.model.latency)
    }

    /// Books the medium after its earlier work, and returns for how long.
    fn transfer(&mut self, start: Duration, offset: u64, len: Bytes) -> Duration {
        let idle = start.saturating_sub(self.free_at);
        let seek = if offset == self.head { Duration::ZERO } else { self.model.seek };
        let busy = self.streaming_time(idle, len).saturating_add(seek).max(self.model.spacing);
        self.head = offset.saturating_add(len.0);
        self.free_at = self.free_at.max(start).saturating_add(busy);
        busy
    }

    /// The time to move `len` after a rest of `idle`, spending burst credit where there is some.
    fn streaming_time(&mut self, idle: Duration, len: Bytes) -> Duration {
        let speed = self.model.speed;
        let Some(burst) = self.model.burst else { return speed.time_for(len) };
        let credit = (self.credit + speed.over(idle)).min(burst.credit);
        let at_burst_speed = speed.time_for(len.scale(burst.factor.max(1.0).recip()));
        let time = at_burst_speed.max(speed.time_for(len - credit));
        self.credit = credit + speed.over(time) - len;
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::ZERO;

    fn ms(n: u64) -> Duration {
        Duration::from_millis(n)
    }

    fn write(at_mib: u64, mib: u64) -> Op {
        Op::Write { offset: Bytes::mib(at_mib).0, len: Bytes::mib(mib) }
    }

    /// Writes `mib` MiB, one at a time, and returns the rounded milliseconds that it took.
    fn stream(timing: &mut Timing, start: Duration, mib: u64) -> u64 {
        let end = (0..mib).fold(start, |now, at| timing.serve(now, write(at, 1)));
        ((end - start).as_secs_f64() * 1e3).round() as u64
    }

    #[test]
    fn flat_time_follows_size_and_idle_time_earns_nothing() {
        let mut timing = Timing::new(Model::flat());
        assert_eq!(timing.serve(START, write(0, 40)), ms(1000));
        assert_eq!(timing.serve(ms(9000), write(700, 10)), ms(9250));
        assert_eq!(timing.serve(ms(9250), Op::Flush), ms(9250));
        assert_eq!(stream(&mut Timing::new(Model::fast()), START, 1024), 1000);
    }

    #[test]
    fn only_a_jump_costs_a_seek() {
        let mut timing = Timing::new(Model::seeking());
        assert_eq!(timing.serve(START, write(0, 8)), ms(100));
        assert_eq!(timing.serve(ms(100), write(8, 8)), ms(200));
        assert_eq!(timing.serve(ms(200), Op::Read { offset: 0, len: Bytes::mib(8) }), ms(304));
    }

    #[test]
    fn cloud_latency_overlaps_but_transfers_do_not() {
        let mut timing = Timing::new(Model::cloud());
        let finishes = [0, 1, 2].map(|at| timing.serve(START, write(at, 1)));
        assert_eq!(finishes, [ms(10), ms(18), ms(26)]);
    }

    #[test]
    fn a_quota_limits_small_requests_and_not_large_ones() {
        let mut timing = Timing::new(Model::quota());
        let page = Op::Write { offset: 0, len: Bytes::kib(4) };
        let last = (0..3000).map(|_| timing.serve(START, page)).last().unwrap();
        assert_eq!(last.as_millis(), 1001);
        assert_eq!(timing.serve(ms(2000), write(0, 1)), ms(2010));
    }

    #[test]
    fn a_cache_hides_writes_until_it_is_full_or_flushed() {
        let mut timing = Timing::new(Model::cached());
        assert_eq!(timing.serve(START, write(0, 20)), ms(50));
        assert_eq!(timing.serve(ms(50), Op::Flush), ms(500));
        assert_eq!(timing.serve(ms(500), Op::Flush), ms(500));
        assert_eq!(stream(&mut timing, ms(500), 72), 1000);
        assert_eq!(timing.serve(ms(1500), Op::Flush), ms(2300));
    }

    #[test]
    fn a_read_passes_the_cache_and_a_new_speed_applies_to_its_contents() {
        let mut timing = Timing::new(Model::cached());
        timing.serve(START, write(0, 20));
        assert_eq!(timing.serve(ms(50), Op::Read { offset: 0, len: Bytes::mib(2) }), ms(100));
        timing.set_speed(ms(300), Rate::mib_per_s(10));
        assert_eq!(timing.serve(ms(300), Op::Flush), ms(1300));
    }

    #[test]
    fn burst_credit_runs_out_and_refills_up_to_its_size() {
        let mut timing = Timing::new(Model::burst());
        assert_eq!(stream(&mut timing, START, 240), 3000);
        assert_eq!(stream(&mut timing, ms(3000), 20), 1000);
        assert_eq!(stream(&mut timing, ms(7000), 100), 2000);
        assert_eq!(stream(&mut timing, ms(900_000), 260), 4000);
    }
}
