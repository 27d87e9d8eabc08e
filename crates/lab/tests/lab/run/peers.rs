//! Several `run` on one disk have one window between them, and none can block another.

use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use unstall_core::Bytes;
use unstall_lab::Disk;

use super::support::{Kit, flat, succeed, wait_for};

/// Windows of 2 MiB.
const LATENCY: [&str; 2] = ["--latency", "50ms"];

fn start(kit: &Kit, disk: &Disk, name: u32) -> Child {
    let script = format!("dd if=$SOURCE of={name} bs=64K status=none");
    kit.run(&LATENCY, disk.path(), &script).spawn().unwrap()
}

fn finish(mut job: Child) {
    wait_for("the job", || job.try_wait().unwrap().is_some());
    assert!(job.wait().unwrap().success());
}

#[test]
#[ignore = "lab tier: needs root"]
fn eight_share_one_window() {
    let (kit, disk) = (Kit::new(Bytes::mib(20)), flat(40));
    let jobs = Vec::from_iter((0..8).map(|name| start(&kit, &disk, name)));
    wait_for("half of the data", || disk.counters().unwrap().written > Bytes::mib(80));
    let window = disk.counters().unwrap().window_max;
    jobs.into_iter().for_each(finish);
    assert!(window < Bytes::mib(6), "{window}");
    (0..8).for_each(|name| kit.assert_copied(&disk.path().join(name.to_string())));
}

#[test]
#[ignore = "lab tier: needs root"]
fn one_that_is_killed_or_stopped_blocks_nobody() {
    for signal in [Signal::KILL, Signal::STOP] {
        let (kit, disk) = (Kit::new(Bytes::mib(32)), flat(40));
        let [mut victim, other] = [0, 1].map(|name| start(&kit, &disk, name));
        wait_for("some turns", || disk.counters().unwrap().written > Bytes::mib(12));
        kill_process(Pid::from_child(&victim), signal).unwrap();
        finish(other);
        kit.assert_copied(&disk.path().join("1"));
        victim.kill().unwrap();
        victim.wait().unwrap();
        let length = || disk.path().join("0").metadata().unwrap().len();
        wait_for("the orphan", || length() == Bytes::mib(32).0);
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn nested_ones_share_one_window() {
    let (kit, disk) = (Kit::new(Bytes::mib(48)), flat(40));
    let inner = format!("{} run {} --", kit.unstall().display(), LATENCY.join(" "));
    let script = format!("{inner} {inner} dd if=$SOURCE of=copy bs=64K status=none");
    succeed(&mut kit.run(&LATENCY, disk.path(), &script));
    let counters = disk.counters().unwrap();
    assert!(counters.window_max < Bytes::mib(5), "{counters:?}");
    assert!((Bytes::mib(48)..Bytes::mib(52)).contains(&counters.written), "{counters:?}");
    kit.assert_copied(&disk.path().join("copy"));
}
