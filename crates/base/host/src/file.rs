//! One file's pages in the cache: counting them, starting their write-back and waiting for it.
//!
//! Nothing here consumes a write-back error, so the file's owner still gets it from `fsync`. That
//! rules out the WAIT flags of `sync_file_range`, which mark an error as seen.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::LazyLock;

use rustix::fs::{Advice, AtFlags, CWD, FileType, Mode, OFlags, StatxFlags};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use unstall_core::Bytes;

#[doc(no_inline)]
pub use self::{CacheStat as Census, cachestat as census};
use crate::DeviceNumber;

/// The longest range that [`flush_holding`] takes at once.
pub const FLUSH_RANGE_MAX: Bytes = Bytes::mib(256);

/// The largest unit that the page cache writes and drops whole, on common machines.
pub const FOLIO_MAX: u64 = 2 << 20;

/// The size of a page in the cache.
pub fn page() -> u64 {
    rustix::param::page_size() as u64
}

/// What tells one file from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    /// The file system, or for a device node the device itself.
    pub device: DeviceNumber,
    /// The inode.
    pub inode: u64,
}

/// A regular file or block device that still has a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// Which.
    pub id: FileId,
    /// Its length; `None` for a device.
    pub size: Option<u64>,
    /// Differs after a write, as finely as the file system keeps time.
    pub stamp: (i64, u32),
}

impl Status {
    /// Of what `path` leads to. A network file system is not asked, and flushes nothing.
    pub fn at(path: &Path) -> Option<Self> {
        Self::read(CWD, path, AtFlags::empty())
    }

    /// Of an open file.
    pub fn of(file: impl AsFd) -> Option<Self> {
        Self::read(file, Path::new(""), AtFlags::EMPTY_PATH)
    }

    fn read(folder: impl AsFd, path: &Path, flags: AtFlags) -> Option<Self> {
        let flags = flags | AtFlags::STATX_DONT_SYNC;
        let stat = rustix::fs::statx(folder, path, flags, StatxFlags::BASIC_STATS).ok()?;
        let (major, minor, size) = match FileType::from_raw_mode(stat.stx_mode.into()) {
            FileType::BlockDevice => (stat.stx_rdev_major, stat.stx_rdev_minor, None),
            FileType::RegularFile if stat.stx_nlink > 0 => {
                (stat.stx_dev_major, stat.stx_dev_minor, Some(stat.stx_size))
            }
            _ => return None,
        };
        let id = FileId { device: DeviceNumber { major, minor }, inode: stat.stx_ino };
        Some(Self { id, size, stamp: (stat.stx_mtime.tv_sec, stat.stx_mtime.tv_nsec) })
    }
}

/// Opens `path` read-only, for direct I/O if it can be, provided that it still is the file `id`.
///
/// The identity is checked before the file is really opened, so a path that somebody has swapped
/// for a pipe or a device node does nothing. The access time is left alone where that is allowed.
pub fn reopen(path: &Path, id: FileId) -> io::Result<File> {
    let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    if Status::of(&handle).is_none_or(|status| status.id != id) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let link = format!("/proc/self/fd/{}", handle.as_raw_fd());
    let mut wishes = OFlags::DIRECT | OFlags::NOATIME;
    loop {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | wishes;
        match rustix::fs::open(&link, flags, Mode::empty()) {
            Err(Errno::PERM) if wishes.contains(OFlags::NOATIME) => wishes -= OFlags::NOATIME,
            Err(Errno::INVAL) if wishes.contains(OFlags::DIRECT) => wishes -= OFlags::DIRECT,
            opened => return Ok(opened?.into()),
        }
    }
}

/// A range's pages in the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheStat {
    /// All of them.
    pub cached: Bytes,
    /// Those waiting to be sent to the device.
    pub dirty: Bytes,
    /// Those sent, and not yet finished.
    pub writeback: Bytes,
}

