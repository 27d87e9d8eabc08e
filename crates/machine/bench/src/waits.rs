//! When a neighbour's operations are due, and how long they waited.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::{Detail, Neighbour};

/// Each neighbour has one operation due this often.
pub(crate) const PERIOD: Duration = Duration::from_millis(50);

/// The waits of each neighbour that took part.
pub type NeighbourWaits = BTreeMap<Neighbour, Waits>;

/// How long one neighbour's operations took, counted from when each was due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waits {
    /// How many were due.
    pub count: usize,
    /// The median.
    pub p50: Duration,
    /// The 99th percentile, by nearest rank.
    pub p99: Duration,
    /// The longest.
    pub max: Duration,
}

/// The record of one neighbour. Times count from its start.
///
/// A stalled neighbour issues fewer operations, so timing only those issued would hide the stall.
/// Working the missed ones off singly would overstate it: on a disk that needs more than `PERIOD`
/// for each, waits would grow without end. So, as in a group commit, one operation serves all that
/// were due when it began, and each of them is charged from its own due time.
#[derive(Default)]
pub(crate) struct Schedule {
    next_due: Duration,
    /// In the order in which they were due.
    waits: Vec<Duration>,
}

impl Schedule {
    pub(crate) fn next_due(&self) -> Duration {
        self.next_due
    }

    /// Records an operation that served all due by `due_by`, and ended at `ended`.
    pub(crate) fn serve(&mut self, due_by: Duration, ended: Duration) {
        while self.next_due <= due_by {
            self.waits.push(ended.saturating_sub(self.next_due));
            self.next_due += PERIOD;
        }
    }

    /// The figures. `is_pause` says whether the disk spent most of a span of time in a pause.
    pub(crate) fn figures(
        &self,
        is_pause: impl Fn(&Range<Duration>) -> bool,
    ) -> Option<(Waits, Detail)> {
        let mut sorted = self.waits.clone();
        sorted.sort_unstable();
        let count = sorted.len();
        let max = *sorted.last()?;
        let percentile = |percent: usize| sorted[(count * percent).div_ceil(100) - 1];
        let waits = Waits { count, p50: percentile(50), p99: percentile(99), max };
        let long = self.spans_of_waits(waits.p99 / 2);
        let detail = Detail {
            p90: percentile(90),
            long_waits: long.len(),
            long_waits_in_pauses: long.iter().filter(|span| is_pause(span)).count(),
        };
        Some((waits, detail))
    }

    /// When operations waited for `wait_min` or more. Waits that overlap make one span.
    fn spans_of_waits(&self, wait_min: Duration) -> Vec<Range<Duration>> {
        let mut spans: Vec<Range<Duration>> = Vec::new();
        let mut due = Duration::ZERO;
        for &wait in &self.waits {
            if wait >= wait_min {
                match spans.last_mut() {
                    Some(span) if due < span.end => span.end = due + wait,
                    _ => spans.push(due..due + wait),
                }
            }
            due += PERIOD;
        }
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(n: u64) -> Duration {
        Duration::from_millis(n)
    }

    fn simulate(length: Duration, cost: impl Fn(Duration) -> Duration) -> Schedule {
        let mut schedule = Schedule::default();
        let mut now = Duration::ZERO;
        while schedule.next_due() < length {
            let began = now.max(schedule.next_due());
            now = began + cost(began);
            schedule.serve(began, now);
        }
        schedule
    }

    fn waits(length: Duration, cost: impl Fn(Duration) -> Duration) -> Waits {
        simulate(length, cost).figures(|_| false).unwrap().0
    }

    #[test]
    fn rare_pauses_set_the_p99_but_not_the_p90_and_count_once_each() {
        let pauses = [ms(1000), ms(4000), ms(7000)];
        let schedule =
            simulate(ms(10_000), |at| if pauses.contains(&at) { ms(220) } else { ms(5) });
        let (waits, detail) = schedule.figures(|span| span.start > ms(2000)).unwrap();
        assert_eq!(waits.p99, ms(220));
        assert_eq!(detail, Detail { p90: ms(5), long_waits: 3, long_waits_in_pauses: 2 });
    }

    #[test]
    fn a_stall_is_charged_to_every_operation_that_fell_due_in_it() {
        let waits = waits(ms(10_000), |at| if at == ms(1000) { ms(2000) } else { ms(5) });
        assert_eq!(waits, Waits { count: 200, p50: ms(5), p99: ms(1905), max: ms(2000) });
    }

    #[test]
    fn a_disk_slower_than_the_period_does_not_pile_up_waits() {
        let waits = waits(ms(60_000), |_| ms(80));
        assert!(waits.count >= 1200 && waits.max < ms(160), "{waits:?}");
    }

    #[test]
    fn no_operations_give_no_figures() {
        assert_eq!(Schedule::default().figures(|_| false), None);
    }
}
