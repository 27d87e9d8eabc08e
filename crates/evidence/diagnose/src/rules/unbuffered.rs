//! `writes-without-backlog`: tasks wait for heavy writing that the page cache does not hold, because
//! it is direct or synced at once.

use std::time::Duration;

use unstall_core::Rate;
use unstall_timeline::{Tick, Timeline, Wait, Waiter};

use super::throttled::{is_at, threshold};
use crate::phrases::{lasting, on};
use crate::series::{Series, Spell, longest};
use crate::{Cause, Confidence, Finding, Severity};

const LENGTH_MIN: Duration = Duration::from_secs(5);
const WRITING_MIN: Rate = Rate(128 << 10);

pub(super) fn find(series: &Series) -> Vec<Finding> {
    let threshold = threshold(series);
    let mut spells = series.spells(LENGTH_MIN, |m| {
        let least = WRITING_MIN.max(Rate(m.reading.unwrap_or_default().0 / 4));
        let is_heavy = m.writing >= Some(least) && m.busy().is_none_or(|busy| busy.0 >= 0.5);
        // One reading of Dirty does not speak for a long average.
        let is_close = m.step <= Duration::from_secs(60);
        is_heavy
            && is_close
            && m.is_strained()
            && m.has_no_backlog()
            && !m.is_swapping()
            && !is_at(m, threshold(m))
    });
    spells.retain(|spell| !is_paced(series.timeline, spell));
    let Some(spell) = longest(&spells) else { return Vec::new() };
    let peak = spell.peak(|m| m.backlog());
    let device = device_of(spell);
    let writing = spell.mean_rate(|m| m.writing).unwrap_or_default();
    let place = on(series.timeline, device);
    let summary = format!("Tasks waited for direct or synchronous writes{place}{}", lasting(spell));
    let levels = match peak.is_flushing() {
        Some(false) => "next to nothing was under write-back".to_owned(),
        _ => format!("the backlog was at most {}", peak.backlog().unwrap_or_default()),
    };
    let weight = (Severity::Warning, Cause::Other, Confidence::Medium);
    let finding = Finding::stating("writes-without-backlog", weight, summary)
        .about(device)
        .citing(peak.levels.origin, format!("Writes averaged {writing}, yet {levels}."))
        .citing_waits(spell)
        .during(&spells);
    vec![finding.advising(
        "For good",
        "Write less, commit in batches, or use a faster device. Dirty limits play no part in this.",
    )]
}

fn device_of<'a>(spell: &Spell<'a>) -> Option<&'a str> {
    spell.peak(|m| m.pressed.map(|d| d.writing)).pressed.map(|d| &*d.name)
}

/// `unstall run` also keeps a device busy without a backlog. Only a recording can tell: most of its
/// samples that catch a waiter then catch the pacer, waiting for its window.
fn is_paced(timeline: &Timeline, spell: &Spell) -> bool {
    let (span, device) = (spell.span(), device_of(spell));
    let is_pacer = |waiter: &Waiter| {
        waiter.process.name == "unstall"
            && waiter.wait == Wait::Writeback
            && device.is_none_or(|device| waiter.device.as_deref() == Some(device))
    };
    let until = |time| timeline.ticks.partition_point(|tick: &Tick| tick.time <= time);
    let ticks = timeline.ticks.get(until(span.start)..until(span.end)).unwrap_or_default();
    let telling = ticks.iter().filter(|tick| !tick.waiters.is_empty());
    let paced = telling.clone().filter(|tick| tick.waiters.iter().any(is_pacer));
    paced.count() * 2 > telling.count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Row, found, recording, table};

    #[test]
    fn a_paced_copy_is_not_taken_for_direct_writes() {
        let busy = Row::new().tasks(1, 40).flow(0, 12).levels(1, 0).disk("sdb", 12, 88, 1);
        let is_found = |paced, synced, device| {
            let pacer = busy.clone().waiter("unstall", Wait::Writeback, device);
            let database = busy.clone().waiter("postgres", Wait::Sync, "sdb");
            let rows = [(6, busy.clone()), (paced, pacer), (synced, database)];
            found("writes-without-backlog", &recording(&rows)).is_some()
        };
        assert!(!is_found(3, 1, "sdb"));
        assert!(is_found(1, 3, "sdb"));
        assert!(is_found(3, 1, "sdc"));
        assert!(is_found(0, 0, "sdb"));
    }

    #[test]
    fn it_takes_knowing_that_there_is_no_backlog() {
        let is_found = |row| found("writes-without-backlog", &table(&[(9, row)])).is_some();
        let heavy = Row::new().tasks(15, 40).flow(150, 300);
        assert!(is_found(heavy.clone().levels(19, 1)));
        assert!(!is_found(heavy.clone()));
        assert!(!is_found(heavy.clone().levels(4000, 90)));
        assert!(!is_found(heavy.levels(19, 1).tasks(0, 1)));
    }
}
