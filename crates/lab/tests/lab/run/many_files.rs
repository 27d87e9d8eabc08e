//! Many files: those of a program that no shim sees are found, and tiny ones are merged.

use std::fs::{self, File};
use std::os::unix::fs::{chown, symlink};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use unstall_core::Bytes;
use unstall_lab::Disk;

use super::support::{Kit, NOBODY, flat, read_report, succeed, wait_for};

const TINY_FILES: u64 = 6144;

/// A script that unpacks the kit's data as tiny files.
fn unpacking_tiny_files(kit: &Kit) -> String {
    let script = "split -a 4 -b 4K source; tar cf tiny.tar --remove-files x*";
    succeed(Command::new("sh").args(["-ec", script]).current_dir(kit.path("")));
    rustix::fs::sync();
    format!("tar xf {}", kit.path("tiny.tar").display())
}

/// What went through the window, on the disk that took most. The report's own disk is listed too.
fn paced(report: &Path) -> u64 {
    let report = read_report(report);
    let devices = report["devices"].as_array().unwrap().iter();
    devices.map(|device| device["written_bytes"].as_u64().unwrap()).max().unwrap()
}

fn assert_whole(kit: &Kit, disk: &Disk, pieces: &str) {
    let mut check = Command::new("sh");
    check.args(["-c", &format!("cat {pieces} | cmp - $0")]).arg(kit.source());
    succeed(check.current_dir(disk.path()));
}

#[test]
#[ignore = "lab tier: needs root and a static busybox"]
fn a_static_programs_files_are_trickled_at_the_rate_in_new_folders_too() {
    let (kit, disk) = (Kit::new(Bytes::mib(24)), flat(400));
    // The first file stays open for long enough to be found on a busy machine.
    let script = "busybox sh -ec 'exec 3>first; head -c 2097152 $SOURCE >&3; sleep 0.3; exec 3>&-; \
        for n in 1 2 3; do mkdir -p $n/deep; for at in $(seq 10 33); do \
        dd if=$SOURCE of=$n/deep/$at bs=1M skip=$((at - 10)) count=1 status=none; done; done'";
    let (report, began) = (kit.path("report"), Instant::now());
    let options = ["--rate", "36M", "--report", report.to_str().unwrap()];
    succeed(&mut kit.run(&options, disk.path(), script));
    assert!(began.elapsed() > Duration::from_millis(1800));
    let written = paced(&report);
    assert!(written > Bytes::mib(66).0, "{written}");
    assert!(disk.counters().unwrap().window_max < Bytes::mib(12));
    assert_whole(&kit, &disk, "3/deep/*");
}

#[test]
#[ignore = "lab tier: needs root"]
fn tiny_files_go_out_in_few_requests_and_short_bursts() {
    let (kit, disk) = (Kit::new(Bytes::kib(4 * TINY_FILES)), flat(20));
    succeed(&mut kit.run(&["--latency", "10ms"], disk.path(), &unpacking_tiny_files(&kit)));
    let counters = disk.counters().unwrap();
    assert!(counters.writes < TINY_FILES / 3, "{counters:?}");
    assert!(counters.window_max < Bytes::mib(6), "{counters:?}");
    assert_whole(&kit, &disk, "x*");
}

#[test]
#[ignore = "lab tier: needs root"]
fn tiny_files_do_not_take_a_strangers_backlog_along() {
    let (kit, disk) = (Kit::new(Bytes::kib(4 * TINY_FILES)), flat(40));
    let script = unpacking_tiny_files(&kit);
    fs::write(disk.path().join("strangers"), vec![1; 80 << 20]).unwrap();
    succeed(&mut kit.run(&["--no-wait", "--backlog", "100ms"], disk.path(), &script));
    let written = disk.counters().unwrap().written;
    assert!((Bytes::mib(8)..Bytes::mib(48)).contains(&written), "{written}");
    disk.set_model(None).unwrap();
}

#[test]
#[ignore = "lab tier: needs root and a static busybox"]
fn strangers_files_in_a_watched_folder_are_left_alone() {
    let (kit, disk) = (Kit::new(Bytes::mib(2)), flat(400));
    let (work, report) = (disk.path().join("work"), kit.path("report"));
    fs::create_dir(&work).unwrap();
    let script = "busybox sh -ec 'exec 3>first; cat $SOURCE >&3; sleep 0.3; : >started; \
        until [ -e done ]; do echo >>log; head -c 4096 $SOURCE >&3; sleep 0.02; done'";
    let mut job = kit.run(&["--report", report.to_str().unwrap()], &work, script).spawn().unwrap();
    wait_for("the job", || work.join("started").exists());

    let data = vec![1; 16 << 20];
    let [moved, linked] = ["moved", "linked"].map(|name| disk.path().join(name));
    [&moved, &linked].into_iter().for_each(|path| fs::write(path, &data).unwrap());
    fs::rename(&moved, work.join("moved")).unwrap();
    symlink(&linked, work.join("new")).unwrap();
    fs::rename(work.join("new"), work.join("link")).unwrap();
    File::create(work.join("theirs"))
        .and_then(|_open| {
            chown(work.join("theirs"), Some(NOBODY), None)?;
            fs::write(work.join("theirs"), &data)
        })
        .unwrap();
    std::thread::sleep(Duration::from_millis(300));
    File::create(work.join("done")).unwrap();
    assert!(job.wait().unwrap().success());
    let written = paced(&report);
    assert!((1 << 20..8 << 20).contains(&written), "{written}");
}

#[test]
#[ignore = "lab tier: needs root, a static busybox and Python"]
fn a_strangers_lease_in_a_new_folder_is_not_broken() {
    let (kit, disk) = (Kit::new(Bytes::mib(2)), flat(400));
    let script = "busybox sh -ec 'exec 3>first; cat $SOURCE >&3; sleep 0.3; : >started; \
        until [ -e done ]; do head -c 4096 $SOURCE >&3; sleep 0.02; done'";
    fs::create_dir(disk.path().join("work")).unwrap();
    let mut job = kit.run(&[], &disk.path().join("work"), script).spawn().unwrap();
    wait_for("the job", || disk.path().join("work/started").exists());
    let stranger = "import fcntl, os, time; os.mkdir('new'); file = open('new/file', 'wb', 0); \
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK); file.write(bytes(1 << 20)); \
        os.rename('new', 'work/new'); time.sleep(1.5)";
    let status = Command::new("python3").args(["-c", stranger]).current_dir(disk.path()).status();
    File::create(disk.path().join("work/done")).unwrap();
    assert!(job.wait().unwrap().success() && status.unwrap().success());
}
