//! What unstall assumes of the kernel's cgroups and of the readers of system files.

use unstall_core::{Bytes, Rate};
use unstall_lab::{Guest, Kernel, Outcome, unstall_binary};

use crate::script;
use crate::support::Boot;

#[test]
#[ignore = "guest tier: needs QEMU, Debian's kernels, systemd, procps, exportfs and jq"]
fn rootless_containers_and_system_files_are_taken_as_the_system_takes_them() {
    let (unstall, kernel) = (unstall_binary().unwrap(), Kernel::V6_12);
    let guest = Guest::new(kernel)
        .disk(Bytes::mib(256), Rate::mib_per_s(100))
        .binaries(unstall.parent().unwrap());
    let outcome = guest.run(&script("outside.sh"), &[]).and_then(Outcome::success);
    let boot = Boot { kernel, outcome: outcome.unwrap_or_else(|error| panic!("{error:#}")) };
    println!("{}", boot.outcome.output);

    assert_eq!(boot.bytes("cap_beside_idle"), Bytes::mib(32));
    // To be left with 16 of its 128 MiB, the writer needs a cap of an eighth of the guest's memory.
    let cap = boot.bytes("cap_beside_writer");
    assert!((Bytes::mib(80)..Bytes::mib(128)).contains(&cap), "{cap}");

    assert_eq!(boot.note("sysctl findings"), Some(""));
    assert_eq!(boot.note("async to exportfs"), Some("/srv/crlf"));
    assert_eq!(boot.note("async to check"), Some("/srv/crlf"));
}
