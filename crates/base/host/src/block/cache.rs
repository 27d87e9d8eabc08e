//! Flushing a disk's volatile cache without syncing anybody's file.
//!
//! A sync of a job's file would send its whole backlog, and take the report of its write errors.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};

use crate::DeviceNumber;

/// `statfs` numbers.
const BTRFS: u32 = 0x9123_683e;
const VFAT: u32 = 0x4d44;
const EXFAT: u32 = 0x2011_bab0;

/// Something of unstall's own on a file system, whose sync flushes the disk. It keeps the mount busy,
/// also for a remount as read-only.
#[derive(Debug)]
pub struct Lever {
    /// What it was made for.
    pub device: DeviceNumber,
    file: File,
    kind: u32,
    /// What a pull takes with nothing in the cache, once it has been pulled.
    own_time: Option<Duration>,
}

impl Lever {
    /// In `folder`, if that is on `device`. It is a file without a name. vfat and exFAT have none,
    /// but flush for a folder too.
    pub fn new(folder: &Path, device: DeviceNumber) -> io::Result<Self> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let place = File::from(rustix::fs::open(folder, flags | OFlags::PATH, Mode::empty())?);
        let found = DeviceNumber::from_raw(place.metadata()?.dev());
        if device.is_block() && found != device {
            return Err(io::ErrorKind::NotFound.into());
        }
        let kind = rustix::fs::fstatfs(&place)?.f_type as u32;
        let flags = match kind {
            VFAT | EXFAT => flags,
            _ => OFlags::TMPFILE | OFlags::WRONLY | OFlags::EXCL | OFlags::CLOEXEC,
        };
        let file = rustix::fs::openat(&place, ".", flags, Mode::RUSR | Mode::WUSR)?.into();
        Ok(Self { device, file, kind, own_time: None })
    }

    /// Whether the next pull may write something too, such as the making of its own file.
    pub fn writes(&self) -> bool {
        self.own_time.is_none() || matches!(self.kind, BTRFS | VFAT | EXFAT)
    }

    /// Returns once all that the disk has acknowledged is on its medium, with the time that took
    /// beyond the lever's own work.
    pub fn pull(&mut self) -> io::Result<Duration> {
        let time = self.timed()?;
        let own = match self.own_time {
            Some(own) => own,
            // btrfs commits its log for each pull, which would pass for a cache that needs flushing.
            None if self.kind == BTRFS => self.timed()?.min(self.timed()?),
            None => Duration::ZERO,
        };
        self.own_time = Some(own);
        Ok(time.saturating_sub(own))
    }

    fn timed(&self) -> io::Result<Duration> {
        let began = Instant::now();
        // btrfs does nothing for a clean file. A lack of room for this byte is no fault of the disk.
        if self.kind == BTRFS && self.file.write_at(&[0], 0).is_err() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        self.file.sync_data().map(|()| began.elapsed())
    }

    /// Writes everything on the file system. Whoever opens a file later is not told of an error.
    pub fn sync_all(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.file)?)
    }
}

/// Whether `error` from a flush means that the disk may have lost what it had acknowledged. A later
/// flush need not say so again. A lack of space concerns only the lever's own file.
pub fn is_disk_failure(error: &io::Error) -> bool {
    let is_space =
        matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
    // No remount succeeds while a lever is open, so this is a file system that has given up.
    let is_aborted = error.kind() == io::ErrorKind::ReadOnlyFilesystem;
    is_aborted || (crate::file::is_write_failure(error) && !is_space)
}
