//! What a file lies on, and so how its write-back can be steered.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::fs::FileType;
use unstall_host::block::Disk;
use unstall_host::mounts::{Mount, Mounts};
use unstall_host::{DeviceNumber, Root};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `sync_file_range` reaches its pages: a local file system or a raw device.
    Ranged,
    /// As `Ranged`, but the server holds what was sent in memory, until it is committed.
    Nfs,
    /// Its pages belong to a file underneath, which only some calls reach.
    Overlay,
    /// A daemon or a cache of its own decides when it is written. It can only be synced.
    Foreign,
    /// A pipe, a socket, a terminal or memory: never written back, and never durable.
    Volatile,
}

impl Kind {
    fn of(mount: &Mount) -> Self {
        match mount.fs_type.as_str() {
            _ if mount.is_memory() => Self::Volatile,
            "overlay" => Self::Overlay,
            "btrfs" => Self::Ranged,
            "nfs" | "nfs4" => Self::Nfs,
            "fuseblk" => Self::Foreign,
            _ if mount.device.is_block() => Self::Ranged,
            _ => Self::Foreign,
        }
    }

    pub fn is_paced(self) -> bool {
        matches!(self, Self::Ranged | Self::Nfs | Self::Overlay)
    }
}

/// Files with the same volume have the same [`Place`], and it takes one system call to learn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Volume {
    FileSystem(DeviceNumber),
    Raw(DeviceNumber),
    Stream,
}

impl Volume {
    pub fn of(fd: BorrowedFd) -> io::Result<Self> {
        let stat = rustix::fs::fstat(fd)?;
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile | FileType::Directory => {
                Self::FileSystem(DeviceNumber::from_raw(stat.st_dev))
            }
            FileType::BlockDevice => Self::Raw(DeviceNumber::from_raw(stat.st_rdev)),
            _ => Self::Stream,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Place {
    pub kind: Kind,
    /// The disk's name, or failing that the file system's number.
    pub device: String,
}

impl Place {
    pub fn find(root: &Root, fd: BorrowedFd, volume: Volume) -> Self {
        let (number, mount, mounts) = match volume {
            Volume::Stream => {
                return Self { kind: Kind::Volatile, device: "stream".into() };
            }
            Volume::Raw(number) => (number, None, Mounts::default()),
            Volume::FileSystem(number) => {
                let mounts = Mounts::read(root).unwrap_or_default();
                (number, mount_id(root, fd).and_then(|id| mounts.by_id(id)).cloned(), mounts)
            }
        };
        let (kind, disk, number) = match mount {
            Some(mount) => (Kind::of(&mount), Disk::under(root, &mounts, &mount), mount.device),
            None if number.is_block() => (Kind::Ranged, Disk::numbered(root, number), number),
            // A memfd is on no visible mount, and only files in memory have seals.
            None if rustix::fs::fcntl_get_seals(fd).is_ok() => (Kind::Volatile, None, number),
            None => (Kind::Foreign, None, number),
        };
        let device = disk.as_ref().map_or_else(|| number.to_string(), |disk| disk.name.clone());
        Self { kind, device }
    }
}

fn mount_id(root: &Root, fd: BorrowedFd) -> Option<u64> {
    let info = root.text(format!("proc/thread-self/fdinfo/{}", fd.as_raw_fd())).ok()?;
    info.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_system_gets_the_calls_that_reach_its_pages() {
        for (number, fs_type, kind) in [
            ("8:1", "ext4", Kind::Ranged),
            ("0:40", "btrfs", Kind::Ranged),
            ("0:41", "nfs4", Kind::Nfs),
            ("0:42", "overlay", Kind::Overlay),
            ("0:43", "zfs", Kind::Foreign),
            ("8:2", "fuseblk", Kind::Foreign),
            ("0:44", "tmpfs", Kind::Volatile),
        ] {
            let mounts = Mounts::parse(format!("7 1 {number} / /m rw - {fs_type} x rw").as_bytes());
            assert_eq!(Kind::of(mounts.by_id(7).unwrap()), kind, "{fs_type}");
        }
    }
}
