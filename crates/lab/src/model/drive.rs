//! A disk's queue and counters: requests go in, and come out when they are due.
//!
//! A waiting request starts at the moment its channel fell free, not at the moment the caller
//! noticed. A caller that wakes late therefore delays one reply, and never the ones behind it.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unstall_core::{Bytes, Rate};

use super::Model;
use super::timing::{Op, Timing};
use crate::wire::AsBytes;

/// The most by which a late reply is made up to the request that follows it. Sleeps overshoot by
/// far less; anything longer is a stall of the machine, which a real disk's user would feel too.
const MAKE_UP_MAX: Duration = Duration::from_micros(500);

/// What a disk has done since it started, or since its counters were last reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// Data in writes that succeeded.
    #[serde(with = "AsBytes", rename = "written_bytes")]
    pub written: Bytes,
    /// Data read.
    #[serde(with = "AsBytes", rename = "read_bytes")]
    pub read: Bytes,
    /// Data written that no flush has covered yet. A reset leaves it as it is.
    #[serde(with = "AsBytes", rename = "unflushed_bytes")]
    pub unflushed: Bytes,
    /// The most data that was in the device at once, waiting or being served.
    #[serde(with = "AsBytes", rename = "window_bytes_max")]
    pub window_max: Bytes,
    /// Write requests that succeeded. One request carries at most 512 KiB.
    pub writes: u64,
    /// Write requests that were refused.
    pub failed_writes: u64,
    /// Flushes completed.
    pub flushes: u64,
    /// The most requests that were being served at once.
    pub parallel_max: usize,
}

/// A request whose time has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Done {
    pub id: u64,
    pub op: Op,
    pub failed: bool,
}

#[derive(Debug)]
struct Serving {
    request: Done,
    due: Duration,
    /// For a flush, the data that it makes durable: what had been written when it started.
    covers: Bytes,
}

/// A modelled disk without its data.
#[derive(Debug)]
pub(crate) struct Drive {
    /// `None` serves everything at once.
    timing: Option<Timing>,
    failing: bool,
    /// Requests with their times of arrival. The kernel's queue depth bounds them.
    waiting: VecDeque<(Done, Duration)>,
    serving: Vec<Serving>,
    window: Bytes,
    /// How late the last reply was.
    owed: Duration,
    counters: Counters,
}

impl Drive {
    /// A drive without a model, which takes no time.
    pub(crate) fn unlimited() -> Self {
        Self {
            timing: None,
            failing: false,
            waiting: VecDeque::new(),
            serving: Vec::new(),
            window: Bytes::ZERO,
            owed: Duration::ZERO,
            counters: Counters::default(),
        }
    }

    /// Starts afresh with another model, or none. What is being served falls due now.
    pub(crate) fn set_model(&mut self, now: Duration, model: Option<Model>) {
        self.timing = model.map(Timing::new);
        for serving in &mut self.serving {
            serving.due = serving.due.min(now);
        }
    }

    /// Changes the speed of every request that has not started yet.
    pub(crate) fn set_speed(&mut self, now: Duration, speed: Rate) {
        if let Some(timing) = &mut self.timing {
            timing.set_speed(now, speed);
        }
    }

    /// Makes the writes that arrive from now on fail, or succeed again.
    pub(crate) fn fail_writes(&mut self, failing: bool) {
        self.failing = failing;
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.failing
    }

    pub(crate) fn counters(&self) -> Counters {
        self.counters
    }

    pub(crate) fn reset_counters(&mut self) {
        self.counters = Counters { unflushed: self.counters.unflushed, ..Counters::default() };
    }

    /// Accepts a request that arrived at `now`.
    pub(crate) fn submit(&mut self, now: Duration, id: u64, op: Op) {
        // Whoever waits for each reply before asking again arrives as late as that reply was.
        let arrival = now.saturating_sub(self.owed);
        let failed = self.failing && matches!(op, Op::Write { .. });
        self.waiting.push_back((Done { id, op, failed }, arrival));
        self.window += op.len();
        self.counters.window_max = self.counters.window_max.max(self.window);
        self.start_waiting(Duration::ZERO);
    }

    /// When [`Self::finish`] next has something to return.
    pub(crate) fn next_due(&self) -> Option<Duration> {
        self.serving.iter().map(|serving| serving.due).min()
    }

    /// Takes out the earliest request that is due at `now`.
    pub(crate) fn finish(&mut self, now: Duration) -> Option<Done> {
        let due = self.next_due().filter(|due| *due <= now)?;
        let index = self.serving.iter().position(|serving| serving.due == due)?;
        let Serving { request, covers, .. } = self.serving.remove(index);
        self.owed = (now - due).min(MAKE_UP_MAX);
        self.window -= request.op.len();
        self.count(request, covers);
        self.start_waiting(due);
        Some(request)
    }

