//! What a file lies on, and so how its write-back can be steered.

use std::path::Path;

use unstall_host::block::Disk;
use unstall_host::mounts::{Mount, Mounts};
use unstall_host::{DeviceNumber, Root};

/// A file system or raw device that the job writes to.
#[derive(Debug)]
pub struct Volume {
    /// The number that its files report.
    pub device: DeviceNumber,
    /// `None` for a raw device, or a file system that is mounted only inside the job.
    pub mount: Option<Mount>,
    pub disk: Option<Disk>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The page cache writes it to a block device.
    Local,
    /// As `Local`, but the pages belong to a file underneath, which only some calls reach.
    Overlay,
    /// The page cache writes it to a server, which keeps it in memory until asked to commit.
    Nfs,
    /// Another server, a daemon or a cache of its own decides when it is written.
    Foreign,
}

impl Kind {
    /// `None` if it is never written back at all.
    pub fn of(mount: &Mount) -> Option<Self> {
        match mount.fs_type.as_str() {
            _ if mount.is_memory() => None,
            "overlay" => Some(Self::Overlay),
            "btrfs" => Some(Self::Local),
            "nfs" | "nfs4" => Some(Self::Nfs),
            "fuseblk" => Some(Self::Foreign),
            _ if mount.device.is_block() => Some(Self::Local),
            _ => Some(Self::Foreign),
        }
    }
}

impl Volume {
    /// The volume numbered `device`, on which `path` lies. `None` if it is memory.
    pub fn find(root: &Root, device: DeviceNumber, path: &Path) -> Option<Self> {
        let mounts = Mounts::read(root).unwrap_or_default();
        let containing = mounts.containing(path);
        if containing.is_some_and(Mount::is_memory) && device.is_block() && path.starts_with("/dev")
        {
            let disk = Disk::numbered(root, device);
            return Some(Self { device, mount: None, disk, kind: Kind::Local });
        }
        // Files on btrfs and overlayfs report numbers that are not in the mount table.
        let renumbers = |mount: &&Mount| matches!(mount.fs_type.as_str(), "btrfs" | "overlay");
        let mount = containing
            .filter(|mount| mount.device == device)
            .or_else(|| mounts.iter().find(|mount| mount.device == device))
            .or(containing.filter(renumbers));
        let (disk, kind) = match mount {
            Some(mount) => (Disk::under(root, &mounts, mount), Kind::of(mount)?),
            None => (Disk::numbered(root, device), device.is_block().then_some(Kind::Local)?),
        };
        Some(Self { device, mount: mount.cloned(), disk, kind })
    }

    /// Whether a FUSE daemon serves it, from no device of its own.
    pub fn is_fuse(&self) -> bool {
        self.mount.as_ref().is_some_and(|mount| mount.fs_type.split('.').next() == Some("fuse"))
    }

    /// Volumes with the same name share a lane.
    pub fn lane_name(&self) -> String {
        match (&self.disk, &self.mount) {
            (Some(disk), _) if self.kind != Kind::Foreign => disk.name.clone(),
            (_, Some(mount)) => mount.point.to_string_lossy().into_owned(),
            _ => self.device.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_page_cache_writes_to_a_disk_or_nfs_is_paced() {
        let mounts = Mounts::parse(
            b"1 0 8:1 / /a rw - newfs /dev/sda1 rw\n\
              2 0 0:40 / /b rw - zfs tank/b rw\n\
              3 0 0:41 / /c rw - newfs none rw\n\
              4 0 8:2 / /d rw - fuseblk /dev/sda2 rw\n\
              5 0 0:42 / /e rw - tmpfs tmpfs rw\n\
              6 0 0:43 / /f rw - nfs4 server:/ rw\n",
        );
        let kinds: Vec<_> = mounts.iter().map(Kind::of).collect();
        let foreign = Some(Kind::Foreign);
        assert_eq!(kinds, [Some(Kind::Local), foreign, foreign, foreign, None, Some(Kind::Nfs)]);
    }
}
