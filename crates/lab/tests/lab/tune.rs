//! `unstall tune` changes a disk only when asked, and what it sets takes effect.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Output, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use unstall_core::Bytes;
use unstall_lab::{Disk, Fs, Model};

use crate::tuning::Tuning;

const APPLY: [&str; 5] = ["--speed", "40M", "--apply", "--yes", "--json"];
const MEASURE: [&str; 6] = ["--speed", "40M", "--measure", "--yes", "--json", "--size=2M"];

fn disk(fs: Fs) -> Disk {
    Disk::builder(Model::flat()).fs(fs).start().unwrap()
}

fn report(output: Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn files(disk: &Disk) -> usize {
    fs::read_dir(disk.path()).unwrap().count()
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_plan_changes_nothing_and_its_write_test_leaves_no_file() {
    let disk = disk(Fs::Ext4);
    let tuning = Tuning::new(&disk);
    let before = (tuning.settings(), files(&disk));
    let output = tuning.tune(&["--json"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("testing the speed"));
    let first = report(output);
    assert_eq!((&first["speed_source"], &first["applied"]), (&json!("write-test"), &json!(false)));
    assert_ne!(first["changes"], json!([]));
    assert_eq!((tuning.settings(), files(&disk)), before);

    assert_eq!(tuning.tune(&["--apply"]).status.code(), Some(1));
    assert_eq!(tuning.settings(), before.0);
}

#[test]
#[ignore = "lab tier: needs root"]
fn applying_leaves_nothing_to_do_and_can_be_undone() {
    for fs in [Fs::Ext4, Fs::Btrfs, Fs::Overlay] {
        let disk = disk(fs);
        disk.set_queue("scheduler", "none").unwrap();
        let tuning = Tuning::new(&disk);
        let before = tuning.settings();
        assert_eq!(report(tuning.tune(&APPLY))["applied"], true);
        assert_eq!(tuning.setting("bdi/strict_limit"), "1", "{fs:?}");
        assert_eq!(tuning.setting("queue/nr_requests"), "4");
        assert_eq!(tuning.setting("queue/max_sectors_kb"), "128");
        assert_eq!(report(tuning.tune(&APPLY))["changes"], json!([]), "{fs:?}");
        assert!(tuning.undo(&["--yes"]).status.success());
        assert_eq!(tuning.settings(), before);
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_writer_cannot_run_far_ahead_of_a_tuned_disk() {
    let disk = disk(Fs::Ext4);
    report(Tuning::new(&disk).tune(&APPLY));
    fs::write(disk.path().join("file"), vec![7; 120 << 20]).unwrap();
    assert!(disk.counters().unwrap().written >= Bytes::mib(50));
}

#[test]
#[ignore = "lab tier: needs root"]
fn measuring_tries_every_candidate_and_keeps_earlier_tuning() {
    let disk = disk(Fs::Ext4);
    let tuning = Tuning::new(&disk);
    report(tuning.tune(&[&APPLY[..], &["--latency", "200ms"]].concat()));
    let before = (tuning.settings(), files(&disk));
    let report = report(tuning.tune(&MEASURE));
    let candidates = report["measured"]["candidates"].as_array().unwrap();
    assert_eq!(candidates.len(), 3, "{report}");
    for figure in ["commit_p99_s", "tail_s", "stream_s", "rewrite_s", "reads_per_s"] {
        assert!(candidates.iter().all(|it| it[figure].as_array().unwrap().len() == 3), "{report}");
    }
    assert_eq!((tuning.settings(), files(&disk)), before);
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_interrupted_measurement_is_taken_back() {
    for signal in [Signal::TERM, Signal::KILL] {
        let disk = disk(Fs::Ext4);
        let tuning = Tuning::new(&disk);
        let before = tuning.settings();
        let mut child = tuning.tune_command(&MEASURE).stderr(Stdio::piped()).spawn().unwrap();
        while tuning.setting("bdi/strict_limit") == "0" {
            assert_eq!(child.try_wait().unwrap(), None, "no candidate was seen in force");
            sleep(Duration::from_millis(5));
        }
        kill_process(Pid::from_child(&child), signal).unwrap();
        // The janitor shares this pipe, so it ends once the scratch folder has gone.
        BufReader::new(child.stderr.take().unwrap()).lines().for_each(drop);
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        if signal == Signal::KILL {
            assert!(tuning.undo(&["--yes"]).status.success());
        }
        assert_eq!(tuning.settings(), before);
    }
}
