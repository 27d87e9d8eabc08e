//! `unstall check` and `unstall tune` on the kernel's NFS server and client.

use unstall_core::{Bytes, Rate};
use unstall_lab::{Guest, Kernel, Outcome, unstall_binary};

use crate::script;

#[test]
#[ignore = "guest tier: needs QEMU, Debian's kernels and the NFS server"]
fn finds_applies_persists_and_undoes() {
    let unstall = unstall_binary().unwrap();
    let guest = Guest::new(Kernel::V6_12)
        .disk(Bytes::mib(256), Rate::mib_per_s(100))
        .binaries(unstall.parent().unwrap());
    let outcome = guest.run(&script("nfs_tune.sh"), &[]).and_then(Outcome::success);
    let outcome = outcome.unwrap_or_else(|error| panic!("{error:#}"));
    println!("{}", outcome.output);

    for name in ["cap_applied", "cap_remounted", "cap_by_script"] {
        let cap = Bytes(outcome.figure(name).unwrap());
        assert!((Bytes::mib(32)..Bytes::mib(48)).contains(&cap), "{name} is {cap}");
    }
}
