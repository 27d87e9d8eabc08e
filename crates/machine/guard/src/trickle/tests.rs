use std::fs;

use tempfile::TempDir;
use unstall_timeline::{DeviceTick, Writer};

use super::*;

const CONFIG: &str = "[[writer]]\nprogram = 'a-very-long-program-name'
    [[writer]]\nunit = 'containerd'\n[[writer]]\ncgroup = '/sys/fs/cgroup/batch'";

/// A trickler that paces nothing, and a tick in which each (name, cgroup) writes, from pid 100 on.
fn scene(writers: &[(&str, &str)]) -> (TempDir, Trickler, Config, Tick) {
    let folder = tempfile::tempdir().unwrap();
    let root = Root::at(folder.path());
    let writer = |(&(name, cgroup), pid): (&(&str, &str), u32)| {
        let at = root.join(format!("proc/{pid}"));
        fs::create_dir_all(&at).unwrap();
        fs::write(at.join("status"), "State:\tS (sleeping)\n").unwrap();
        fs::write(at.join("cgroup"), format!("0::{cgroup}\n")).unwrap();
        let process = Process { pid, name: name.into(), ..Process::default() };
        Writer { process, ..Writer::default() }
    };
    let tick = Tick {
        interval: IDLE_MAX / 2,
        writers: writers.iter().zip(100..).map(writer).collect(),
        devices: ["sda", "sdb"].map(|n| DeviceTick { name: n.into(), ..Default::default() }).into(),
        ..Tick::default()
    };
    let start = |_, _| Ok(Running { _leash: mpsc::channel().0, thread: thread::spawn(|| ()) });
    let trickler = Trickler { start, ..Trickler::new(root) };
    (folder, trickler, Config::parse(CONFIG).unwrap(), tick)
}

fn pids(trickler: &Trickler) -> Vec<u32> {
    trickler.paced.iter().map(|paced| paced.process.pid).collect()
}

#[test]
fn paces_the_named_writers_once() {
    let (_folder, mut trickler, config, tick) = scene(&[
        ("a-very-long-pro", "/"),
        ("a-very", "/batches"),
        ("tar", "/system.slice/containerd.service"),
        ("tar", "/system.slice/not-containerd.service"),
        ("tar", "/batch/night"),
    ]);
    assert_eq!(trickler.update(&config, &tick, |_| true).len(), 3);
    assert!(trickler.update(&config, &tick, |_| true).is_empty());
    assert_eq!(pids(&trickler), [100, 102, 104]);
    trickler.update(&Config::default(), &tick, |_| true);
    assert!(pids(&trickler).is_empty());
}

#[test]
fn paces_nothing_while_a_device_is_out_of_bounds() {
    let (_folder, mut trickler, config, tick) = scene(&[("tar", "/batch")]);
    for (only, expected) in [("sdb", 0), ("sd", 1), ("sdb", 0)] {
        trickler.update(&config, &tick, |name| name.starts_with(only));
        assert_eq!(pids(&trickler).len(), expected);
    }
}

#[test]
fn is_bounded_and_lets_go_of_the_dead_and_the_idle() {
    let (folder, mut trickler, config, mut tick) = scene(&[("tar", "/batch"); PACED_MAX + 3]);
    trickler.update(&config, &tick, |_| true);
    assert_eq!(pids(&trickler).len(), PACED_MAX);
    tick.writers.truncate(2);
    fs::remove_dir_all(folder.path().join("proc/100")).unwrap();
    let lines = trickler.update(&config, &tick, |_| true);
    assert_eq!(lines, ["tar (100): trickle ended: it has exited"]);
    trickler.update(&config, &tick, |_| true);
    assert_eq!(pids(&trickler), [101]);
}
