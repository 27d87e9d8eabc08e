//! What [`Waits`](crate::Waits) leaves out: the p90, and what the p99 is made of.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use unstall_host::block::Counters;

use crate::Neighbour;

/// Figures, with more about each neighbour's waits.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Detailed<T> {
    /// An `Outcome`, or the `NeighbourWaits` of the idle disk.
    pub figures: T,
    /// The detail of each neighbour that took part.
    pub details: Details,
}

/// The detail of each neighbour that took part.
#[doc(hidden)]
pub type Details = BTreeMap<Neighbour, Detail>;

/// More about one neighbour's waits.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Detail {
    /// The 90th percentile, by nearest rank.
    pub p90: Duration,
    /// How many separate times the neighbour waited for half its p99 or more.
    pub long_waits: usize,
    /// How many of those the disk spent mostly in a pause. Zero if it has no counters.
    pub long_waits_in_pauses: usize,
}

/// The times at which a disk had requests in flight and finished none.
#[derive(Default)]
pub(crate) struct Pauses {
    last: Option<(Instant, Counters)>,
    spans: Vec<Range<Instant>>,
}

impl Pauses {
    /// Takes the next reading. No pause is counted across one that failed.
    pub(crate) fn observe(&mut self, at: Instant, counters: Option<Counters>) {
        let last = std::mem::replace(&mut self.last, counters.map(|counters| (at, counters)));
        let (Some((since, old)), Some(new)) = (last, counters) else { return };
        let finished_any = (old.reads, old.writes) != (new.reads, new.writes);
        if finished_any || old.in_flight == 0 || new.in_flight == 0 {
            return;
        }
        match self.spans.last_mut() {
            Some(span) if span.end == since => span.end = at,
            _ => self.spans.push(since..at),
        }
    }

    /// Whether one pause takes up half of `wait` or more. Many short ones are only a slow disk.
    pub(crate) fn explain(&self, wait: &Range<Instant>) -> bool {
        self.spans.iter().any(|span| {
            let shared =
                span.end.min(wait.end).saturating_duration_since(span.start.max(wait.start));
            shared >= wait.end.saturating_duration_since(wait.start) / 2
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a wait of 200 ms is explained, given the writes done and in flight every 20 ms.
    fn explained(reading: impl Fn(u64) -> Option<(u64, u64)>) -> bool {
        let (start, mut pauses) = (Instant::now(), Pauses::default());
        let at = |step: u64| start + Duration::from_millis(20 * step);
        for step in 0..=10 {
            let counters = reading(step).map(|(writes, in_flight)| Counters {
                writes,
                in_flight,
                ..Counters::default()
            });
            pauses.observe(at(step), counters);
        }
        pauses.explain(&(at(0)..at(10)))
    }

    #[test]
    fn a_pause_is_a_long_time_with_requests_in_flight_and_none_finished() {
        assert!(explained(|step| Some((step.min(2), 4))));
        assert!(!explained(|step| Some((step / 4, 4))), "slow, but working");
        assert!(!explained(|_| Some((7, 0))), "idle");
        assert!(!explained(|_| None), "no counters");
    }
}
