//! The floors and ceilings of dirty limits, for whoever judges or proposes one.

#[doc(hidden)]
pub mod policy;

use std::time::Duration;

use unstall_core::file_system::Family;
use unstall_core::{Bytes, Rate};

/// Below this, a limit slows ordinary work such as linking, which rewrites the same pages.
pub const FLOOR: Bytes = Bytes::mib(32);

/// btrfs puts off writing its metadata until 32 MiB of it is dirty. The kernel throttles from half
/// of a limit at the earliest, so a limit that is not well clear of twice that can hang writers.
pub const BTRFS_FLOOR: Bytes = Bytes::mib(128);

/// The least host-wide limit to propose: it is shared by all devices, and shrinks in containers.
pub const HOST_FLOOR: Bytes = Bytes::mib(256);

/// The least that a container should be left with.
pub const CGROUP_FLOOR: Bytes = Bytes::mib(16);

/// A backlog that takes longer than this to write is too large.
pub const LONGEST_DRAIN: Duration = Duration::from_secs(10);

/// An NFS client that waits longer than this for a COMMIT moves in stops and starts.
pub const LONGEST_COMMIT: Duration = Duration::from_secs(2);

/// From here on a full queue empties within a blink, and a short one only wastes parallelism.
pub const FAST: Rate = Rate::mib_per_s(400);

/// The least limit for a device that holds these types of file system.
pub fn floor<'a>(fs_types: impl IntoIterator<Item = &'a str>) -> Bytes {
    if fs_types.into_iter().any(|fs_type| Family::of(fs_type) == Family::Btrfs) {
        BTRFS_FLOOR
    } else {
        FLOOR
    }
}

/// What is left of a host-wide `limit` in a cgroup that may use `cgroup` of the host's `dirtyable`
/// memory: the kernel turns the limit into a fraction, rounded up to 1/4096, and applies that.
pub fn in_cgroup(limit: Bytes, dirtyable: Bytes, cgroup: Bytes) -> Bytes {
    let parts = (u128::from(limit.0) * 4096).div_ceil(u128::from(dirtyable.0.max(1))).min(4096);
    cgroup.min(dirtyable).scale(parts as f64 / 4096.0)
}

/// The host-wide limit that leaves such a cgroup with [`CGROUP_FLOOR`].
pub fn floor_for_cgroup(dirtyable: Bytes, cgroup: Bytes) -> Bytes {
    dirtyable.scale(CGROUP_FLOOR.0 as f64 / cgroup.min(dirtyable).max(CGROUP_FLOOR).0 as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_shrinks_with_the_container() {
        let (host, container) = (Bytes::mib(64 << 10), Bytes::mib(1024));
        assert_eq!(in_cgroup(Bytes::mib(256), host, container), Bytes::mib(4));
        assert_eq!(in_cgroup(floor_for_cgroup(host, container), host, container), CGROUP_FLOOR);
    }

    #[test]
    fn btrfs_raises_the_floor() {
        assert_eq!(floor(["ext4"]), FLOOR);
        assert_eq!(floor(["ext4", "btrfs"]), BTRFS_FLOOR);
    }
}
