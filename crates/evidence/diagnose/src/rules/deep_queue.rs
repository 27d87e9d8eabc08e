//! `deep-write-queue`: a saturated device holds a long queue of writes, and nothing shows Writeback.
//!
//! The kernel's flusher fills a queue to the brim, and few programs do. Some do, so this is never sure.

use std::time::Duration;

use unstall_core::Bytes;
use unstall_text::duration;
use unstall_timeline::DeviceTick;

use crate::phrases::{lasting, place};
use crate::series::{SATURATED, Series, longest};
use crate::{Cause, Confidence, Finding, Severity};

const LENGTH_MIN: Duration = Duration::from_secs(5);
const LATENCY_MIN: Duration = Duration::from_millis(250);
/// More than programs commonly keep in flight by themselves.
const QUEUE_MIN: f32 = 40.0;
const QUEUE_FULL: f32 = 100.0;
/// Where Dirty is shown, less than this has not fed the queue.
const DIRTY_MIN: Bytes = Bytes::mib(4);

pub(super) fn is_flooded(device: &DeviceTick) -> bool {
    device.busy >= SATURATED
        && device.queue >= Some(QUEUE_MIN)
        && device.write_latency >= Some(LATENCY_MIN)
}

pub(super) fn find(series: &Series) -> Vec<Finding> {
    let spells = series.spells(LENGTH_MIN, |m| {
        m.pressed.is_some_and(is_flooded)
            && m.is_flushing().is_none()
            && m.backlog().is_none_or(|dirty| dirty >= DIRTY_MIN)
            && !m.is_swapping()
    });
    let Some(spell) = longest(&spells) else { return Vec::new() };
    let peak = spell.peak(|m| m.pressed.map(|d| d.write_latency));
    let Some(device) = peak.pressed else { return Vec::new() };
    let is_full = spell.mean(|m| m.pressed?.queue.map(f64::from)) >= Some(QUEUE_FULL.into());
    let confidence = if is_full { Confidence::Medium } else { Confidence::Low };
    let latency = duration(device.write_latency.unwrap_or_default());
    let name = place(series.timeline, &device.name);
    let summary =
        format!("Writes flooded the queue of {name}{}, and took up to {latency}", lasting(spell));
    let (queue, writing) = (device.queue.unwrap_or(0.0), device.writing.unwrap_or_default());
    let finding = Finding::stating(
        "deep-write-queue",
        (Severity::Critical, Cause::WriteBack, confidence),
        summary,
    )
    .about(Some(&device.name))
    .citing(peak.disks.origin, format!("It held {queue:.0} requests while it wrote {writing}."))
    .citing(
        None,
        "A flush looks like this, but so can direct writes: Writeback would tell.".to_owned(),
    )
    .citing_waits(spell)
    .during(&spells);
    vec![finding.advising_cure(series.timeline, None)]
}

#[cfg(test)]
mod tests {
    use crate::testing::{Row, found, table};

    #[test]
    fn it_takes_a_deep_and_slow_queue_that_nothing_else_explains() {
        let is_found = |row| found("deep-write-queue", &table(&[(9, row)])).is_some();
        assert!(is_found(Row::new().disk("sda", 60, 100, 140)));
        assert!(!is_found(Row::new().disk("sda", 20, 100, 32)), "a program's own queue");
        assert!(!is_found(Row::new().disk("sda", 2000, 100, 140)), "deep, but quick");
        assert!(!is_found(Row::new().disk("sda", 60, 100, 140).levels(2, 0)), "no backlog");
    }
}
