//! vmstat, /proc and sysctl.

use std::fs::read_to_string;

use serde_json::Value;
use unstall_core::Bytes;
use unstall_timeline::{Fraction, HostTick, System};

use super::{corpus, json, read};

/// The columns that are kept, as vmstat prints them.
fn columns(host: &HostTick) -> [Option<u64>; 9] {
    let rates = [host.swapping_in, host.swapping_out, host.reading, host.writing];
    let [si, so, bi, bo] = rates.map(|rate| rate.map(|rate| rate.0 / 1024));
    let shares = [host.user, host.system, host.iowait, host.steal];
    let [us, sy, wa, st] = shares.map(|share| share.map(|it| (it.0 * 100.0).round() as u64));
    [host.blocked.map(u64::from), si, so, bi, bo, us, sy, wa, st]
}

#[test]
#[ignore = "needs the corpus"]
fn every_row_of_vmstat_is_read() {
    let corpus = corpus();
    let files = std::fs::read_dir(corpus.join("vmstat")).unwrap().map(|it| it.unwrap().path());
    let files = files.filter(|path| !path.to_string_lossy().contains(".expected."));
    for path in files.chain([corpus.join("pgbench-run/vmstat.log")]) {
        let text = read_to_string(&path).unwrap();
        let rows =
            text.lines().filter(|line| !line.is_empty() && !line.contains(char::is_lowercase));
        let found = read(&path);
        let input = &found.inputs[0];
        let expected = ("vmstat", rows.count() as u64, 0);
        assert_eq!((input.format, input.records, input.skipped_lines), expected, "{path:?}");
        assert!(found.ticks[1..].iter().all(|tick| tick.host.user.is_some()), "{path:?}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn vmstat_agrees_with_upstream() {
    let corpus = corpus();
    let keys = "uninterruptible_sleeping_procs swap_in swap_out blocks_in blocks_out user_time \
        system_time io_wait_time stolen_time";
    for name in ["jc-centos7-at", "jc-extra-wide", "jc-ubuntu18-1s"] {
        let found = read(corpus.join(format!("vmstat/{name}.txt")));
        let expected = json(corpus.join(format!("vmstat/{name}.expected.json")));
        assert_eq!(found.ticks.len(), expected.as_array().unwrap().len());
        for (at, tick) in found.ticks.iter().enumerate() {
            let row: Vec<_> = keys.split(' ').map(|key| expected[at][key].as_u64()).collect();
            // The first row's rates are since boot.
            let kept = if at == 0 { 1 } else { row.len() };
            assert_eq!(columns(&tick.host)[..kept], row[..kept], "{name} {at}");
            assert!(expected[at]["epoch"].as_i64().is_none_or(|it| it * 1000 == tick.time.0));
        }
    }
    let found = read(corpus.join("vmstat/pgbench-tools-el6-prefixed.log"));
    let csv =
        read_to_string(corpus.join("vmstat/pgbench-tools-el6-prefixed.expected.csv")).unwrap();
    for (at, metric) in "b si so bi bo us sy wa st".split(' ').enumerate() {
        let rows = csv.lines().filter_map(|line| line.strip_suffix(&format!(".0,{metric}")));
        let expected: Vec<_> =
            rows.map(|row| row.split_once(',').unwrap().1.parse().ok()).collect();
        let values: Vec<_> = found.ticks.iter().map(|tick| columns(&tick.host)[at]).collect();
        assert_eq!(values[1..], expected[1..], "{metric}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn snapshots_of_proc_agree_with_upstream() {
    let corpus = corpus();
    let host = |name: &str| {
        let found = read(corpus.join(format!("proc/{name}.txt")));
        assert_eq!((found.ticks.len(), found.inputs[0].skipped_lines), (1, 0), "{name}");
        found.ticks[0].host
    };
    let (found, expected) =
        (host("jc-meminfo"), json(corpus.join("proc/jc-meminfo.expected.json")));
    let expected =
        ["Dirty", "Writeback", "MemAvailable"].map(|key| expected[key].as_u64().map(Bytes::kib));
    assert_eq!([found.dirty, found.writeback, found.available], expected);
    let (found, expected) = (host("jc-vmstat"), json(corpus.join("proc/jc-vmstat.expected.json")));
    let pages = |key| expected[key].as_u64().map(|count| Bytes(count * 4096));
    assert_eq!([found.dirty, found.limit], ["nr_dirty", "nr_dirty_threshold"].map(pages));
    assert!(host("diamond-vmstat-old").dirty.is_some());
    assert_eq!(host("node-exporter-diskstats"), HostTick::default());
    assert_eq!(host("node-exporter-pressure-io").io_pressure_full, Some(Fraction(0.18 / 100.0)));
}

#[test]
#[ignore = "needs the corpus"]
fn loops_over_proc_agree_with_upstream() {
    let corpus = corpus();
    // Upstream's times were worked out on the east coast of America.
    let options = super::Options { zone: "-04:00".parse().ok(), ..Default::default() };
    let found = unstall_import::read(&[corpus.join("pgbench-run/meminfo.log")], &options).unwrap();
    let rows = found
        .ticks
        .iter()
        .map(|t| format!("{}.0 {}", t.time.0 / 1000, t.host.dirty.unwrap().0 >> 10));
    let expected = read_to_string(corpus.join("pgbench-run/meminfo.expected.txt")).unwrap();
    assert_eq!(rows.collect::<Vec<_>>(), expected.lines().collect::<Vec<_>>());

    let found = read(corpus.join("proc/percona-diskstats-series.txt"));
    let expected =
        read_to_string(corpus.join("proc/percona-diskstats-series.expected.txt")).unwrap();
    let rows: Vec<_> = expected.lines().filter(|line| line.contains("cciss/c0d1 ")).collect();
    assert_eq!(rows.len(), found.ticks.len() - 1);
    for (row, tick) in rows.iter().zip(&found.ticks[1..]) {
        let (row, disk): (Vec<_>, _) =
            (row.split_whitespace().collect(), tick.device("cciss/c0d1").unwrap());
        let mib = disk.writing.unwrap().0 as f32 / 1_048_576.0;
        let values = [disk.reads_per_s.unwrap(), disk.writes_per_s.unwrap(), mib];
        assert_eq!(values.map(|value| format!("{value:.1}")), [row[2], row[8], row[10]]);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn sysctl_agrees_with_upstream() {
    let corpus = corpus();
    for (name, tree) in [("jc-centos7-a", "vm."), ("jc-freebsd12-a", "vfs.")] {
        let found = read(corpus.join(format!("sysctl/{name}.txt")));
        assert_eq!(found.inputs.len(), 1, "{:?}", found.inputs);
        let Value::Object(all) = json(corpus.join(format!("sysctl/{name}.expected.json"))) else {
            panic!()
        };
        let numbers: Vec<_> =
            all.iter().filter(|it| it.0.starts_with(tree) && it.1.is_i64()).collect();
        assert!(numbers.len() > 20);
        for (key, value) in numbers {
            assert_eq!(found.machine.settings[key], value.to_string(), "{key}");
        }
    }
    for (name, key, value, system) in [
        ("percona-5.15-vm.txt", "vm.dirty_expire_centisecs", "1500", System::Linux),
        ("cachyos-sysctl.conf", "vm.swappiness", "100", System::Linux),
        ("percona-freebsd8-vfs.txt", "vfs.hidirtybuffers", "985", System::FreeBsd),
    ] {
        let found = read(corpus.join("sysctl").join(name));
        assert_eq!((&*found.machine.settings[key], found.system), (value, Some(system)));
    }
}
