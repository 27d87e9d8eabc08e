use std::time::Duration;

use unstall_timeline::{Database, HostTick, Origin, Tick, Time, Trigger};

use super::*;
use crate::{Cause, Confidence, Finding, Severity};

const fn ms(n: u64) -> Duration {
    Duration::from_millis(n)
}

fn checkpoint(buffers: u64, write: u64, sync: u64, longest: u64) -> Checkpoint {
    let (total, write, sync) = (ms(write + sync), ms(write), ms(sync));
    let (files, longest) = (Some(8), Some(ms(longest)));
    Checkpoint { buffers, write, sync, total, files, longest, ..Checkpoint::default() }
}

/// Events ten seconds apart, the first at 10,000 s.
fn log(all: impl IntoIterator<Item = What>) -> Timeline {
    let events = all.into_iter().zip(0..).map(|(what, n)| Event {
        time: Some(Time(10_000_000 + n * 10_000)),
        origin: Origin { input: 0, line: n as u64 + 1 },
        what,
    });
    Timeline { events: events.collect(), ..Timeline::default() }
}

fn spike() -> Timeline {
    log([What::Checkpoint(checkpoint(2143, 1213, 13_589, 10_422))])
}

fn advice(finding: &Finding) -> String {
    finding.advice.iter().map(|advice| advice.text.as_str()).collect()
}

#[test]
fn a_long_sync_is_cited_with_its_arithmetic() {
    let found = &sync_spike::rule(&spike())[0];
    assert_eq!((found.severity, found.cause), (Severity::Critical, Cause::WriteBack));
    assert_eq!(found.summary, "A PostgreSQL checkpoint waited 13.6 s in fsync");
    assert!(found.evidence[0].text.contains("the slowest file of 8 took 10.4 s"));
    assert_eq!(found.evidence[0].origin, Some(Origin { input: 0, line: 1 }));
    assert_eq!(found.spans[0], Time(10_000_000 - 13_589)..Time(10_000_000));
}

#[test]
fn the_backlog_at_that_time_confirms_or_acquits() {
    for (time, mib, expected) in [
        (9_987_000, 900, (Cause::WriteBack, Confidence::High)),
        (9_987_000, 1, (Cause::Other, Confidence::Medium)),
        (9_999_000, 1, (Cause::WriteBack, Confidence::Medium)),
        (5_000_000, 900, (Cause::WriteBack, Confidence::Medium)),
    ] {
        let (dirty, writeback) = (Some(Bytes::mib(mib)), Some(Bytes::ZERO));
        let host = HostTick { dirty, writeback, ..HostTick::default() };
        let ticks = vec![Tick { time: Time(time), host, ..Tick::default() }];
        let found = &sync_spike::rule(&Timeline { ticks, ..spike() })[0];
        assert_eq!((found.cause, found.confidence), expected, "{mib} MiB at {time}");
    }
}

#[test]
fn advice_fits_the_version_and_the_service() {
    let given = |database| advice(&sync_spike::rule(&Timeline { database, ..spike() })[0]);
    let old = given(Database { version_max: Some((9, 4)), ..Database::default() });
    assert!(old.contains("unstall tune") && !old.contains("flush_after"));
    let service = Some("Amazon RDS");
    let managed = given(Database { version_min: Some((16, 0)), version_max: None, service });
    assert!(managed.contains("quota") && managed.contains("flush_after"));
    assert!(!managed.contains("unstall") && !managed.contains("completion_target"));
}

#[test]
fn a_long_write_is_harmless_unless_a_sync_stalled() {
    for (sync, longest, is_harmless) in
        [(110, 4, true), (4000, 9, true), (4_628_879, 90_000, false)]
    {
        let timeline = log([What::Checkpoint(checkpoint(33_282, 228_848, sync, longest))]);
        assert_eq!(long_write::rule(&timeline).len(), usize::from(is_harmless));
        assert_eq!(sync_spike::rule(&timeline).len(), usize::from(!is_harmless));
    }
}

#[test]
fn the_wal_allowance_follows_from_the_rate() {
    let (trigger, distance) = (Some(Trigger::Wal), Some(Bytes::mib(512)));
    let forced = What::Checkpoint(Checkpoint { trigger, distance, ..checkpoint(9, 4000, 5, 1) });
    assert!(frequent::rule(&log(vec![forced.clone(); 2])).is_empty());
    let found = &frequent::rule(&log(vec![forced; 6]))[0];
    assert!(advice(found).contains("max_wal_size to 43GB"), "{found:?}");

    let mut old = log([What::CheckpointsTooFrequent(ms(5000))]);
    old.database.version_max = Some((9, 4));
    assert!(!advice(&frequent::rule(&old)[0]).contains("max_wal_size"));
}

#[test]
fn any_backend_fsync_is_reported() {
    let with = |syncs| {
        let (backend_syncs, by_backends) = (Some(syncs), Some(654_685));
        let counters = DatabaseCounters { backend_syncs, by_backends, ..Default::default() };
        backend_fsync::rule(&log([What::DatabaseCounters(counters)]))
    };
    assert!(with(0).is_empty());
    assert!(with(84)[0].evidence[0].text.starts_with("84 backend fsyncs beside 654685"));
}