/// Counts the pages of `range`, in time proportional to those cached. Needs Linux 6.5.
pub fn cachestat(file: impl AsFd, range: Range<u64>) -> io::Result<CacheStat> {
    const CACHESTAT: libc::c_long = 451;
    if range.is_empty() {
        return Ok(CacheStat::default());
    }
    let (query, mut pages) = ([range.start, range.end - range.start], [0u64; 5]);
    let fd = file.as_fd().as_raw_fd();
    // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`.
    if unsafe { libc::syscall(CACHESTAT, fd, query.as_ptr(), pages.as_mut_ptr(), 0) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let [cached, dirty, writeback, ..] = pages.map(|count| Bytes(count * page()));
    Ok(CacheStat { cached, dirty, writeback })
}

/// Sends the dirty pages of `range` to the device, without waiting. Does nothing on overlayfs.
pub fn start_writeback(file: impl AsFd, range: Range<u64>) -> io::Result<()> {
    if range.is_empty() {
        return Ok(());
    }
    let (fd, length) = (file.as_fd().as_raw_fd(), range.end - range.start);
    let flags = libc::SYNC_FILE_RANGE_WRITE;
    // SAFETY: the call takes no pointers.
    match unsafe { libc::sync_file_range(fd, range.start as _, length as _, flags) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Drops the clean pages of `range` and starts write-back of the dirty ones, on overlayfs too.
pub fn evict(file: impl AsFd, range: Range<u64>) -> io::Result<()> {
    let Some(length) = NonZeroU64::new(range.end.saturating_sub(range.start)) else {
        return Ok(());
    };
    Ok(rustix::fs::fadvise(file, range.start, Some(length), Advice::DontNeed)?)
}

/// Writes back `range` of a file from [`reopen`] and waits, while any writer of the file waits too.
///
/// This is a direct read into memory that cannot be written. Before it reads, the file system takes
/// the inode's lock and flushes the range; then the read fails on the buffer without touching the
/// disk. No manual promises any of that, so the caller checks that the range came out clean.
pub fn flush_holding(file: impl AsFd, range: Range<u64>) -> io::Result<()> {
    static NOWHERE: LazyLock<Option<usize>> = LazyLock::new(|| {
        let (length, flags) = (FLUSH_RANGE_MAX.0 as usize, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: a fresh mapping at an address of the kernel's choice.
        let map = unsafe {
            rustix::mm::mmap_anonymous(std::ptr::null_mut(), length, ProtFlags::empty(), flags)
        };
        map.ok().map(|address| address as usize)
    });
    let Some(buffer) = *NOWHERE else { return Ok(()) };
    let length = range.end.saturating_sub(range.start).min(FLUSH_RANGE_MAX.0) as usize;
    let fd = file.as_fd().as_raw_fd();
    // SAFETY: the buffer is mapped for `length` bytes, and the kernel cannot write to it.
    if unsafe { libc::pread64(fd, buffer as *mut _, length, range.start as _) } >= 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    if is_write_failure(&error) { Err(error) } else { Ok(()) }
}

/// Whether `error` says that data could not be written, rather than that a hint was not taken.
pub fn is_write_failure(error: &io::Error) -> bool {
    use libc::{EDQUOT, EIO, ENODEV, ENOSPC, ENXIO, ESTALE};
    matches!(error.raw_os_error(), Some(EIO | ENOSPC | EDQUOT | ENODEV | ENXIO | ESTALE))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_the_same_file_is_reopened() {
        let folder = tempfile::tempdir().unwrap();
        let (path, other) = (folder.path().join("a"), folder.path().join("b"));
        fs::write(&path, "one").unwrap();
        fs::write(&other, "two").unwrap();
        let id = Status::at(&path).unwrap().id;
        let file = reopen(&path, id).unwrap();
        assert_eq!(Status::of(&file).unwrap().size, Some(3));

        fs::rename(&other, &path).unwrap();
        assert_eq!(reopen(&path, id).unwrap_err().kind(), io::ErrorKind::NotFound);
        assert_eq!(Status::of(&file), None, "a deleted file has no status");
        assert_eq!(Status::at(folder.path()), None);
    }
}
