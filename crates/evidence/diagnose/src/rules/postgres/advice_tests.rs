use std::time::Duration;

use unstall_core::Rate;
use unstall_timeline::{DatabaseInfo, DatabaseTick, Phase, Process, Writer};

use super::server::Server;
use super::*;
use crate::testing::{Row, found, recording};
use crate::{Cause, Finding, Verdict, diagnose};

fn server(version: u32, settings: &[(&str, &str)]) -> DatabaseInfo {
    let all = [("shared_buffers", "128MB")].iter().chain(settings);
    DatabaseInfo {
        version: Some(version),
        settings: all.map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        is_local: Some(true),
        data_device: Some("sdb".into()),
        ..DatabaseInfo::default()
    }
}

fn checked(info: DatabaseInfo, counters: DatabaseCounters) -> Timeline {
    let mut timeline = Timeline::default();
    timeline.machine.database = Some(info);
    let what = What::DatabaseCounters(counters);
    timeline.events.push(Event { time: None, origin: Default::default(), what });
    timeline
}

fn advice(finding: Option<Finding>) -> Vec<String> {
    finding.into_iter().flat_map(|it| it.advice).map(|advice| advice.text).collect()
}

/// 10 MiB of WAL a second.
fn busy() -> DatabaseCounters {
    let (wal, age) = (Some(Bytes::mib(36_000)), Some(Duration::from_secs(3600)));
    DatabaseCounters { wal, age, ..DatabaseCounters::default() }
}

fn database(change: impl FnOnce(&mut DatabaseTick)) -> Row {
    let mut database = DatabaseTick {
        by_backends: Some(Rate::mib_per_s(1)),
        vacuums: Some(0),
        ..Default::default()
    };
    change(&mut database);
    Row::new().levels(400, 0).with(|tick| tick.database = Some(Box::new(database)))
}

/// A minute of calm, 20 s of `before`, and a sync of 5 s.
fn spike(info: DatabaseInfo, before: Row) -> Timeline {
    let mut timeline = recording(&[
        (60, database(|_| ()).levels(1, 0)),
        (20, before),
        (5, database(|it| it.phase = Some(Phase::Syncing))),
        (1, database(|it| it.synced_for = Some(Duration::from_secs(5)))),
    ]);
    timeline.machine.database = Some(info);
    timeline
}

fn writing(row: Row, name: &str, device: &str) -> Row {
    let process = Process { pid: 7, name: name.into(), ..Process::default() };
    let (dirtied, device) = (Bytes::mib(30), Some(device.into()));
    row.with(|tick| tick.writers.push(Writer { process, dirtied, device, files: vec![] }))
}

fn owner(timeline: &Timeline) -> String {
    let finding = found("checkpoint-sync", timeline).expect("a spike");
    finding
        .evidence
        .into_iter()
        .filter_map(|it| Some(it.text.split_once("waited for ")?.1.to_owned()))
        .collect()
}

#[test]
fn a_slow_sync_is_laid_to_whoever_built_the_backlog() {
    let flood = Some(Rate::mib_per_s(21));
    let evicting = database(|it| it.by_backends = flood);
    let vacuuming = |by_vacuum| {
        database(|it| (it.by_backends, it.vacuums, it.by_vacuum) = (flood, Some(1), by_vacuum))
    };
    for (before, whose, sums) in [
        (evicting.clone(), "the database's own data", "the database 425 MiB."),
        (
            vacuuming(Some(Rate::mib_per_s(19))),
            "a VACUUM's data",
            "VACUUM 380 MiB, the database 45",
        ),
        (vacuuming(None), "a VACUUM's data", "VACUUM 400 MiB"),
        (
            writing(database(|_| ()), "tar", "sdb"),
            "the data of a neighbour, tar (pid 7)",
            "600 MiB",
        ),
        (writing(evicting.clone(), "tar", "sdc"), "the database's own data", "425 MiB."),
        (writing(evicting, "postgres", "sdb"), "the database's own data", "425 MiB."),
    ] {
        let told = owner(&spike(server(150_004, &[]), before));
        assert!(told.starts_with(whose) && told.contains(sums), "{told}");
    }
}

