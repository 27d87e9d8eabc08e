//! A database's rates, from one of its readings and the one before.

use std::time::Duration;

use unstall_core::Bytes;

use super::LIFETIME;
use crate::{DatabaseCounters, DatabaseSample, DatabaseTick};

/// After a longer silence, a mean would say little of the tick that it lands in.
const SILENCE_MAX: Duration = Duration::from_secs(120);

/// Keeps the latest reading, since a stalled database does not answer for every sample.
#[derive(Debug, Default)]
pub struct DatabaseDeriver(Option<DatabaseSample>);

impl DatabaseDeriver {
    /// `interval` is that of the sample which holds `now`.
    pub fn push(&mut self, now: &DatabaseSample, interval: Duration) -> DatabaseTick {
        let levels = DatabaseTick { phase: now.phase, vacuums: now.vacuums, ..<_>::default() };
        let Some(then) = self.0.replace(now.clone()) else { return levels };
        let time = now.uptime.saturating_sub(then.uptime);
        if now.unbroken_since != then.unbroken_since || time > interval.saturating_add(SILENCE_MAX)
        {
            return levels;
        }
        let (new, old) = (&now.counters, &then.counters);
        let rate = |count: fn(&DatabaseCounters) -> Option<u64>| {
            let buffers = count(new)?.checked_sub(count(old)?)?;
            Bytes(buffers.checked_mul(now.buffer?.0)?).per(time)
        };
        let wal = || Bytes(now.wal_position?.0.checked_sub(then.wal_position?.0)?).per(time);
        // Both times grow only as a checkpoint ends, whereas the counts include skipped ones.
        let has_ended = new.sync_time > old.sync_time || new.write_time > old.write_time;
        let synced = || new.sync_time?.checked_sub(old.sync_time?).filter(|_| has_ended);
        DatabaseTick {
            wal: wal(),
            by_checkpoints: rate(|all| all.by_checkpoints),
            by_background_writer: rate(|all| all.by_background_writer),
            by_backends: rate(|all| all.by_backends),
            by_vacuum: rate(|all| all.by_vacuum),
            synced_for: synced().filter(|time| *time <= LIFETIME),
            ..levels
        }
    }
}

#[cfg(test)]
mod tests {
    use unstall_core::Rate;

    use super::*;
    use crate::Time;

    #[test]
    fn rates_span_a_silence_but_not_a_reset() {
        let mut deriver = DatabaseDeriver::default();
        let mut push = |second, since, buffers, sync_s| {
            let (by_checkpoints, sync_time) = (Some(buffers), Some(Duration::from_secs(sync_s)));
            let sample = DatabaseSample {
                counters: DatabaseCounters { by_checkpoints, sync_time, ..<_>::default() },
                uptime: Duration::from_secs(second),
                unbroken_since: Some(Time(since)),
                buffer: Some(Bytes::kib(8)),
                ..DatabaseSample::default()
            };
            let tick = deriver.push(&sample, Duration::from_secs(1));
            (tick.by_checkpoints, tick.synced_for.map(|time| time.as_secs()))
        };
        assert_eq!(push(1, 0, 100, 5), (None, None));
        assert_eq!(push(2, 0, 228, 5), (Some(Rate::mib_per_s(1)), None));
        assert_eq!(push(6, 0, 1252, 8), (Some(Rate::mib_per_s(2)), Some(3)));
        assert_eq!(push(7, 1, 9000, 9), (None, None));
        assert_eq!(push(8, 1, 0, 0), (None, None));
        assert_eq!(push(900, 1, 50, 70), (None, None));
        assert_eq!(push(901, 1, 178, u64::MAX), (Some(Rate::mib_per_s(1)), None));
    }
}
