//! The guest itself: what it offers, and what comes back from it.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_lab::{Guest, Kernel};

use crate::script;

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn both_kernels_offer_disks_and_modules_and_return_output_and_status() {
    let speed = Rate::mib_per_s(10);
    let words = r#"it's "two" $words"#;
    for kernel in Kernel::ALL {
        let guest = Guest::new(kernel).disk(Bytes::mib(64), speed).disk(Bytes::mib(32), speed);
        let outcome = guest.run(&script("machine.sh"), &[&kernel.to_string(), words, "7"]).unwrap();
        assert_eq!(outcome.status, 7, "Linux {kernel}: {}", outcome.output);
        assert!(outcome.output.contains(&format!("words: {words}\n")), "{}", outcome.output);
        let sizes = ["vda_bytes", "vdb_bytes"].map(|name| Bytes(outcome.figure(name).unwrap()));
        assert_eq!(sizes, [Bytes::mib(64), Bytes::mib(32)]);
    }
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn a_guest_that_runs_out_of_time_is_an_error() {
    let guest = Guest::new(Kernel::V6_1).timeout(Duration::ZERO);
    let error = guest.run(&script("machine.sh"), &[]).unwrap_err().to_string();
    assert!(error.contains("did not finish"), "{error}");
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn a_guest_that_gives_no_sign_of_life_counts_as_frozen() {
    let guest = Guest::new(Kernel::V6_1).silence_max(Duration::ZERO);
    let error = guest.run(&script("machine.sh"), &[]).unwrap_err().to_string();
    assert!(error.contains("no sign of life"), "{error}");
}
