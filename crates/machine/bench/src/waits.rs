//! When a neighbour's operations are due, and how long they waited.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Neighbour;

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

    pub(crate) fn waits(mut self) -> Option<Waits> {
        self.waits.sort_unstable();
        let count = self.waits.len();
        let max = *self.waits.last()?;
        let percentile = |percent: usize| self.waits[(count * percent).div_ceil(100) - 1];
        Some(Waits { count, p50: percentile(50), p99: percentile(99), max })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(n: u64) -> Duration {
        Duration::from_millis(n)
    }

    fn simulate(length: Duration, cost: impl Fn(Duration) -> Duration) -> Waits {
        let mut schedule = Schedule::default();
        let mut now = Duration::ZERO;
        while schedule.next_due() < length {
            let began = now.max(schedule.next_due());
            now = began + cost(began);
            schedule.serve(began, now);
        }
        schedule.waits().unwrap()
    }

    #[test]
    fn a_stall_is_charged_to_every_operation_that_fell_due_in_it() {
        let waits = simulate(ms(10_000), |at| if at == ms(1000) { ms(2000) } else { ms(5) });
        assert_eq!(waits, Waits { count: 200, p50: ms(5), p99: ms(1905), max: ms(2000) });
    }

    #[test]
    fn a_disk_slower_than_the_period_does_not_pile_up_waits() {
        let waits = simulate(ms(60_000), |_| ms(80));
        assert!(waits.count >= 1200 && waits.max < ms(160), "{waits:?}");
    }

    #[test]
    fn no_operations_give_no_figures() {
        assert_eq!(Schedule::default().waits(), None);
    }
}
