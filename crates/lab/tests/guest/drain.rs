//! `unstall drain` on a whole machine: a removable disk, a slow one and a dead mount.

use unstall_core::{Bytes, Rate};
use unstall_lab::{Guest, Kernel, unstall_binary};

use crate::script;

fn covers_the_machine(kernel: Kernel) {
    let unstall = unstall_binary().unwrap();
    let guest = Guest::new(kernel).disk(Bytes::mib(512), Rate::mib_per_s(5));
    let outcome = guest.binaries(unstall.parent().unwrap()).run(&script("drain.sh"), &[]);
    let outcome = outcome.and_then(|outcome| outcome.success()).unwrap_or_else(|e| panic!("{e:#}"));
    println!("{}", outcome.output);
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn covers_the_machine_on_6_1() {
    covers_the_machine(Kernel::V6_1);
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn covers_the_machine_on_6_12() {
    covers_the_machine(Kernel::V6_12);
}
