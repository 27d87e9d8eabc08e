//! Who is paced, and who is not.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use rustix::process::{Signal, kill_process};
use unstall_core::Bytes;
use unstall_lab::{Disk, Fs, Model};

use super::support::{Guard, LITTLE, TIGHT, many_files_steadily, shell, written_during};
use crate::run::support::{Kit, as_nobody, flat, succeed};
use crate::tuning::Tuning;

const SIZE: Bytes = Bytes::mib(64);
/// A steady writer that is held ends only when the disk has most of its data.
const MOST: Bytes = Bytes::mib(48);
const DD: &str = "dd if=$SOURCE of=$DISK/copy bs=64K status=none";
const SENDFILE: &str =
    "python3 -c 'import shutil, sys; shutil.copyfile(*sys.argv[1:])' $SOURCE $DISK/copy";

#[test]
#[ignore = "lab tier: needs root"]
fn the_first_flood_is_held_on_each_file_system_and_no_setting_changes() {
    let kit = Kit::new(SIZE);
    // What is dirty when guard starts is put down to the first disk that gets busy.
    succeed(Command::new("sync").arg("-f").arg(kit.source()));
    for fs in [Fs::Ext4, Fs::Xfs, Fs::Btrfs, Fs::Overlay] {
        let disk = Disk::builder(Model::flat()).fs(fs).start().unwrap();
        let guard = Guard::pacing(&disk, TIGHT);
        for (script, least) in [(SENDFILE, LITTLE), (&many_files_steadily(), MOST)] {
            let written = written_during(&kit, &disk, script);
            assert!(written > least, "{fs:?}, {script}: {written}\n{}", guard.log());
        }
        kit.assert_copied(&disk.path().join("copy"));
        succeed(&mut shell(&kit, &disk, "cat $DISK/parts/* | cmp - $SOURCE"));
        assert!(!guard.log().contains("capped"), "{fs:?}: {}", guard.log());
    }
}

