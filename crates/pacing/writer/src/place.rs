//! What a file lies on, and so how its write-back can be steered.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::fs::FileType;
use unstall_host::block::Disk;
use unstall_host::mounts::Mounts;
use unstall_host::storage::Storage;
use unstall_host::{DeviceNumber, Root};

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
    /// A pipe, a socket or a terminal counts as memory: never written back, and never durable.
    pub storage: Storage,
    /// The disk's name, or failing that the file system's number.
    pub device: String,
}

impl Place {
    pub fn find(root: &Root, fd: BorrowedFd, volume: Volume) -> Self {
        let (number, mount, mounts) = match volume {
            Volume::Stream => {
                return Self { storage: Storage::Memory, device: "stream".into() };
            }
            Volume::Raw(number) => (number, None, Mounts::default()),
            Volume::FileSystem(number) => {
                let mounts = Mounts::read(root).unwrap_or_default();
                (number, mount_id(root, fd).and_then(|id| mounts.by_id(id)).cloned(), mounts)
            }
        };
        let (storage, disk, number) = match mount {
            Some(mount) => (Storage::of(&mount), Disk::under(root, &mounts, &mount), mount.device),
            None if number.is_block() => (Storage::Block, Disk::numbered(root, number), number),
            // A memfd is on no visible mount, and only files in memory have seals.
            None if rustix::fs::fcntl_get_seals(fd).is_ok() => (Storage::Memory, None, number),
            None => (Storage::Remote, None, number),
        };
        let device = disk.as_ref().map_or_else(|| number.to_string(), |disk| disk.name.clone());
        Self { storage, device }
    }
}

fn mount_id(root: &Root, fd: BorrowedFd) -> Option<u64> {
    let info = root.text(format!("proc/thread-self/fdinfo/{}", fd.as_raw_fd())).ok()?;
    info.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim().parse().ok()
}
