//! `unstall tune` and `unstall undo` on a whole machine: host-wide limits, stacks, sysctl and udev.

use unstall_core::{Bytes, Rate};
use unstall_lab::Kernel;

use crate::support::on_both_kernels;

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn applies_persists_and_undoes() {
    let boots = on_both_kernels("tune.sh", &[], |guest| {
        (0..5).fold(guest, |guest, _| guest.disk(Bytes::mib(256), Rate::mib_per_s(100)))
    });
    for boot in boots.iter().filter(|boot| boot.kernel != Kernel::V6_1) {
        // The kernel rounds a cap to a share of the host's limit.
        let (applied, replugged) = (boot.bytes("cap_applied"), boot.bytes("cap_replugged"));
        assert!(applied.0.abs_diff(replugged.0) < applied.0 / 10, "{applied}, then {replugged}");
        assert_eq!(boot.outcome.figure("strict_replugged").unwrap(), 1);
    }
}
