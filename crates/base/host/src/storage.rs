//! Where a file system keeps its data, which decides how its write-back can be steered and synced.

use unstall_core::file_system::Family;

use crate::mounts::Mount;

/// What stands behind a mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Memory, or files that the kernel makes up. Nothing is ever written back.
    Memory,
    /// A block device, which the page cache writes to.
    Block,
    /// Another local file system. The pages belong to a file there, which only some calls reach.
    Overlay,
    /// A local device, behind a cache that the file system runs by itself, as ZFS does.
    OwnCache,
    /// A block device, which a FUSE daemon writes to, as ntfs-3g does.
    FuseBlock,
    /// Whatever a FUSE daemon chooses: other local files, or a server.
    Fuse,
    /// An NFS server, which keeps what it is sent in memory until it is asked to commit.
    Nfs,
    /// Another kind of server, or a file system that is not known and has no block device.
    Remote,
}

impl Storage {
    /// The storage behind `mount`.
    pub fn of(mount: &Mount) -> Self {
        match mount.family() {
            Family::Memory => Self::Memory,
            Family::Overlay => Self::Overlay,
            Family::Nfs => Self::Nfs,
            Family::FuseBlock => Self::FuseBlock,
            Family::Fuse => Self::Fuse,
            // It may span several devices, so it has a number of its own.
            Family::Btrfs => Self::Block,
            _ if mount.device.is_block() => Self::Block,
            Family::OwnCache => Self::OwnCache,
            Family::Virtiofs | Family::Network | Family::Other => Self::Remote,
        }
    }

    /// Whether write-back of a range can be started from outside, and waited for.
    pub fn is_paceable(self) -> bool {
        matches!(self, Self::Block | Self::Overlay | Self::Nfs)
    }

    /// Whether the data is known to stay on a device of this machine.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Block | Self::Overlay | Self::OwnCache | Self::FuseBlock)
    }

    /// Whether a daemon serves it. A daemon hears of `fsync`, but not of `syncfs`.
    pub fn is_fuse(self) -> bool {
        matches!(self, Self::Fuse | Self::FuseBlock)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mounts::Mounts;

    #[test]
    fn each_file_system_is_classed_by_its_type_or_else_by_its_number() {
        for (number, fs_type, storage) in [
            ("8:1", "ext4", Storage::Block),
            ("8:1", "newfs", Storage::Block),
            ("0:40", "btrfs", Storage::Block),
            ("0:41", "overlay", Storage::Overlay),
            ("0:42", "zfs", Storage::OwnCache),
            ("8:2", "fuseblk", Storage::FuseBlock),
            ("8:3", "fuseblk.ntfs", Storage::FuseBlock),
            ("0:43", "fuse.sshfs", Storage::Fuse),
            ("0:44", "nfs4", Storage::Nfs),
            ("0:45", "cifs", Storage::Remote),
            ("0:46", "newfs", Storage::Remote),
            ("0:47", "tmpfs", Storage::Memory),
        ] {
            let mounts = Mounts::parse(format!("7 1 {number} / /m rw - {fs_type} x rw").as_bytes());
            assert_eq!(Storage::of(mounts.by_id(7).unwrap()), storage, "{fs_type}");
        }
    }
}
