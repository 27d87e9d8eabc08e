//! `unstall run` takes its turns from guard, and no client can stall either.

use std::io::Write;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::Child;

use rustix::process::Signal;
use unstall_core::{Bytes, Rate};
use unstall_lab::{Disk, Model};

use super::support::{Guard, LITTLE, TIGHT, written_during};
use crate::run::support::{Kit, as_nobody, flat};

fn start_run(kit: &Kit, disk: &Disk, name: &str) -> Child {
    let options = ["--quiet", "--latency", "10ms"];
    as_nobody(&mut kit.run(
        &options,
        disk.path(),
        &format!("dd if=$SOURCE of={name} bs=64K status=none"),
    ))
    .spawn()
    .unwrap()
}

#[test]
#[ignore = "lab tier: needs root"]
fn eight_runs_have_one_window_between_them() {
    let (kit, disk) = (Kit::new(Bytes::mib(32)), flat(40));
    let window_max = |names: &str| {
        disk.set_model(Some(Model::flat().with_speed(Rate::mib_per_s(40)))).unwrap();
        let runs: Vec<_> =
            names.chars().map(|name| start_run(&kit, &disk, &name.to_string())).collect();
        // Their first windows are small, and the first to end syncs the whole file system.
        disk.reset_counters().unwrap();
        crate::run::support::wait_for("windows", || {
            disk.counters().unwrap().written > Bytes::mib(48)
        });
        let most = disk.counters().unwrap().window_max;
        disk.set_model(None).unwrap();
        runs.into_iter().for_each(|mut run| assert!(run.wait().unwrap().success()));
        most
    };
    let guard = Guard::pacing(&disk, "");
    let together = window_max("ijklmnop");
    // Each has a window of 400 KiB.
    assert!(together < Bytes::kib(1600), "{together}\n{}", guard.log());
    kit.assert_copied(&disk.path().join("p"));
}

#[test]
#[ignore = "lab tier: needs root"]
fn clients_that_keep_their_turns_stop_no_flood_from_being_paced() {
    let (kit, disk) = (Kit::new(Bytes::mib(64)), flat(40));
    let guard = Guard::pacing(&disk, TIGHT);
    let name = format!("unstall/turns/1/{}", disk.device().file_name().unwrap().display());
    let connect = |said: &[u8]| {
        let mut client =
            UnixStream::connect_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        client.write_all(said).unwrap();
        client
    };
    let _clients = [&b"w"[..], b"w", b"", b"nonsense"].map(connect);
    let written = written_during(&kit, &disk, "cp $SOURCE $DISK/copy");
    assert!(written > LITTLE, "{written}\n{}", guard.log());
}

#[test]
#[ignore = "lab tier: needs root"]
fn run_goes_on_alone_when_guard_is_stopped() {
    let (kit, disk) = (Kit::new(Bytes::mib(64)), flat(40));
    let guard = Guard::pacing(&disk, "");
    disk.reset_counters().unwrap();
    let mut run = start_run(&kit, &disk, "copy");
    guard.until("windows", || disk.counters().unwrap().written > Bytes::mib(8));
    rustix::process::kill_process(guard.pacer(), Signal::STOP).unwrap();
    guard.signal(Signal::STOP);
    guard.until("its end", || run.try_wait().unwrap().is_some());
    assert!(run.wait().unwrap().success());
    kit.assert_copied(&disk.path().join("copy"));
}
