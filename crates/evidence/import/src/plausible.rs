//! Takes out values that no machine could show, such as those of a counter that wrapped. Pure.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_timeline::{Fraction, Tick};

const RATE_MAX: Rate = Rate::mib_per_s(512 << 10);
const MEMORY_MAX: Bytes = Bytes::mib(256 << 20);
const LATENCY_MAX: Duration = Duration::from_secs(24 * 3600);
const REQUESTS_MAX: f32 = 1e9;
const QUEUE_MAX: u32 = 4 << 20;
/// A share is measured against another clock than its own, and may come out this far over one.
const SLACK: f32 = 0.2;

/// Makes every impossible value of `tick` unknown, and returns what the last of them was.
pub fn sift(tick: &mut Tick) -> Option<&'static str> {
    let mut sieve = Sieve(None);
    let host = &mut tick.host;
    let levels = [&mut host.dirty, &mut host.writeback, &mut host.limit, &mut host.available];
    sieve.keep(levels, "amount of memory", |bytes| bytes <= MEMORY_MAX);
    sieve.keep([&mut host.blocked], "number of tasks", |tasks| tasks <= QUEUE_MAX);
    sieve.rates([&mut host.dirtying, &mut host.cleaning, &mut host.reading, &mut host.writing]);
    sieve.rates([&mut host.swapping_in, &mut host.swapping_out]);
    sieve.shares([&mut host.user, &mut host.system, &mut host.iowait, &mut host.steal]);
    sieve.shares([&mut host.io_pressure_some, &mut host.io_pressure_full]);
    sieve.shares([&mut host.memory_pressure_some]);
    for device in &mut tick.devices {
        sieve.rates([&mut device.reading, &mut device.writing, &mut device.speed]);
        sieve.shares([&mut device.busy]);
        let counts = [&mut device.reads_per_s, &mut device.writes_per_s, &mut device.flushes_per_s];
        sieve.keep(counts, "number of requests", |count| (0.0..=REQUESTS_MAX).contains(&count));
        let times =
            [&mut device.read_latency, &mut device.write_latency, &mut device.flush_latency];
        sieve.keep(times, "latency", |time| time <= LATENCY_MAX);
        sieve.keep([&mut device.queue], "queue", |mean| (0.0..=QUEUE_MAX as f32).contains(&mean));
        sieve.keep([&mut device.in_flight], "queue", |length| length <= QUEUE_MAX);
    }
    sieve.0
}

struct Sieve(Option<&'static str>);

impl Sieve {
    fn keep<T: Copy, const N: usize>(
        &mut self,
        values: [&mut Option<T>; N],
        what: &'static str,
        is_possible: impl Fn(T) -> bool,
    ) {
        for value in values {
            if value.take_if(|value| !is_possible(*value)).is_some() {
                self.0 = Some(what);
            }
        }
    }

    fn rates<const N: usize>(&mut self, values: [&mut Option<Rate>; N]) {
        self.keep(values, "rate", |rate| rate <= RATE_MAX);
    }

    fn shares<const N: usize>(&mut self, values: [&mut Option<Fraction>; N]) {
        for value in values {
            self.keep([&mut *value], "percentage", |share| (0.0..=1.0 + SLACK).contains(&share.0));
            *value = value.map(|share| Fraction(share.0.min(1.0)));
        }
    }
}
