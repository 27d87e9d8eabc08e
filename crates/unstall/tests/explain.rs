//! `unstall explain` as a user runs it.

#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const LOG: &str = "\
2024-03-01 12:00:00 UTC [7] LOG:  checkpoint starting: time
2024-03-01 12:05:10 UTC [9] LOG:  duration: 41000.000 ms  statement: UPDATE secret_table SET a = 1
2024-03-01 12:05:12 UTC [7] LOG:  checkpoint complete: wrote 90000 buffers (34.3%); \
0 WAL file(s) added, 0 removed, 9 recycled; write=269.000 s, sync=43.000 s, total=312.000 s; \
sync files=40, longest=39.000 s, average=1.075 s; distance=900000 kB, estimate=900000 kB
";

fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("pg.log"), LOG).unwrap();
    folder
}

fn command(folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unstall"));
    command.arg("explain").args(arguments.split(' ')).current_dir(folder);
    command
}

fn explain(folder: &TempDir, arguments: &str) -> Output {
    command(folder, arguments).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn read(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn json_has_the_verdict_the_inputs_and_only_the_known_figures() {
    let output = explain(&folder(), "--json pg.log");
    assert!(output.status.success(), "{}", text(&output.stderr));
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&json["schema"], &json["verdict"]), (&1.into(), &"write-back".into()));
    assert_eq!(json["inputs"][0]["path"], "pg.log");
    assert_eq!(json["figures"]["checkpoint_sync_s_max"], 43.0);
    assert!(json["figures"].get("dirty_bytes_max").is_none());
}

#[test]
fn every_form_cites_the_log_and_none_quotes_its_sql() {
    let folder = folder();
    let output = explain(&folder, "pg.log --html a.html --csv a.csv");
    let forms = [text(&output.stdout).into(), read(&folder, "a.html"), read(&folder, "a.csv")];
    for (form, citation) in forms.iter().zip(["pg.log:3", "pg.log:3", "pg.log,3"]) {
        assert!(form.contains(citation) && !form.contains("secret_table"), "{form}");
    }
    assert_eq!(text(&explain(&folder, "pg.log --csv -").stdout), forms[2]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn the_exit_code_tells_findings_from_failure_and_from_bad_usage() {
    let folder = folder();
    let calm = LOG.lines().last().unwrap().replace("=43.", "=0.").replace("=39.", "=0.");
    fs::write(folder.path().join("calm.log"), calm.replace("=312.", "=269.")).unwrap();
    for (arguments, code) in [
        ("pg.log", 0),
        ("pg.log --fail-on warning", 3),
        ("calm.log --fail-on warning --zone -05:00", 0),
        ("missing.log --fail-on warning", 1),
        ("pg.log --interval 0s", 2),
    ] {
        assert_eq!(explain(&folder, arguments).status.code(), Some(code), "{arguments}");
    }
}

#[test]
fn a_closed_pipe_does_not_hide_the_verdict() {
    let folder = folder();
    let (_, closed) = std::io::pipe().unwrap();
    let status = command(&folder, "pg.log --fail-on warning").stdout(closed).status().unwrap();
    assert_eq!(status.code(), Some(3));
}

#[test]
fn an_input_is_never_replaced_under_any_name() {
    let folder = folder();
    let log = folder.path().join("pg.log");
    symlink(&log, folder.path().join("soft")).unwrap();
    fs::hard_link(&log, folder.path().join("hard")).unwrap();
    for arguments in [
        "pg.log --html ./pg.log",
        "pg.log --csv soft",
        "pg.log --csv hard",
        ". --html pg.log",
        "- --csv pg.log",
    ] {
        let output = command(&folder, arguments).stdin(File::open(&log).unwrap()).output().unwrap();
        assert!(text(&output.stderr).contains("is an input"), "{arguments}: {output:?}");
        assert_eq!(read(&folder, "pg.log"), LOG);
    }
}

#[test]
fn a_failure_writes_nothing() {
    let folder = folder();
    for (arguments, cause) in [
        ("missing.log --html a.html", "cannot read missing.log"),
        ("pg.log --html a.html --csv no/a.csv", "cannot write no/a.csv"),
        ("pg.log --html a --csv ./a", "the same place"),
        ("pg.log --html .", "it is a folder"),
        ("pg.log --html - --json", "stdout"),
    ] {
        let output = explain(&folder, arguments);
        assert!(text(&output.stderr).contains(cause), "{arguments}: {output:?}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
fn speeds_and_a_controller_among_the_settings_of_a_recording_count() {
    let disk = |name: &str, setting: &str, speed: &str| {
        serde_json::json!({
            "name": name, "kind": "disk", "settings": { setting: speed },
            "mounts": [{ "point": format!("/{name}"), "fs_type": "xfs" }],
        })
    };
    let machine = serde_json::json!({
        "settings": {
            "vm.dirty_bytes": "1073741824", "controller.device": "sda",
            "controller.cache": "268435456", "controller.level": "5", "controller.disks": "8",
            "controller.chunk": "65536",
        },
        "devices": [disk("sda", "speed/learned", "1048576"), disk("sdb", "speed/counted", "2097152")],
    });
    let folder = folder();
    let file = unstall_recording::Output::open(&folder.path().join("old.rec"), None).unwrap();
    let recorder = unstall_recording::Recorder::start(file, |_| ()).unwrap();
    recorder.push(&serde_json::from_value(machine).unwrap(), &Default::default());
    recorder.finish();

    let output = explain(&folder, "--json old.rec");
    for expected in [
        "it writes 1.0 MiB/s (as measured)",
        "it writes 2.0 MiB/s (its average since boot)",
        "overflows the controller's cache of 256 MiB",
        "/sda does not fit the RAID 5 beneath it",
        "This RAID 5 has 7 data disks with chunks of 64 KiB",
    ] {
        assert!(text(&output.stdout).contains(expected), "{expected}: {}", text(&output.stdout));
    }
}
