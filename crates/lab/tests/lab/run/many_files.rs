//! Many files: those of a program that no shim sees are found, and tiny ones are merged.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use unstall_core::Bytes;
use unstall_lab::Disk;

use super::support::{Kit, flat, read_report, succeed};

const TINY_FILES: u64 = 6144;
const TINY: &str = "split -a 4 -b 4K $SOURCE";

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
    let script = "busybox sh -ec 'exec 3>first; head -c 1M $SOURCE >&3; sleep 0.3; exec 3>&-; \
        for n in 1 2 3; do mkdir -p $n/deep; split -b 1M $SOURCE $n/deep/; done'";
    let (report, began) = (kit.path("report"), Instant::now());
    let options = ["--rate", "36M", "--report", report.to_str().unwrap()];
    succeed(&mut kit.run(&options, disk.path(), script));
    assert!(began.elapsed() > Duration::from_millis(1800));
    let written = read_report(&report)["devices"][0]["written_bytes"].as_u64().unwrap();
    assert!(written > Bytes::mib(66).0, "{written}");
    assert!(disk.counters().unwrap().window_max < Bytes::mib(12));
    assert_whole(&kit, &disk, "3/deep/*");
}

#[test]
#[ignore = "lab tier: needs root"]
fn tiny_files_go_out_in_few_requests_and_short_bursts() {
    let (kit, disk) = (Kit::new(Bytes::kib(4 * TINY_FILES)), flat(20));
    rustix::fs::sync();
    succeed(&mut kit.run(&["--latency", "10ms"], disk.path(), TINY));
    let counters = disk.counters().unwrap();
    assert!(counters.writes < TINY_FILES / 3, "{counters:?}");
    assert!(counters.window_max < Bytes::mib(6), "{counters:?}");
    assert_whole(&kit, &disk, "x*");
}

#[test]
#[ignore = "lab tier: needs root"]
fn tiny_files_do_not_take_a_strangers_backlog_along() {
    let (kit, disk) = (Kit::new(Bytes::kib(4 * TINY_FILES)), flat(40));
    fs::write(disk.path().join("strangers"), vec![1; 80 << 20]).unwrap();
    succeed(&mut kit.run(&["--no-wait", "--backlog", "100ms"], disk.path(), TINY));
    let written = disk.counters().unwrap().written;
    assert!((Bytes::mib(8)..Bytes::mib(48)).contains(&written), "{written}");
    disk.set_model(None).unwrap();
}
