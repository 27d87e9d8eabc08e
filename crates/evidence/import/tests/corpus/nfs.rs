//! The counters of NFS clients and servers.

use std::time::Duration;

use unstall_core::Bytes;
use unstall_diagnose::{Confidence, Severity, Verdict, diagnose, figures};
use unstall_import::Options;

use crate::{corpus, read};

#[test]
#[ignore = "needs the corpus"]
fn every_line_of_every_file_is_understood() {
    let corpus = corpus();
    for (name, format, mounts, finding) in [
        ("diamond-mountstats-1.txt", "mountstats", 1, Some("nfs-client-queue")),
        ("diamond-mountstats-2.txt", "mountstats", 1, Some("nfs-client-queue")),
        ("procfs-mountstats-v4.txt", "mountstats", 1, Some("nfs-slow-read")),
        ("datadog-nfsiostat.txt", "nfsiostat", 3, None),
        ("node-exporter-rpc-nfsd.txt", "nfsd", 0, None),
    ] {
        let timeline = read(corpus.join("nfs").join(name));
        let inputs: Vec<_> =
            timeline.inputs.iter().map(|it| (it.format, it.skipped_lines)).collect();
        assert_eq!(
            (inputs, timeline.ticks[0].devices.len()),
            (vec![(format, 0)], mounts),
            "{name}"
        );
        let ids: Vec<_> = diagnose(&timeline).findings.iter().map(|it| it.id).collect();
        assert_eq!(ids, Vec::from_iter(finding), "{name}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn the_figures_are_those_of_the_files() {
    let corpus = corpus();
    let read = |name| read(corpus.join("nfs").join(name));
    // Its two mounts are folders of one file system, with the same counters.
    let queued = figures(&read("diamond-mountstats-1.txt")).nfs;
    assert_eq!((queued.writes, queued.commits), (Some(82_954_043), Some(0)));
    assert_eq!(queued.write_wait_mean.unwrap().as_millis(), 2163);
    assert_eq!(diagnose(&read("procfs-mountstats-v4.txt")).confidence, Confidence::Low);

    let averages = read("datadog-nfsiostat.txt");
    assert_eq!(&*averages.ticks[0].devices[2].name, "/mnt/datadog/thréé");
    let averages = figures(&averages).nfs;
    assert_eq!((averages.writes, averages.write_mean), (None, Some(Duration::from_micros(535))));

    let server = read("node-exporter-rpc-nfsd.txt").ticks.remove(0).nfs_server.unwrap();
    assert_eq!((server.threads, server.read), (Some(8), Some(Bytes::mib(150))));
}

#[test]
#[ignore = "needs the corpus"]
fn two_files_in_either_order_give_what_happened_between_them() {
    let corpus = corpus();
    for order in [[1, 2], [2, 1]] {
        let paths = order.map(|n| corpus.join(format!("nfs/diamond-mountstats-{n}.txt")));
        let timeline = unstall_import::read(&paths, &Options::default()).unwrap();
        assert_eq!(figures(&timeline).nfs.writes, Some(16));
        assert!(timeline.ticks.iter().any(|tick| tick.interval.as_secs() == 52_451));
        let diagnosis = diagnose(&timeline);
        assert_eq!(diagnosis.verdict, Verdict::Inconclusive);
        assert_eq!(diagnosis.findings[0].severity, Severity::Info);
    }
}
