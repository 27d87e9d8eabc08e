//! PostgreSQL's and the kernel's logs.

use unstall_diagnose::{Cause, diagnose};
use unstall_timeline::What;

use crate::{corpus, read};

#[test]
#[ignore = "needs the corpus"]
fn every_checkpoint_is_found_and_none_is_a_stall() {
    let corpus = corpus();
    for (name, expected) in [
        ("pgbadger-2014-stderr.log", 39),
        ("pgbadger-cloudnativepg.jsonl", 2),
        ("pgbadger-cloudsql.jsonl", 12),
        ("pgtoolkit-2018-stderr.log", 6),
        ("quellog-csvlog.csv", 15),
        ("quellog-jsonlog.json", 15),
        ("quellog-stderr.log", 15),
        ("quellog-syslog-bsd.log", 15),
        ("quellog-syslog-rfc5424.log", 15),
    ] {
        let timeline = read(corpus.join("postgres").join(name));
        let found = timeline.events.iter().filter(|e| matches!(e.what, What::Checkpoint(_)));
        assert_eq!(found.filter(|event| event.time.is_some()).count(), expected, "{name}");
        assert_eq!(timeline.database.service.is_some(), name.contains("cloudsql"), "{name}");
        assert!(diagnose(&timeline).findings.iter().all(|f| f.cause != Cause::WriteBack), "{name}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn both_readings_of_the_background_writer_are_found() {
    let corpus = corpus();
    let timeline = read(corpus.join("postgres/pgbench-tools-bgwriter.txt"));
    let readings = timeline.events.iter().map(|event| match &event.what {
        What::DatabaseCounters(all) => (all.timed, all.by_backends),
        other => panic!("{other:?}"),
    });
    assert_eq!(readings.collect::<Vec<_>>(), [(Some(91), Some(287_023_075)), (Some(13), None)]);
}

#[test]
#[ignore = "needs the corpus"]
fn no_hung_task_is_blamed_on_write_back() {
    let corpus = corpus();
    for (name, wait) in [
        ("hotsos-4.15-bcache.log", "for bcache"),
        ("hotsos-4.4-fanotify.log", "for a fanotify"),
        ("hotsos-5.15-fuse.log", "for a FUSE"),
        ("npd-3.16-aufs-umount.txt", "for a lock"),
    ] {
        let findings = diagnose(&read(corpus.join("dmesg").join(name))).findings;
        assert!(findings.iter().all(|finding| finding.cause != Cause::WriteBack), "{name}");
        assert!(findings[0].summary.contains(wait), "{findings:?}");
    }
}
