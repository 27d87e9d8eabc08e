//! `run`, `drain` and the writer library commit to NFS as they go, and the job notices nothing.

use unstall_core::{Bytes, Rate};
use unstall_lab::{Guest, Kernel, copy_example, unstall_binary};

use crate::script;
use crate::support::Boot;

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn data_is_committed_as_it_is_written_and_errors_stay_with_the_job() {
    unstall_binary().unwrap();
    copy_example().unwrap();
    let kernel = Kernel::V6_12;
    let guest = Guest::new(kernel).disk(Bytes::mib(256), Rate::mib_per_s(5));
    let outcome = guest.run(&script("nfs_run.sh"), &["12"]).unwrap().success().unwrap();
    println!("{}", outcome.output);
    let boot = Boot { kernel, outcome };
    for name in ["both", "library"] {
        boot.assert_held(name, Bytes::mib(10));
    }
    // The kernel alone commits such a file once.
    for name in ["both", "library", "drain"] {
        assert!(boot.outcome.figure(&format!("{name}_commits")).unwrap() >= 3, "{name}");
    }
    assert_eq!(boot.outcome.figure("full_status").unwrap(), 1);
    assert!(boot.note("dd").unwrap().ends_with("No space left on device"));
}
