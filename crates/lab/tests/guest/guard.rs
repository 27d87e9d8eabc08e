//! `unstall guard` on a whole machine: its unit under a real systemd, and what it may change.

use unstall_core::{Bytes, Rate};

use crate::support::on_both_kernels;

const UNIT: &str = include_str!("../../../../packaging/unstall-guard.service");

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn the_unit_guards_reloads_and_restores() {
    let boots = on_both_kernels("guard.sh", &[UNIT], |guest| {
        guest.disk(Bytes::mib(256), Rate::mib_per_s(8))
    });
    for boot in boots {
        assert_eq!(boot.note("stopped"), Some("success"), "Linux {}", boot.kernel);
    }
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn it_keeps_to_its_scope_and_remembers_speeds() {
    let boots = on_both_kernels("guard_scope.sh", &[], |guest| {
        guest.disk(Bytes::mib(256), Rate::mib_per_s(12))
    });
    for boot in boots {
        assert_eq!(boot.note("restored"), Some("all"), "Linux {}", boot.kernel);
    }
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn an_unwrapped_copy_is_held_on_every_stack() {
    let stacks = ["ext4", "xfs", "btrfs", "overlay", "vfat", "exfat", "raid1", "dm"];
    let boots = on_both_kernels("guard_stacks.sh", &[&["32"], &stacks[..]].concat(), |guest| {
        let (size, speed) = (Bytes::mib(400), Rate::mib_per_s(8));
        guest.disk(size, speed).disk(size, speed)
    });
    for boot in boots {
        stacks.iter().for_each(|stack| boot.assert_written(stack, Bytes::mib(20)));
    }
}
