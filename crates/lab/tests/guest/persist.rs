//! What `unstall tune` leaves for other programs, under those programs: udev, systemd-sysctl and tuned.

use unstall_core::{Bytes, Rate};
use unstall_lab::{Guest, Kernel, Outcome, unstall_binary};

use crate::script;

/// The least cap, which is what a disk of the scripts' speed gets.
const CAP: Bytes = Bytes::mib(32);

/// Linux 6.1 cannot cap one device.
fn run(name: &str) -> Outcome {
    let unstall = unstall_binary().unwrap();
    let guest = Guest::new(Kernel::V6_12).binaries(unstall.parent().unwrap());
    let guest = guest.memory(Bytes::mib(4096));
    let guest = (0..2).fold(guest, |guest, _| guest.disk(Bytes::mib(256), Rate::mib_per_s(100)));
    let outcome = guest.run(&script(name), &[] as &[&str]).and_then(Outcome::success).unwrap();
    println!("{}", outcome.output);
    outcome
}

#[track_caller]
fn assert_cap(outcome: &Outcome, name: &str, wanted: Bytes) {
    let cap = Bytes(outcome.figure(name).unwrap());
    assert!(cap.0.abs_diff(wanted.0) < wanted.0 / 20, "{name}: {cap}, not {wanted}");
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn a_persisted_cap_is_the_same_whether_udev_or_sysctl_runs_first() {
    let outcome = run("persist.sh");
    let moments = ["applied", "udev_first", "sysctl_first", "no_sysctl_file", "own_limit"];
    for moment in moments {
        assert_cap(&outcome, &format!("{moment}_vda"), CAP);
    }
    for moment in &moments[..3] {
        assert_cap(&outcome, &format!("{moment}_vdb"), CAP);
    }
    assert_cap(&outcome, "mounted_early_btrfs", Bytes::mib(128));
    let in_bytes = Bytes(outcome.figure("in_bytes_vda").unwrap());
    assert!(in_bytes < CAP.scale(0.5), "a rule in bytes gave {in_bytes}: the order had no effect");
}

#[test]
#[ignore = "guest tier: needs QEMU, Debian's kernels and tuned"]
fn tuned_adds_the_profile_to_the_one_in_use_and_takes_it_back() {
    let outcome = run("tuned.sh");
    for start in ["ratios", "sizes"] {
        assert_cap(&outcome, &format!("cap_from_{start}"), CAP);
    }
}
