//! `read-bound`: tasks wait while the I/O is nearly all reads and no long backlog is being written.

use std::time::Duration;

use unstall_core::Rate;

use crate::phrases::{lasting, on};
use crate::series::{Moment, SATURATED, Series, longest};
use crate::{Cause, Confidence, Finding, Severity};

const LENGTH_MIN: Duration = Duration::from_secs(5);
const READING_MIN: Rate = Rate(256 << 10);
const FACTOR: u64 = 4;

fn is_reading(moment: &Moment) -> bool {
    let Some(Rate(writing)) = moment.writing else { return false };
    moment.reading >= Some(READING_MIN.max(Rate(writing.saturating_mul(FACTOR))))
        && moment.is_strained()
        && !moment.is_swapping()
        && moment.pressed.is_none()
        && (moment.is_flushing() != Some(true) || moment.has_short_backlog())
}

pub(super) fn find(series: &Series) -> Vec<Finding> {
    let spells = series.spells(LENGTH_MIN, is_reading);
    let Some(spell) = longest(&spells) else { return Vec::new() };
    let peak = spell.peak(|m| m.reading);
    let busy = peak.disks.devices.iter().filter(|d| d.busy >= SATURATED);
    let device = busy.max_by_key(|d| d.reading).map(|d| &*d.name);
    let reading = spell.mean_rate(|m| m.reading).unwrap_or_default();
    let writing = spell.mean_rate(|m| m.writing).unwrap_or_default();
    let is_sure = peak.backlog().is_some() && peak.is_waiting.is_some();
    let confidence = if is_sure { Confidence::High } else { Confidence::Medium };
    let summary =
        format!("Tasks waited for reads{}{}", on(series.timeline, device), lasting(spell));
    let shown = if peak.flow.host.reading.is_some() { peak.flow } else { peak.disks };
    let finding =
        Finding::stating("read-bound", (Severity::Warning, Cause::Other, confidence), summary)
            .about(device)
            .citing(shown.origin, format!("Reads averaged {reading}, and writes only {writing}."))
            .citing_waits(spell)
            .during(&spells);
    vec![finding.advising("Look for", "pidstat -d 1")]
}

#[cfg(test)]
mod tests {
    use crate::testing::{Row, found, table};

    #[test]
    fn it_takes_waiting_mostly_reads_and_no_flush() {
        let is_found = |row| found("read-bound", &table(&[(9, row)])).is_some();
        assert!(is_found(Row::new().tasks(8, 12).flow(70, 1)));
        assert!(!is_found(Row::new().tasks(0, 1).flow(70, 1)));
        assert!(!is_found(Row::new().tasks(8, 12).flow(70, 40)));
        assert!(!is_found(Row::new().tasks(8, 12).flow(70, 1).levels(900, 50)));
    }
}
