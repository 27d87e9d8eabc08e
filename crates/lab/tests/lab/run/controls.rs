//! `--drop-cache`, `--rate` and `--pid`.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::fs::{Advice, fadvise};
use unstall_core::Bytes;

use super::support::{Kit, flat, outcome, wait_for};

const SIZE: Bytes = Bytes::mib(48);
const WARM: Bytes = Bytes::mib(8);

fn cached(path: &Path) -> Bytes {
    let output = Command::new("fincore").args(["-nbo", "RES"]).arg(path).output().unwrap();
    Bytes(String::from_utf8(output.stdout).unwrap().trim().parse().unwrap())
}

/// Leaves about `WARM` from the middle of the file in the cache, and says how much.
fn warm_the_middle(path: &Path) -> Bytes {
    let file = File::open(path).unwrap();
    file.sync_all().unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    fadvise(&file, 0, None, Advice::Random).unwrap();
    file.read_exact_at(&mut vec![0; WARM.0 as usize], 16 << 20).unwrap();
    cached(path)
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_backup_leaves_the_cache_as_it_found_it() {
    let (disk, kit) = (flat(400), Kit::new(SIZE));
    let (data, copy) = (disk.path().join("data"), disk.path().join("copy"));
    fs::copy(kit.source(), &data).unwrap();
    for script in [
        "cp data copy",
        "dd if=data of=copy bs=1M status=none",
        "cat < data | cat > copy",
        "tar c data | tar xO > copy",
        "rsync data copy",
        "dd if=data of=copy bs=1M oflag=dsync status=none",
        "dd if=data of=copy bs=1M conv=fsync status=none",
        "sha256sum data > /dev/null; cp $SOURCE copy",
    ] {
        let before = warm_the_middle(&data);
        assert!(before >= WARM && before < SIZE.scale(0.5), "{before}");
        let ended = outcome(kit.run(&["--drop-cache"], disk.path(), script).output());
        assert_eq!(ended, (Some(0), String::new()), "{script}");
        assert_eq!(cached(&data), before, "{script}");
        assert!(cached(&copy) <= Bytes::mib(4), "{script}: {}", cached(&copy));
        kit.assert_copied(&copy);
        fs::remove_file(&copy).unwrap();
    }

    warm_the_middle(&data);
    assert_eq!(outcome(kit.run(&[], disk.path(), "cp data copy").output()).0, Some(0));
    assert_eq!([cached(&data), cached(&copy)], [SIZE; 2], "without the flag, nothing is dropped");
}

#[test]
#[ignore = "needs root and loop devices"]
fn what_is_read_is_dropped_on_the_way_and_an_old_file_stays_cached_when_it_grows() {
    let (disk, kit) = (flat(400), Kit::new(SIZE));
    let data = disk.path().join("data");
    fs::copy(kit.source(), &data).unwrap();
    warm_the_middle(&data);
    // The reader is still there, with 46 MiB behind it, when the cache is counted.
    let script = "cat data | { head -c 46M > /dev/null; fincore -nbo RES data > count; } || true";
    assert_eq!(outcome(kit.run(&["--drop-cache"], disk.path(), script).output()).0, Some(0));
    let count = fs::read_to_string(disk.path().join("count")).unwrap();
    assert!(Bytes(count.trim().parse().unwrap()) <= WARM + Bytes::mib(16), "{count}");

    fs::read(&data).unwrap();
    let grown = kit.run(&["--drop-cache"], disk.path(), "cat $SOURCE >> data").output();
    assert_eq!(outcome(grown).0, Some(0));
    assert!((SIZE..SIZE.scale(1.75)).contains(&cached(&data)), "{}", cached(&data));
}

#[test]
#[ignore = "needs root and loop devices"]
fn the_rate_and_not_the_disk_sets_the_backlog() {
    let (disk, kit) = (flat(400), Kit::new(Bytes::mib(32)));
    let options = ["--rate", "16M", "--backlog", "250ms", "--report", "report"];
    let run = kit.run(&options, disk.path(), "dd if=$SOURCE of=copy bs=64K status=none").output();
    assert_eq!(outcome(run), (Some(0), String::new()));
    let report = fs::read(disk.path().join("report")).unwrap();
    let device = &serde_json::from_slice::<serde_json::Value>(&report).unwrap()["devices"][0];
    assert!(device["bytes_per_s"].as_u64().unwrap() <= 16 << 20, "{device}");
    assert!(device["backlog_bytes_max"].as_u64().unwrap() <= 12 << 20, "{device}");
    kit.assert_copied(&disk.path().join("copy"));
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_copy_that_is_already_running_is_trickled_and_made_durable() {
    let (disk, kit) = (flat(100), Kit::new(SIZE));
    let (data, copy) = (fs::read(kit.source()).unwrap(), disk.path().join("copy"));
    let mut writer = Command::new("cat");
    writer.stdin(Stdio::piped()).stdout(File::create(&copy).unwrap());
    let mut writer = writer.spawn().unwrap();
    let (mut input, (early, late)) = (writer.stdin.take().unwrap(), data.split_at(16 << 20));
    input.write_all(early).unwrap();

    let mut pacer = Command::new(kit.unstall());
    let mut pacer = pacer.args(["run", "--pid", &writer.id().to_string()]).spawn().unwrap();
    wait_for("the trickle", || disk.counters().unwrap().written >= Bytes::mib(12));
    input.write_all(late).unwrap();
    drop(input);
    assert!(writer.wait().unwrap().success() && pacer.wait().unwrap().success());
    assert!(disk.counters().unwrap().written >= SIZE);
    kit.assert_copied(&copy);
}
