//! `large-writeback`: so much is under write-back that one reading tells. `large-dirty`: so much is
//! dirty that the next sync may stall.
//!
//! Both speak only of moments at which the speed of writing is unknown.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_text::duration;

use crate::series::{BACKLOG_LONG, Moment, Series};
use crate::{Cause, Confidence, Finding, Severity};

const WRITEBACK_MIN: Bytes = Bytes::mib(256);
const LARGE: Bytes = Bytes::mib(1024);
/// For scale, where nothing shows the real speed.
const ONE_DISK: Rate = Rate::mib_per_s(100);

pub(super) fn find(series: &Series) -> Vec<Finding> {
    let is_long = |m: &Moment| {
        let time = series.speed_max.zip(m.backlog()).map(|(speed, bytes)| speed.time_for(bytes));
        let is_alone =
            m.writing.is_none() || m.levels.interval.is_zero() && m.writing == Some(Rate(0));
        is_alone && !m.is_recorded && time.is_none_or(|time| time >= BACKLOG_LONG)
    };
    let sent = |m: &Moment| m.levels.host.writeback >= Some(WRITEBACK_MIN);
    let mut spells = series.spells(Duration::ZERO, |m| sent(m) && is_long(m));
    // A series that shows it gone at once has shown a fast device.
    spells.retain(|s| s.length >= BACKLOG_LONG || series.tracks.iter().all(|t| is_sparse(t)));
    let is_sent = !spells.is_empty();
    if !is_sent {
        spells =
            series.spells(Duration::ZERO, |m| m.levels.host.dirty >= Some(LARGE) && is_long(m));
    }
    let peaks = spells.iter().map(|spell| spell.peak(|m| m.backlog()));
    let Some(peak) = peaks.max_by_key(|m| m.backlog()) else { return Vec::new() };
    let [dirty, writeback, backlog] =
        [peak.levels.host.dirty, peak.levels.host.writeback, peak.backlog()]
            .map(Option::unwrap_or_default);
    let finding = if is_sent {
        let confidence = if writeback >= LARGE { Confidence::Medium } else { Confidence::Low };
        let summary = format!("{writeback} was under write-back at once");
        Finding::stating(
            "large-writeback",
            (Severity::Critical, Cause::WriteBack, confidence),
            summary,
        )
    } else {
        let summary = format!("{dirty} was dirty, which a sync would have to wait for");
        Finding::stating("large-dirty", (Severity::Warning, Cause::None, Confidence::Low), summary)
    };
    let time = |speed: Rate| duration(speed.time_for(backlog));
    let text = match series.speed_max {
        Some(speed) => format!(
            "A backlog of {backlog} is {} of work at {speed}, the best speed seen.",
            time(speed)
        ),
        None => format!(
            "Nothing shows the device's speed. At {ONE_DISK}, a backlog of {backlog} is {} of work.",
            time(ONE_DISK)
        ),
    };
    vec![
        finding
            .citing(peak.levels.origin, text)
            .during(&spells)
            .advising_cure(series.timeline, None),
    ]
}

fn is_sparse(track: &[Moment]) -> bool {
    track.iter().filter(|moment| moment.is_flushing().is_some()).nth(4).is_none()
}

#[cfg(test)]
mod tests {
    use unstall_timeline::Clock;

    use super::*;
    use crate::testing::{Row, found, table, timeline};

    fn snapshot(dirty: u64, writeback: u64) -> [(usize, Row); 1] {
        [(1, Row::new().levels(dirty, writeback).with(|t| t.interval = Duration::ZERO))]
    }

    #[test]
    fn one_reading_tells_if_gigabytes_are_under_way() {
        let finding = found("large-writeback", &table(&snapshot(10, 3200))).expect("a finding");
        assert_eq!((finding.cause, finding.confidence), (Cause::WriteBack, Confidence::Medium));
        assert_eq!(found("large-writeback", &table(&snapshot(3200, 10))), None);
        assert_eq!(
            found("large-dirty", &table(&snapshot(3200, 10))).map(|f| f.cause),
            Some(Cause::None)
        );
        assert_eq!(found("large-dirty", &table(&snapshot(300, 10))), None);
    }

    #[test]
    fn a_fast_device_in_another_input_clears_it() {
        let with = |speed| {
            let mut both =
                timeline(&[&snapshot(0, 2000), &[(5, Row::new().disk("sda", speed, 99, 2))]]);
            both.inputs[0].clock = Clock::None;
            found("large-writeback", &both)
        };
        assert!(with(80).is_some());
        assert_eq!(with(2000), None);
    }
}
