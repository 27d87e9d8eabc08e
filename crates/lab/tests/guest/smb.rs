//! `unstall check` and `unstall tune` on mounts whose backing device is named by their type.

use unstall_core::Bytes;
use unstall_lab::{Guest, Kernel, Outcome, unstall_binary};

use crate::script;

#[test]
#[ignore = "guest tier: needs QEMU, Debian's kernels, Samba and jq"]
fn a_cap_is_set_found_and_undone() {
    let unstall = unstall_binary().unwrap();
    let guest = Guest::new(Kernel::V6_12).binaries(unstall.parent().unwrap());
    let outcome = guest.run(&script("smb.sh"), &[]).and_then(Outcome::success);
    let outcome = outcome.unwrap_or_else(|error| panic!("{error:#}"));
    println!("{}", outcome.output);

    let size = |name| Bytes(outcome.figure(name).unwrap());
    for name in ["tuned_cap", "tuned_checked", "by_hand_checked", "9p_checked"] {
        assert!((Bytes::mib(39)..Bytes::mib(42)).contains(&size(name)), "{name} is {}", size(name));
    }
    assert!(size("stock_cap") > Bytes::mib(600), "the other share has {}", size("stock_cap"));
}
