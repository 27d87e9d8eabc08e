//! How much a server writes, from the finest evidence that there is.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_text::duration;
use unstall_timeline::{DatabaseTick, Origin, Timeline};

use super::{BUFFER, checkpoints, latest};
use crate::Evidence;

/// A shorter look says little of a whole checkpoint.
const WATCHED_MIN: Duration = Duration::from_secs(20);

/// The rate of WAL, and the start of a sentence that says where it comes from.
pub(super) fn wal_rate(timeline: &Timeline, cycle: Duration) -> Option<(Rate, Evidence)> {
    let (bytes, time, origin) =
        logged_wal(timeline).or_else(|| watched_wal(timeline, cycle)).or_else(|| {
            latest(timeline, |c| c.wal.zip(c.age.filter(|age| *age >= cycle)))
                .map(|(at, it)| (it.0, it.1, at.origin))
        })?;
    let rate = bytes.per(time)?;
    let text = format!("{bytes} of WAL in {} is {rate}", duration(time));
    Some((rate, Evidence { text, origin: Some(origin) }))
}

/// Between the starts of two checkpoints: the cycle that a tenth of them are busier than.
fn logged_wal(timeline: &Timeline) -> Option<(Bytes, Duration, Origin)> {
    let pairs = checkpoints(timeline).zip(checkpoints(timeline).skip(1));
    let mut cycles: Vec<_> = pairs
        .filter(|((before, _), (event, _))| before.origin.input == event.origin.input)
        .filter_map(|((before, previous), (event, one))| {
            let gap = (event.time? - one.total).since(before.time? - previous.total);
            Some((one.distance?.per(gap)?, one.distance?, gap, event.origin))
        })
        .collect();
    cycles.sort_unstable();
    cycles.get(cycles.len() * 9 / 10).map(|&(_, distance, gap, origin)| (distance, gap, origin))
}

/// The busiest of the recording's stretches of one `cycle`, or all of a shorter recording.
fn watched_wal(timeline: &Timeline, cycle: Duration) -> Option<(Bytes, Duration, Origin)> {
    let (mut stretches, mut open) = (Vec::new(), None);
    for tick in &timeline.ticks {
        let Some(rate) = tick.database.as_ref().and_then(|it| it.wal) else { continue };
        let (bytes, time, _) = open.get_or_insert((Bytes::ZERO, Duration::ZERO, tick.origin));
        *bytes += rate.over(tick.interval);
        *time = time.saturating_add(tick.interval);
        if *time >= cycle {
            stretches.extend(open.take());
        }
    }
    let busiest = stretches.into_iter().max_by_key(|(bytes, time, _)| bytes.per(*time));
    busiest.or(open.filter(|(_, time, _)| *time >= WATCHED_MIN))
}

/// Who wrote the data pages.
#[derive(Clone, Copy)]
pub(super) struct Writes {
    pub checkpoints: Bytes,
    pub background: Bytes,
    /// Without VACUUM's, where those are counted.
    pub backends: Bytes,
    pub origin: Origin,
}

impl Writes {
    pub fn of(timeline: &Timeline) -> Option<Self> {
        Self::watched(timeline).or_else(|| Self::counted(timeline))
    }

    pub fn total(self) -> Bytes {
        self.checkpoints + self.background + self.backends
    }

    fn watched(timeline: &Timeline) -> Option<Self> {
        let readings = timeline.ticks.iter().filter_map(|tick| {
            Some((tick, tick.database.as_deref().filter(|it| it.by_backends.is_some())?))
        });
        let sum = |part: fn(&DatabaseTick) -> Option<Rate>| -> Bytes {
            readings.clone().filter_map(|(tick, it)| Some(part(it)?.over(tick.interval))).sum()
        };
        Some(Self {
            origin: readings.clone().next()?.0.origin,
            checkpoints: sum(|it| it.by_checkpoints),
            background: sum(|it| it.by_background_writer),
            backends: sum(|it| it.by_backends) - sum(|it| it.by_vacuum),
        })
    }

    fn counted(timeline: &Timeline) -> Option<Self> {
        let (event, counts) = latest(timeline, |c| {
            let backends = c.by_backends?.saturating_sub(c.by_vacuum.unwrap_or(0));
            Some([c.by_checkpoints?, c.by_background_writer?, backends])
        })?;
        let [checkpoints, background, backends] = counts.map(|n| Bytes(n.saturating_mul(BUFFER.0)));
        Some(Self { checkpoints, background, backends, origin: event.origin })
    }
}
