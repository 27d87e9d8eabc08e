//! What `run` says away from a terminal, and in its report.

use std::fs;

use serde_json::{Value, json};

use crate::support::{HOLDS, MIB, folder, is_on_disk, quietly, shell};

const WRITE: &str = "dd if=/dev/zero of=file bs=64K count=128 status=none";

#[test]
fn a_job_that_goes_well_leaves_nothing_in_a_log() {
    for hold in HOLDS {
        for script in ["true", WRITE] {
            let folder = folder();
            let log = folder.path().join("log");
            let file = fs::File::create(&log).unwrap();
            let mut job = shell(hold, script);
            quietly(job.current_dir(&folder).stdout(file.try_clone().unwrap()).stderr(file));
            assert_eq!(fs::read_to_string(log).unwrap(), "", "{hold:?}");
        }
    }
}

#[test]
fn the_report_has_the_documented_fields() {
    for hold in HOLDS {
        let folder = folder();
        let options = [hold, &["--report", "report.json"]].concat();
        quietly(shell(&options, WRITE).current_dir(&folder));
        let report = fs::read(folder.path().join("report.json")).unwrap();
        let report: Value = serde_json::from_slice(&report).unwrap();
        assert_eq!((&report["schema"], &report["failures"]), (&json!(1), &json!([])));
        for field in ["command_s", "drain_s", "cpu_s", "resident_bytes_max"] {
            assert!(report[field].is_number(), "{field}: {report}");
        }
        let devices = report["devices"].as_array().unwrap();
        // Without the shim, a file that is open so briefly may be missed.
        if hold.is_empty() && is_on_disk(folder.path()) {
            assert_eq!(devices.len(), 1, "{report}");
        }
        for device in devices {
            assert!(device["name"].is_string(), "{report}");
            assert!(device["written_bytes"].as_u64().unwrap() <= 16 * MIB as u64, "{report}");
            assert!(device["backlog_bytes_max"].is_u64() && device["window_bytes"].is_u64());
        }
    }
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_the_command_runs() {
    let output = shell(&["--report", "/dev/null/report"], "echo ran").output().unwrap();
    assert_eq!((output.status.code(), output.stdout), (Some(1), vec![]));
}