#[test]
fn nobody_is_blamed_for_a_backlog_that_nobody_was_seen_to_build() {
    let flushed = database(|it| it.by_checkpoints = Some(Rate::mib_per_s(20)));
    assert_eq!(owner(&spike(server(150_004, &[]), flushed.clone())), "");
    let hoarding = server(150_004, &[("checkpoint_flush_after", "0")]);
    assert!(owner(&spike(hoarding, flushed)).starts_with("the database's own"));
}

#[test]
fn this_machine_says_nothing_of_a_server_elsewhere() {
    let remote = DatabaseInfo { is_local: Some(false), ..server(150_004, &[]) };
    let timeline = spike(remote, writing(database(|_| ()), "tar", "sdb"));
    let finding = found("checkpoint-sync", &timeline).expect("a spike");
    assert!(
        finding.evidence.iter().all(|it| !it.text.contains("tar") && !it.text.contains("backlog"))
    );
}

#[test]
fn a_neighbour_is_paced_and_the_database_is_left_as_it_is() {
    let timeline = spike(server(150_004, &[]), writing(database(|_| ()), "a b", "sdb"));
    let given = advice(found("checkpoint-sync", &timeline));
    assert_eq!(given[0], "unstall run --share 50% -- 'a b' ...");
    assert!(!given.concat().contains("ALTER"));
}

#[test]
fn backends_flush_early_only_once_the_buffers_are_large() {
    for (buffers, expected) in [("128MB", "shared_buffers = '2GB'"), ("2GB", "backend_flush_after")]
    {
        let evicting = database(|it| it.by_backends = Some(Rate::mib_per_s(21)));
        let mut timeline = spike(server(150_004, &[("shared_buffers", buffers)]), evicting);
        timeline.machine.memory = Some(Bytes::mib(8192));
        let mut given = advice(found("checkpoint-sync", &timeline));
        given.retain(|line| line.starts_with("ALTER"));
        assert!(matches!(&given[..], [only] if only.contains(expected)), "{given:?}");
    }
}

#[test]
fn the_wal_allowance_fits_the_version_and_is_not_advised_twice() {
    let given = |info| advice(found("postgres-wal-size", &checked(info, busy())));
    assert_eq!(
        given(server(150_004, &[])),
        ["ALTER SYSTEM SET max_wal_size = '9GB';", "SELECT pg_reload_conf(); -- max_wal_size"]
    );
    assert!(given(server(100_001, &[]))[0].contains("'13GB'"));
    assert!(given(server(150_004, &[("checkpoint_timeout", "900")]))[0].contains("'26GB'"));
    assert!(given(server(150_004, &[("max_wal_size", "9GB")])).is_empty());
    assert!(given(server(90_400, &[])).is_empty());
    assert_eq!(given(server(170_000, &[("allow_alter_system", "off")]))[0], "max_wal_size = 9GB");
    let young = DatabaseCounters { age: Some(Duration::from_secs(28)), ..busy() };
    assert!(found("postgres-wal-size", &checked(server(150_004, &[]), young)).is_none());
    let managed = DatabaseInfo { service: Some("Amazon RDS".into()), ..server(160_001, &[]) };
    assert_eq!(given(managed)[0], "max_wal_size = 9216 (9GB, in units of 1MB)");
}

#[test]
fn defaults_are_those_of_the_version() {
    let ids = |version, settings| {
        let diagnosis = diagnose(&checked(server(version, settings), DatabaseCounters::default()));
        assert_eq!(diagnosis.verdict, Verdict::Inconclusive);
        assert!(diagnosis.findings.iter().all(|it| it.cause == Cause::None));
        diagnosis.findings.iter().map(|it| it.id).collect::<Vec<_>>()
    };
    assert!(ids(150_000, &[]).is_empty());
    assert_eq!(ids(140_000, &[]), ["postgres-log-checkpoints"]);
    assert_eq!(ids(130_000, &[]), ["postgres-completion-target", "postgres-log-checkpoints"]);
    assert_eq!(ids(180_000, &[("bgwriter_flush_after", "0")]), ["postgres-flush-off"]);
    assert_eq!(ids(180_000, &[("fsync", "False")]), ["postgres-durability"]);
}