/// To open a folder on btrfs is to wait for its lock, and guard reaches files from the top one.
#[test]
#[ignore = "lab tier: needs root"]
fn files_made_in_the_top_folder_of_btrfs_are_held() {
    let (kit, disk) = (Kit::new(SIZE), Disk::builder(Model::flat()).fs(Fs::Btrfs).start().unwrap());
    let guard = Guard::pacing(&disk, &format!("{TIGHT}cap = false"));
    let written = written_during(&kit, &disk, &many_files_steadily().replace("/parts", ""));
    assert!(written > MOST, "{written}\n{}{}", guard.log(), guard.status());
    guard.until("its end", || guard.held_flood()["state"] != "ongoing");
    let flood = guard.held_flood();
    assert!(flood["paced_bytes"].as_u64() > Some(MOST.0), "{flood}");
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_flood_is_logged_shown_and_recorded_and_another_disk_is_left_alone() {
    let (kit, disk, other) = (Kit::new(SIZE), flat(40), flat(40));
    let mut guard = Guard::pacing(&disk, TIGHT);
    assert_eq!(guard.status()["devices"][0]["mode"], "watching");
    assert!(written_during(&kit, &other, DD) < LITTLE);
    succeed(as_nobody(&mut shell(&kit, &disk, DD)));
    guard.until_it_says("has ended");

    let flood = guard.held_flood();
    assert_eq!((flood["program"].as_str(), flood["files"].as_u64()), (Some("dd"), Some(1)));
    assert!(flood["paced_bytes"].as_u64() > Some(MOST.0), "{flood}");
    assert!(flood["file"].as_str().unwrap().ends_with("/copy"));
    assert_eq!(guard.log().matches("a flood from dd").count(), 2, "{}", guard.log());
    assert!(guard.end(Signal::TERM).success());
    let status = guard.status();
    assert_eq!(
        (status["running"].as_bool(), status["floods"][0]["program"].as_str()),
        (Some(false), Some("dd"))
    );
}

#[test]
#[ignore = "lab tier: needs root"]
fn the_configuration_says_who_is_paced_and_a_dry_run_holds_nobody() {
    let kit = Kit::new(SIZE);
    for (config, is_paced) in [
        ("pace = false", false),
        ("[[exempt]]\nprogram = 'dd'", false),
        ("[[exempt]]\nprogram = 'sh'", false),
        ("[[exempt]]\nprogram = 'tar'", true),
        ("pace = false\n[[writer]]\nprogram = 'dd'", true),
    ] {
        let disk = flat(40);
        let guard = Guard::pacing(&disk, &format!("{TIGHT}cap = false\n{config}"));
        let written = written_during(&kit, &disk, &format!("{DD}; true"));
        assert_eq!(written > LITTLE, is_paced, "{config}: {written}\n{}", guard.log());
        disk.set_model(None).unwrap();
    }
    let (disk, state) = (flat(40), tempfile::tempdir().unwrap());
    let guard = Guard::start(&disk, state.path(), TIGHT, true);
    guard.until_it_says("dry run");
    assert!(written_during(&kit, &disk, DD) < LITTLE);
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_log_in_the_flooding_process_is_no_part_of_the_flood() {
    let disk = flat(40);
    let guard = Guard::pacing(&disk, "");
    let mut log = File::create(disk.path().join("log")).unwrap();
    let mut flood = File::create(disk.path().join("flood")).unwrap();
    for _ in 0..60 {
        (0..32).for_each(|_| flood.write_all(&[1; 64 << 10]).unwrap());
        log.write_all(&[2; 64 << 10]).and_then(|()| log.sync_data()).unwrap();
    }
    let flood = guard.held_flood();
    assert_eq!(flood["files"], 1, "{flood}");
    assert!(flood["file"].as_str().unwrap().ends_with("/flood"));
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_database_and_a_rewriter_are_not_kept_waiting() {
    let (kit, disk) = (Kit::new(Bytes::mib(16)), flat(40));
    let guard = Guard::pacing(&disk, "");
    let random = "fio --name=r --filename=$DISK/data --rw=randwrite --bs=8k --size=1g --io_size=100m \
        --rate=50m --output=/dev/null";
    assert!(written_during(&kit, &disk, random) > Bytes::mib(8), "{}", guard.log());
    assert_eq!(guard.status()["devices"][0]["held_s"], 0.0, "{}", guard.log());

    succeed(&mut shell(&kit, &disk, "rm $DISK/data"));
    let rewrite = "python3 -c 'import os, sys
data, file = open(sys.argv[1], \"rb\").read(), os.open(sys.argv[2], os.O_WRONLY | os.O_CREAT)
for at in list(range(0, len(data), 65536)) * 40: os.pwrite(file, data[at:at + 65536], at)' $SOURCE $DISK/copy";
    let written = written_during(&kit, &disk, rewrite);
    assert!(written < Bytes::mib(16 * 10), "{written} of 640 MiB");
    kit.assert_copied(&disk.path().join("copy"));
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_mapping_brings_the_cap() {
    let (kit, disk) = (Kit::new(Bytes::ZERO), flat(40));
    let (tuning, guard) = (Tuning::new(&disk), Guard::pacing(&disk, ""));
    assert_eq!(tuning.setting("bdi/strict_limit"), "0");
    let script = "python3 -c 'import mmap, sys
file = open(sys.argv[1], \"w+b\"); file.truncate(64 << 20); memory = mmap.mmap(file.fileno(), 0)
for _ in range(64): memory.write(b\"x\" * (1 << 20))' $DISK/mapped";
    succeed(&mut shell(&kit, &disk, script));
    guard.until("a cap", || tuning.setting("bdi/strict_limit") == "1");
}

#[test]
#[ignore = "lab tier: needs root"]
fn lost_events_bring_the_cap_and_memory_stays_bounded() {
    let disk = flat(200);
    let (tuning, guard) = (Tuning::new(&disk), Guard::pacing(&disk, ""));
    let make = |names: std::ops::Range<u32>| {
        names.for_each(|n| fs::write(disk.path().join(n.to_string()), "x").unwrap())
    };
    let pacer = guard.pacer();
    kill_process(pacer, Signal::STOP).unwrap();
    make(0..20_000);
    kill_process(pacer, Signal::CONT).unwrap();
    guard.until("a cap", || tuning.setting("bdi/strict_limit") == "1");
    make(20_000..120_000);
    let status =
        fs::read_to_string(format!("/proc/{}/status", guard.pacer().as_raw_pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    assert!(peak.trim().trim_end_matches(" kB").parse::<u64>().unwrap() < 16 << 10, "{peak}");
    disk.set_model(None).unwrap();
}
