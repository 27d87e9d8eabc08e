//! How large the backlog still is once a disk has run out of burst credit.

use std::time::Duration;

use unstall_bench::Sample;
use unstall_core::Bytes;

use crate::Model;

/// How long a remedy has to adapt to the new speed.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// Credit counts as spent below this part of the whole: counters lag by the request being served.
const SPENT: f64 = 0.02;

/// A sample of the backlog, with the data that the disk had moved by then.
pub(super) struct Reading {
    pub sample: Sample,
    pub moved: Bytes,
}

/// The largest backlog from `GRACE` after the speed fell, as time at the new speed.
///
/// `None` if the credit never ran out, or the run ended within the grace.
pub(super) fn late_backlog(model: &Model, readings: &[Reading]) -> Option<Duration> {
    let from = speed_change(model, readings)? + GRACE;
    let late = readings.iter().filter(|reading| reading.sample.at >= from);
    late.map(|reading| model.speed.time_for(reading.sample.backlog)).max()
}

/// Replays the bucket of credit against what the disk really moved, to find when it ran dry.
fn speed_change(model: &Model, readings: &[Reading]) -> Option<Duration> {
    let full = model.burst?.credit;
    let (mut credit, mut at, mut moved) = (full, Duration::ZERO, Bytes::ZERO);
    for reading in readings {
        let earned = model.speed.over(reading.sample.at.saturating_sub(at));
        credit = (credit + earned - (reading.moved - moved)).min(full);
        (at, moved) = (reading.sample.at, reading.moved);
        if credit <= full.scale(SPENT) {
            return Some(at);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One reading a second, from the MiB moved in each; the backlog starts at 400 MiB and falls by 20.
    fn readings(moves: impl IntoIterator<Item = u64>) -> Vec<Reading> {
        let mut moved = Bytes::ZERO;
        let reading = |(second, mib)| {
            moved += Bytes::mib(mib);
            let backlog = Bytes::mib(400 - 20 * second);
            Reading { sample: Sample { at: Duration::from_secs(second), backlog }, moved }
        };
        (1..).zip(moves).map(reading).collect()
    }

    #[test]
    fn the_grace_starts_when_the_credit_runs_out_however_late_writing_began() {
        let run = readings([0, 0, 80, 80, 80, 20, 20, 20, 20, 20, 20, 20]);
        assert_eq!(speed_change(&Model::burst(), &run), Some(Duration::from_secs(5)));
        assert_eq!(late_backlog(&Model::burst(), &run), Some(Duration::from_secs(10)));
    }

    #[test]
    fn there_is_no_figure_without_a_change_or_a_run_that_outlasts_the_grace() {
        assert_eq!(late_backlog(&Model::burst(), &readings([20; 15])), None);
        assert_eq!(late_backlog(&Model::burst(), &readings([80, 80, 80, 20])), None);
    }
}
