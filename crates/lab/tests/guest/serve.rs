//! `unstall serve` under the kernel's own NBD client.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_lab::{Guest, Kernel, Outcome, unstall_binary};

use crate::script;

#[test]
#[ignore = "guest tier: needs QEMU, Debian's kernels and nbd-client"]
fn ext4_survives_memory_pressure_and_a_modelled_power_cut() {
    let unstall = unstall_binary().unwrap();
    let guest = Guest::new(Kernel::V6_12)
        .memory(Bytes::mib(256))
        .disk(Bytes::mib(512), Rate::mib_per_s(15))
        // A deadlock in reclaim ends here.
        .timeout(Duration::from_secs(180))
        .binaries(unstall.parent().unwrap());
    let outcome = guest.run(&script("serve.sh"), &[]).and_then(Outcome::success);
    let outcome = outcome.unwrap_or_else(|error| panic!("{error:#}"));
    println!("{}", outcome.output);

    let figure = |name| outcome.figure(name).unwrap();
    assert!(Bytes(figure("locked")) >= Bytes::mib(16), "the cache is not locked in memory");
    assert!(figure("pages_scanned") > 4096, "memory was never short");
    assert!(figure("whole_files") >= 8);
}
