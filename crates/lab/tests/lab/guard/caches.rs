//! Guard flushes a disk's volatile cache after a flood's windows.

use super::support::{Guard, shell};
use crate::run::caches::{SIZE, assert_flushed_in_company, cached};
use crate::run::support::{Kit, succeed};

#[test]
#[ignore = "lab tier: needs root"]
fn little_is_unflushed_beside_another_writer() {
    let (kit, disk) = (Kit::new(SIZE), cached());
    let guard = Guard::pacing(&disk, "");
    let mut copy = shell(&kit, &disk, "dd if=$SOURCE of=copy bs=64K conv=fsync status=none");
    assert_flushed_in_company(&disk, || succeed(&mut copy));
    assert!(!guard.status().to_string().contains("no longer flushed"));
}
