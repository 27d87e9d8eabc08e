//! The families of file system, by the type that a mount table names.

const MEMORY_TYPES: &str = "autofs binfmt_misc bpf cgroup cgroup2 configfs debugfs devpts \
    devtmpfs efivarfs fusectl hugetlbfs mqueue nfsd nsfs proc pstore ramfs rootfs \
    rpc_pipefs securityfs selinuxfs sysfs tmpfs tracefs";

/// File systems whose write-back works alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Its files live in memory, or the kernel makes them up.
    Memory,
    /// overlayfs.
    Overlay,
    /// btrfs, which may span several devices.
    Btrfs,
    /// It runs a cache of its own, as ZFS does.
    OwnCache,
    /// FUSE without a block device.
    Fuse,
    /// FUSE on a block device, as with ntfs-3g.
    FuseBlock,
    /// FUSE whose daemon runs outside a virtual machine.
    Virtiofs,
    /// Any version of NFS.
    Nfs,
    /// Another that is known to have a server.
    Network,
    /// Any other, such as ext4.
    Other,
}

impl Family {
    /// That of `fs_type`, which may have a subtype, as `fuse.sshfs` and `fuseblk.ntfs` do.
    pub fn of(fs_type: &str) -> Self {
        match fs_type.split('.').next().unwrap_or_default() {
            "overlay" => Self::Overlay,
            "btrfs" => Self::Btrfs,
            "bcachefs" | "ubifs" | "zfs" => Self::OwnCache,
            "fuse" => Self::Fuse,
            "fuseblk" => Self::FuseBlock,
            "virtiofs" => Self::Virtiofs,
            "nfs" | "nfs4" => Self::Nfs,
            "9p" | "afs" | "ceph" | "cifs" | "lustre" | "smb3" => Self::Network,
            name if MEMORY_TYPES.split(' ').any(|known| known == name) => Self::Memory,
            _ => Self::Other,
        }
    }

    /// Whether it is known to be served over a network.
    pub fn is_network(self) -> bool {
        matches!(self, Self::Nfs | Self::Network)
    }

    /// Whether the kernel gives it a strict cap of 1% when it is mounted, as it does all of FUSE.
    pub fn starts_capped(self) -> bool {
        matches!(self, Self::Fuse | Self::FuseBlock | Self::Virtiofs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subtype_does_not_change_the_family() {
        for (fs_type, family) in [
            ("fuseblk", Family::FuseBlock),
            ("fuseblk.ntfs", Family::FuseBlock),
            ("fuse.nfs", Family::Fuse),
            ("fuse.a.b", Family::Fuse),
            ("fusectl", Family::Memory),
            ("nfsd", Family::Memory),
            ("smb3", Family::Network),
            ("", Family::Other),
        ] {
            assert_eq!(Family::of(fs_type), family, "{fs_type}");
        }
    }
}