#[test]
fn backends_that_write_get_buffers_and_a_background_writer() {
    let counters = DatabaseCounters {
        by_checkpoints: Some(9000),
        by_background_writer: Some(22_000),
        background_writer_stops: Some(228),
        by_backends: Some(86_000),
        ..DatabaseCounters::default()
    };
    let given = |info, counters| {
        let mut timeline = checked(info, counters);
        timeline.machine.memory = Some(Bytes::mib(24_102));
        advice(found("postgres-backend-writes", &timeline))
    };
    assert_eq!(
        given(server(150_004, &[]), counters.clone()),
        [
            "ALTER SYSTEM SET shared_buffers = '5GB';",
            "ALTER SYSTEM SET bgwriter_lru_maxpages = '500';",
            "Restart the server, for shared_buffers.",
        ]
    );
    let old = DatabaseInfo { is_local: Some(false), ..server(90_300, &[]) };
    assert_eq!(given(old, counters.clone())[0], "bgwriter_lru_maxpages = 500");
    let vacuumed = DatabaseCounters { by_vacuum: Some(85_000), ..counters };
    assert!(given(server(160_000, &[]), vacuumed).is_empty());
}

#[test]
fn larger_buffers_leave_the_server_able_to_start() {
    let given = |info| {
        let mut timeline = checked(info, DatabaseCounters::default());
        timeline.machine.memory = Some(Bytes::mib(65_536));
        advice(found("postgres-shared-buffers", &timeline))
    };
    let within = |mib| DatabaseInfo { memory_limit: Some(Bytes::mib(mib)), ..server(150_004, &[]) };
    assert!(given(within(1024)).is_empty());
    assert!(given(within(8192))[0].contains("'2GB'"));
    assert!(given(within(1 << 20))[0].contains("'16GB'"));
    for (value, is_warned) in [("on", true), ("try", false)] {
        let lines = given(server(150_004, &[("huge_pages", value)]));
        assert_eq!(lines[1].contains("vm.nr_hugepages"), is_warned);
    }
}

#[test]
fn a_service_with_storage_of_its_own_risks_nothing_by_full_page_writes() {
    for (service, is_risk) in [("Neon", false), ("Amazon Aurora", false), ("Cloud SQL", true)] {
        let info = server(160_001, &[("full_page_writes", "off")]);
        let info = DatabaseInfo { service: Some(service.into()), ..info };
        let timeline = checked(info, DatabaseCounters::default());
        assert_eq!(found("postgres-durability", &timeline).is_some(), is_risk, "{service}");
    }
}

#[test]
fn wal_is_noted_only_on_the_disk_of_the_data() {
    for (device, is_noted) in [(Some("sdb"), true), (Some("sdc"), false), (None, false)] {
        let info = DatabaseInfo { wal_device: device.map(Into::into), ..server(150_004, &[]) };
        let timeline = checked(info, DatabaseCounters::default());
        assert_eq!(found("postgres-wal-on-data-disk", &timeline).is_some(), is_noted);
    }
}

#[test]
fn values_are_read_in_their_units_or_not_at_all() {
    for (text, expected) in [
        ("16384", Some(Bytes::mib(128))),
        ("1.5 GB", Some(Bytes::mib(1536))),
        ("1gb", None),
        ("-1", None),
        ("NaN", None),
        ("", None),
        ("99999999999999999999TB", Some(Bytes(u64::MAX))),
    ] {
        let mut timeline = checked(server(150_004, &[("shared_buffers", text)]), busy());
        assert_eq!(Server { timeline: &timeline }.size("shared_buffers"), expected, "{text}");
        let names = ["checkpoint_timeout", "max_wal_size", "checkpoint_completion_target"];
        timeline.machine.database = Some(server(150_004, &names.map(|name| (name, text))));
        assert_eq!(diagnose(&timeline).verdict, Verdict::Inconclusive);
    }
}
