//! A run of windows of one size, and what it says about that size.

use std::time::Duration;

use crate::Bytes;

/// Enough windows for a median, and enough time to meet a neighbour who comes and goes.
const WINDOWS_MIN: usize = 6;
const TIME_MIN: Duration = Duration::from_millis(150);
/// Windows after which a trial with a plain outcome, or any epoch at all, ends.
const WINDOWS_PLAIN: usize = 3;
const WINDOWS_MAX: usize = 256;

#[derive(Clone, Debug, Default)]
pub(super) struct Epoch {
    speeds: Vec<f64>,
    bytes: Bytes,
    time: Duration,
}

/// Speeds are in bytes per second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub size: Bytes,
    pub time: Duration,
    /// All bytes over all time.
    pub mean: f64,
    /// The median window's.
    pub typical: f64,
    /// What the best quarter of the windows reached.
    pub good: f64,
}

impl Reading {
    /// Whether a few slow windows cost over 12% of the throughput, or many cost over 30%.
    pub fn is_uneven(self) -> bool {
        self.is_short_of(self.typical) || self.mean < self.good * 0.7
    }

    /// Whether over 12% of `speed` is lost.
    pub fn is_short_of(self, speed: f64) -> bool {
        self.mean < speed * 0.88
    }
}

impl Epoch {
    pub fn push(&mut self, bytes: Bytes, time: Duration) {
        let time = time.max(Duration::from_micros(1));
        let speed = bytes.0 as f64 / time.as_secs_f64();
        self.speeds.insert(self.speeds.partition_point(|&other| other < speed), speed);
        self.bytes += bytes;
        self.time = self.time.saturating_add(time);
    }

    /// The result, once there is enough to go on. Neighbours pay for a hopeless trial and the job
    /// for a slow climb, so one whose windows all miss `bar`, or all far exceed it, ends early.
    pub fn reading(&self, size: Bytes, bar: Option<f64>) -> Option<Reading> {
        let count = self.speeds.len();
        let (slowest, fastest) = (*self.speeds.first()?, *self.speeds.last()?);
        let complete = (count >= WINDOWS_MIN && self.time >= TIME_MIN) || count >= WINDOWS_MAX;
        let plain = bar.is_some_and(|bar| fastest < bar * 1.03 || slowest > bar * 1.25);
        (complete || (plain && count >= WINDOWS_PLAIN)).then(|| Reading {
            size,
            time: self.time,
            mean: self.bytes.0 as f64 / self.time.as_secs_f64(),
            typical: self.speeds[count / 2],
            good: self.speeds[count * 3 / 4],
        })
    }
}
