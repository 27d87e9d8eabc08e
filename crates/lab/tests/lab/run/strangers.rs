//! Others' backlog on another disk neither holds up the ending nor is sent by it. The job's own is.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use unstall_core::{Bytes, Rate};
use unstall_lab::Disk;

use super::support::{Kit, flat, outcome, read_report, wait_for};

const BACKLOG: usize = 64 << 20;

/// The state of `disk` in the report, and whether the job depended on it.
fn state(report: &Value, disk: &Disk) -> (Value, Value) {
    let all = report["file_systems"].as_array().unwrap();
    let own = all.iter().find(|it| it["path"] == json!(disk.path())).unwrap();
    (own["state"].clone(), own["required"].clone())
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_large_backlog_elsewhere_stays_where_it_is_even_under_the_source_of_a_copy() {
    let (kit, own, other) = (Kit::new(Bytes::mib(4)), flat(40), flat(1));
    let report = kit.path("report");
    fs::write(other.path().join("theirs"), vec![1; BACKLOG]).unwrap();
    fs::copy(kit.source(), other.path().join("source")).unwrap();
    // The clock of files has to move on, or these could be changes of the job's.
    std::thread::sleep(std::time::Duration::from_millis(20));
    let script = format!("cp source {}/copy", own.path().display());
    let options = ["--report", report.to_str().unwrap()];
    let result = outcome(kit.run(&options, other.path(), &script).output());
    let written = other.counters().unwrap().written;
    other.set_model(None).unwrap();
    assert_eq!(result, (Some(0), String::new()));
    assert!(written < Bytes::mib(1), "{written}");
    let report = read_report(&report);
    assert_eq!(state(&report, &own), (json!("synced"), json!(true)));
    assert_eq!(state(&report, &other), (json!("not_synced"), json!(false)));
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_large_backlog_that_the_job_wrote_into_unseen_is_waited_for() {
    let (kit, disk) = (Kit::new(Bytes::ZERO), flat(40));
    let (program, deep) = (kit.change_program("-static"), disk.path().join("a/b"));
    fs::create_dir_all(&deep).unwrap();
    File::create(deep.join("old")).unwrap().write_all_at(&vec![1; BACKLOG], 0).unwrap();
    disk.set_speed(Rate::mib_per_s(25)).unwrap();
    let mut command = Command::new(kit.unstall());
    command.args(["run", "--"]).arg(program).arg("mmap").env("PLACE", deep);
    assert_eq!(outcome(command.current_dir(disk.path()).output()), (Some(0), String::new()));
    assert!(disk.counters().unwrap().written >= Bytes(BACKLOG as u64));
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_command_that_writes_nothing_does_not_wait_for_a_copy_into_its_folder() {
    let (kit, disk) = (Kit::new(Bytes::ZERO), flat(1));
    let mut command = kit.run(&[], disk.path(), "read line");
    let mut job = command.stdin(Stdio::piped()).spawn().unwrap();
    wait_for("the command", || {
        let children = format!("/proc/{0}/task/{0}/children", job.id());
        !fs::read_to_string(children).unwrap().is_empty()
    });
    std::thread::sleep(std::time::Duration::from_millis(20));
    fs::write(disk.path().join("theirs"), vec![1; BACKLOG]).unwrap();
    job.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(job.wait().unwrap().success());
    let written = disk.counters().unwrap().written;
    disk.set_model(None).unwrap();
    assert!(written < Bytes::mib(1), "{written}");
}
