//! `unstall drain` leaves nothing unwritten, and says no more than it knows.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use unstall_core::{Bytes, Rate};
use unstall_lab::{Disk, Fs, Model, unstall_binary};

const SIZE: Bytes = Bytes::mib(12);
const NOBODY: u32 = 65534;

fn disk(model: Model, fs: Fs) -> Disk {
    // Building the binary must not give the kernel time to write the test's data by itself.
    unstall_binary().unwrap();
    Disk::builder(model).fs(fs).start().unwrap()
}

fn data() -> Vec<u8> {
    vec![7; SIZE.0 as usize]
}

/// The exit code and the report.
fn drain(options: &[&str], path: &Path) -> (Option<i32>, Value) {
    let mut command = Command::new(unstall_binary().unwrap());
    let output = command.args(["drain", "--json"]).args(options).arg(path).output().unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap())
}

/// Whether some advice against unplugging the device contains `words`.
fn warns_of(device: &Path, words: &str) -> bool {
    let device = &drain(&[], device).1["devices"][0];
    // The lab itself has each of its devices open for writing.
    assert_eq!(device["safe_to_unplug"], false);
    let found = device["obstacles"].as_array().unwrap();
    found.iter().any(|it| it["advice"].as_str().unwrap().contains(words))
}

#[test]
#[ignore = "lab tier: needs root"]
fn nothing_is_left_in_memory_or_in_the_drives_cache() {
    for fs in [Fs::Ext4, Fs::Xfs, Fs::Btrfs, Fs::Overlay] {
        let disk = disk(Model::cached(), fs);
        fs::write(disk.path().join("file"), data()).unwrap();
        let (code, report) = drain(&["--drop-cache"], disk.path());
        let counters = disk.counters().unwrap();
        assert_eq!(code, Some(0), "{report}");
        // Bookkeeping that is safe in the journal is copied into place without a flush.
        assert!(counters.written >= SIZE && counters.unflushed < Bytes::kib(256), "{counters:?}");
        assert_eq!(report["devices"][0]["safe_to_unplug"], Value::Null);
        let dropped = &report["cache"]["dropped"];
        assert!(dropped["host_wide"] == true || dropped["bytes"] == SIZE.0, "{report}");
        assert!(fs != Fs::Overlay || dropped["host_wide"] == true, "{report}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_raw_device_is_flushed_and_its_users_are_named() {
    let raw = disk(Model::cached(), Fs::Raw);
    let mut writer = File::options().write(true).open(raw.device()).unwrap();
    writer.write_all(&data()).unwrap();
    let us = format!("(pid {})", std::process::id());
    assert!(warns_of(raw.device(), &us));
    let counters = raw.counters().unwrap();
    assert!(counters.written >= SIZE && counters.unflushed == Bytes::ZERO, "{counters:?}");
    drop(writer);
    assert!(!warns_of(raw.device(), &us));
    assert!(warns_of(disk(Model::cached(), Fs::Btrfs).device(), "umount"));
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_write_error_fails_the_drain_and_spares_the_cache() {
    let disk = disk(Model::flat(), Fs::Ext4);
    fs::write(disk.path().join("file"), data()).unwrap();
    disk.fail_writes(true).unwrap();
    let (code, report) = drain(&["--drop-cache"], disk.path());
    assert_eq!((code, &report["cache"]), (Some(1), &Value::Null), "{report}");
    assert_eq!(report["devices"][0]["state"], "failed");
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_busy_writer_is_named_and_an_idle_one_is_not() {
    let disk = disk(Model::flat(), Fs::Ext4);
    let _idle = File::create(disk.path().join("idle")).unwrap();
    let mut busy = Command::new("sh");
    busy.args(["-c", "while printf %8192s; do sleep 0.02; done"]).stdin(Stdio::null());
    let mut busy = busy.stdout(File::create(disk.path().join("log")).unwrap()).spawn().unwrap();
    let (_, report) = drain(&[], disk.path());
    busy.kill().unwrap();
    busy.wait().unwrap();
    let device = &report["devices"][0];
    let pids: Vec<_> = device["writers"].as_array().unwrap().iter().map(|it| &it["pid"]).collect();
    assert!(pids.contains(&&busy.id().into()), "{report}");
    assert!(!pids.contains(&&std::process::id().into()), "{report}");
    assert_eq!(device["still_writing"], true);
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_ordinary_user_sees_progress_labelled_as_host_wide() {
    let disk = disk(Model::flat().with_speed(Rate::mib_per_s(4)), Fs::Ext4);
    let folder = tempfile::TempDir::new().unwrap();
    fs::set_permissions(folder.path(), fs::metadata("/").unwrap().permissions()).unwrap();
    let copy = folder.path().join("unstall");
    fs::copy(unstall_binary().unwrap(), &copy).unwrap();
    fs::write(disk.path().join("file"), data()).unwrap();
    let output = Command::new(copy).arg("drain").arg(disk.path()).uid(NOBODY).gid(NOBODY).output();
    let output = output.unwrap();
    let (said, shown) = (str::from_utf8(&output.stdout), str::from_utf8(&output.stderr).unwrap());
    assert!(said.unwrap().contains("everything is written"), "{output:?}");
    assert!(shown.contains("left host-wide") && !shown.contains('\x1b'), "{shown}");
    assert!(disk.counters().unwrap().written >= SIZE);
}
