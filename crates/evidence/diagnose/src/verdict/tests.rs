use unstall_timeline::Wait;

use super::*;
use crate::testing::{Row, recording, table};

fn verdict(timeline: &Timeline) -> Verdict {
    let diagnosis = diagnose(timeline);
    assert_eq!(diagnosis.capture.is_empty(), diagnosis.confidence == Confidence::High);
    diagnosis.verdict
}

#[test]
fn healthy_takes_evidence_that_would_have_shown_a_stall() {
    let quiet = Row::new().tasks(0, 0).flow(0, 1);
    assert_eq!(verdict(&table(&[(30, quiet.clone())])), Verdict::Healthy);
    assert_eq!(verdict(&table(&[(1, quiet.clone())])), Verdict::Inconclusive);
    let coarse = quiet.with(|t| t.interval = Duration::from_secs(600));
    assert_eq!(verdict(&table(&[(30, coarse)])), Verdict::Inconclusive);
    assert_eq!(verdict(&table(&[(30, Row::new().flow(0, 1))])), Verdict::Inconclusive);
    assert_eq!(verdict(&Timeline::default()), Verdict::Inconclusive);
}

#[test]
fn waiting_for_writes_is_inconclusive_until_the_backlog_is_known() {
    let heavy = Row::new().tasks(15, 40).flow(100, 300);
    let diagnosis = diagnose(&table(&[(30, heavy.clone())]));
    assert_eq!(diagnosis.verdict, Verdict::Inconclusive);
    assert!(diagnosis.capture.iter().any(|advice| advice.text.contains("/proc/meminfo")));
    assert!(!diagnosis.capture.iter().any(|advice| advice.text.contains("vmstat")));
    assert_eq!(verdict(&table(&[(30, heavy.clone().levels(19, 1))])), Verdict::OtherCause);
    assert_eq!(verdict(&table(&[(30, heavy.levels(9000, 200))])), Verdict::WriteBack);
}

#[test]
fn little_dirty_data_clears_nothing_while_writeback_is_not_shown() {
    let sar = Row::new().tasks(2, 60).with(|t| t.host.dirty = Some(unstall_core::Bytes::ZERO));
    assert_eq!(
        verdict(&table(&[(30, sar.clone().disk("sda", 5, 100, 30))])),
        Verdict::Inconclusive
    );
    let brief = [(4, sar.clone().disk("sda", 50, 100, 1)), (9, sar.clone().tasks(0, 0))];
    assert_eq!(verdict(&table(&brief)), Verdict::Inconclusive);
    assert_eq!(verdict(&table(&[(30, sar.disk("sda", 50, 100, 1))])), Verdict::OtherCause);
}

#[test]
fn a_writer_that_is_held_to_a_short_backlog_is_healthy() {
    let paced = Row::new().tasks(1, 40).levels(35, 5).disk("sda", 40, 100, 3);
    assert_eq!(verdict(&table(&[(30, paced)])), Verdict::Healthy);
}

#[test]
fn a_backlog_behind_a_dead_device_is_only_a_symptom() {
    let row = Row::new().tasks(4, 50).levels(900, 90).disk("sda", 0, 100, 9).holding(990);
    let diagnosis = diagnose(&recording(&[(30, row.waiter("cp", Wait::Sync, "sda"))]));
    assert_eq!(diagnosis.verdict, Verdict::OtherCause);
    assert_eq!(diagnosis.findings.iter().map(|f| f.id).collect::<Vec<_>>(), [DEAD_DEVICE]);
}

#[test]
fn a_stall_outweighs_slow_reads_at_another_time() {
    let reads = Row::new().tasks(4, 50).flow(90, 0).levels(1, 0);
    let stall = Row::new().tasks(1, 50).flow(0, 40).levels(900, 20);
    assert_eq!(verdict(&table(&[(300, reads), (20, stall)])), Verdict::WriteBack);
}
