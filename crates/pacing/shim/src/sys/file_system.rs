//! The kinds of file system that the shim treats differently.

use super::{by_processor, call};

const FSTATFS: usize = by_processor(138, 44);
const PRLIMIT: usize = by_processor(302, 261);
const RLIMIT_FSIZE: usize = 1;

const BTRFS: u32 = 0x9123_683e;
const EXFAT: u32 = 0x2011_bab0;
const EXT4: u32 = 0xef53;
const F2FS: u32 = 0xf2f5_2010;
const OVERLAY: u32 = 0x794c_7630;
const VFAT: u32 = 0x4d44;
const XFS: u32 = 0x5846_5342;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// On a local disk, where a copy always moves the data.
    Plain,
    /// On a local disk, where a copy may share its blocks with the original.
    Sharing,
    Other,
}

/// Whether this process may make files only up to some size.
#[inline(never)]
pub fn has_size_limit() -> bool {
    let mut limits = [0u64; 2];
    // SAFETY: `limits` has the size of a `struct rlimit64`, and no new ones are given.
    unsafe { call(PRLIMIT, [0, RLIMIT_FSIZE, 0, limits.as_mut_ptr() as usize]) };
    limits[0] != u64::MAX
}

/// Of the file system that `fd` is on.
#[inline(never)]
pub fn kind(fd: i32) -> Kind {
    let mut status = [0u64; 15];
    // SAFETY: `status` has the size of a `struct statfs`, which begins with the type.
    unsafe { call(FSTATFS, [fd as usize, status.as_mut_ptr() as usize]) };
    match status[0] as u32 {
        EXT4 | EXFAT | F2FS | VFAT => Kind::Plain,
        BTRFS | OVERLAY | XFS => Kind::Sharing,
        _ => Kind::Other,
    }
}
