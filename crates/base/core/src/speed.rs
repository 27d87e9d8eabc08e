//! How fast a device retires writes.

use std::time::Duration;

use crate::{Bytes, Rate};

/// Busy time after which a measurement counts for 1/e of its weight.
const MEMORY: Duration = Duration::from_millis(400);

/// A running estimate of a device's speed.
///
/// Bytes and busy time fade separately and are divided last. Averaging speeds instead would let
/// the writes that land in a drive's cache outvote the few slow ones that pay for them. Idle time
/// is never recorded, so a slow writer does not make the device look slow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Speed {
    bytes: f64,
    seconds: f64,
}

impl Speed {
    /// Notes that the device spent `busy` on retiring `bytes`.
    pub fn record(&mut self, bytes: Bytes, busy: Duration) {
        // The new measurement has itself faded for half of its time, on average.
        let half = (-busy.div_duration_f64(MEMORY).min(8.0) / 2.0).exp();
        self.bytes = (self.bytes * half + bytes.0 as f64) * half;
        self.seconds = (self.seconds * half + busy.as_secs_f64()) * half;
    }

    /// The same for a noisy measurement, which counts for only `weight` of its time, from 0 to 1.
    /// A weight of a quarter makes the estimate's memory four times as long.
    pub fn record_weighted(&mut self, bytes: Bytes, busy: Duration, weight: f64) {
        let time = Duration::try_from_secs_f64(busy.as_secs_f64() * weight).unwrap_or(busy);
        self.record(bytes.scale(weight), time);
    }

    /// The estimate, or `None` until something was written.
    pub fn get(&self) -> Option<Rate> {
        (self.bytes > 0.0 && self.seconds > 0.0)
            .then(|| Rate(((self.bytes / self.seconds) as u64).max(1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(speed: &mut Speed, rate: Rate, seconds: u32) {
        let step = Duration::from_millis(10);
        (0..seconds * 100).for_each(|_| speed.record(rate.over(step), step));
    }

    fn mib(speed: &Speed) -> u64 {
        (speed.get().unwrap().0 + (1 << 19)) >> 20
    }

    #[test]
    fn it_is_unknown_until_something_is_written() {
        let mut speed = Speed::default();
        speed.record(Bytes::ZERO, Duration::from_secs(1));
        assert_eq!(speed.get(), None);
    }

    #[test]
    fn it_follows_a_tenfold_change_within_three_seconds() {
        let mut speed = Speed::default();
        for rate in [100, 10, 100] {
            run(&mut speed, Rate::mib_per_s(rate), 3);
            assert_eq!(mib(&speed), rate);
        }
    }

    #[test]
    fn writes_that_land_in_a_cache_do_not_outvote_the_flush() {
        let mut speed = Speed::default();
        for _ in 0..200 {
            (0..9).for_each(|_| speed.record(Bytes::kib(100), Duration::from_micros(100)));
            speed.record(Bytes::kib(124), Duration::from_micros(24_100));
        }
        assert!((39..=41).contains(&mib(&speed)), "{speed:?}");
    }
}