    fn start_waiting(&mut self, free_at: Duration) {
        let channels = self.timing.as_ref().map_or(1, Timing::channels);
        while self.serving.len() < channels
            && let Some((request, arrival)) = self.waiting.pop_front()
        {
            let start = arrival.max(free_at);
            let due = self.timing.as_mut().map_or(start, |timing| timing.serve(start, request.op));
            self.serving.push(Serving { request, due, covers: self.counters.unflushed });
            self.counters.parallel_max = self.counters.parallel_max.max(self.serving.len());
        }
    }

    fn count(&mut self, request: Done, covers: Bytes) {
        let counters = &mut self.counters;
        match request.op {
            Op::Write { .. } if request.failed => counters.failed_writes += 1,
            Op::Write { len, .. } => {
                counters.writes += 1;
                counters.written += len;
                counters.unflushed += len;
            }
            Op::Read { len, .. } => counters.read += len,
            Op::Flush => {
                counters.flushes += 1;
                counters.unflushed -= covers;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::ZERO;
    const MIB: Op = Op::Write { offset: 0, len: Bytes::mib(1) };
    const PAGE: Op = Op::Write { offset: 0, len: Bytes::kib(4) };

    fn ms(n: u64) -> Duration {
        Duration::from_millis(n)
    }

    fn drive(model: Model) -> Drive {
        let mut drive = Drive::unlimited();
        drive.set_model(START, Some(model));
        drive
    }

    /// Runs the drive until it is idle, always waking `late`; lists who finished, and when.
    fn drain(drive: &mut Drive, late: Duration) -> Vec<(u64, Duration)> {
        std::iter::from_fn(|| {
            let now = drive.next_due()? + late;
            Some((drive.finish(now)?.id, now))
        })
        .collect()
    }

    #[test]
    fn one_channel_serves_in_order_and_never_early() {
        let mut drive = drive(Model::flat());
        for (id, op) in [(1, MIB), (2, MIB), (3, Op::Flush)] {
            drive.submit(START, id, op);
        }
        assert_eq!(drive.finish(ms(24)), None);
        assert_eq!(drain(&mut drive, START), [(1, ms(25)), (2, ms(50)), (3, ms(50))]);
        let counters = drive.counters();
        assert_eq!((counters.window_max, counters.parallel_max), (Bytes::mib(2), 1));
        assert_eq!((counters.written, counters.unflushed), (Bytes::mib(2), Bytes::ZERO));
    }

    #[test]
    fn waking_late_does_not_add_up_over_a_queue() {
        let mut drive = drive(Model::flat());
        (0..40).for_each(|id| drive.submit(START, id, MIB));
        assert_eq!(drain(&mut drive, ms(3)).last(), Some(&(39, ms(1003))));
    }

    #[test]
    fn waking_late_does_not_add_up_over_small_requests_sent_one_by_one() {
        let mut drive = drive(Model::flat());
        let end = (0..10_240).fold(START, |now, id| {
            drive.submit(now, id, PAGE);
            drain(&mut drive, Duration::from_micros(60))[0].1
        });
        assert_eq!(end.as_millis(), 1000);
    }

    #[test]
    fn channels_serve_in_parallel_and_the_rest_wait() {
        let mut drive = drive(Model::cloud());
        (0..17).for_each(|id| drive.submit(START, id, PAGE));
        let finishes = drain(&mut drive, START);
        assert_eq!([finishes[15].1.as_millis(), finishes[16].1.as_millis()], [2, 4]);
        assert_eq!(drive.counters().parallel_max, 16);
    }

    #[test]
    fn a_flush_does_not_cover_a_write_that_is_still_under_way() {
        let mut drive = drive(Model::cloud());
        drive.submit(START, 1, MIB);
        drive.submit(START, 2, Op::Flush);
        assert_eq!(drain(&mut drive, START), [(2, START), (1, ms(10))]);
        drive.reset_counters();
        assert_eq!(drive.counters(), Counters { unflushed: Bytes::mib(1), ..Counters::default() });
    }

    #[test]
    fn changes_reach_the_requests_that_wait() {
        let mut drive = drive(Model::flat());
        (0..4).for_each(|id| drive.submit(START, id, MIB));
        drive.set_speed(ms(1), Rate::mib_per_s(1));
        assert!(drive.finish(ms(25)).is_some());
        assert_eq!(drive.next_due(), Some(ms(1025)));
        drive.set_model(ms(30), None);
        assert_eq!(drain(&mut drive, START), [1, 2, 3].map(|id| (id, ms(30))));
    }

    #[test]
    fn only_writes_fail_and_they_count_as_nothing_written() {
        let mut drive = Drive::unlimited();
        drive.fail_writes(true);
        drive.submit(START, 1, MIB);
        drive.submit(START, 2, Op::Read { offset: 0, len: Bytes(512) });
        assert_eq!([(); 2].map(|()| drive.finish(START).unwrap().failed), [true, false]);
        let Counters { written, read, failed_writes, .. } = drive.counters();
        assert_eq!((written, read, failed_writes), (Bytes::ZERO, Bytes(512), 1));
    }
}
