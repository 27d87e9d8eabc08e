//! Guard flushes a disk's volatile cache after a flood's windows.

use std::os::unix::process::CommandExt;

use super::support::{Guard, shell};
use crate::run::caches::{SIZE, assert_flushed_in_company, cached};
use crate::run::support::{Kit, succeed};

#[test]
#[ignore = "lab tier: needs root"]
fn little_is_unflushed_beside_another_writer() {
    let (kit, disk) = (Kit::new(SIZE), cached());
    let guard = Guard::pacing(&disk, "");
    // Guard knows a neighbour once it has been writing for about half a second.
    let mut copy =
        shell(&kit, &disk, "sleep 1; dd if=$SOURCE of=copy bs=64K conv=fsync status=none");
    // Writers of one process group count as one flood.
    copy.current_dir(disk.path()).process_group(0);
    assert_flushed_in_company(&disk, || succeed(&mut copy));
    kit.assert_copied(&disk.path().join("copy"));
    assert!(!guard.status().to_string().contains("no longer flushed"));
}
