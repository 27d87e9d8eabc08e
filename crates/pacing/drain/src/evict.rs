//! Dropping one tree's clean pages from the cache.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;
use unstall_core::Bytes;
use unstall_host::file::{self, FileId, Status};
use unstall_host::mounts::Mounts;
use unstall_host::storage::Storage;
use unstall_host::{DeviceNumber, Root, process};

use crate::{Figure, Scope};

/// Reading the list of leases pauses file locking, so it is reused for this long.
const LEASES_AGE_MAX: Duration = Duration::from_millis(250);

/// What [`evict`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evicted {
    /// What left the cache. Host-wide where the kernel does not count a file's pages.
    pub dropped: Option<Figure>,
    /// What stayed, being mapped, dirty or in a memory file system; known if `dropped` is exact.
    pub kept: Option<Bytes>,
    /// Files whose pages were given up.
    pub files: u64,
    /// Files left alone because somebody holds a lease on them.
    pub leased: u64,
    /// Files and folders that could not be opened.
    pub unreadable: u64,
    /// Mounts that were not entered.
    pub mounts: u64,
}

/// Evicts the clean pages of a file, a block device, or the regular files below a folder.
pub fn evict(root: &Root, path: &Path) -> io::Result<Evicted> {
    let path = fs::canonicalize(path)?;
    let mounts = Mounts::read(root)?;
    let mut walk = Walk {
        root,
        points: mounts.iter().map(|mount| mount.point.as_path()).collect(),
        leases: (process::leased_inodes(root), Instant::now()),
        // On overlayfs the count is of the overlay's own pages, and it has none.
        counted: mounts
            .containing(&path)
            .is_none_or(|mount| Storage::of(mount) != Storage::Overlay)
            .then_some((Bytes::ZERO, Bytes::ZERO)),
        report: Evicted::default(),
    };
    let before = host_cache(root);
    match Status::at(&path) {
        Some(status) => walk.file(&path, status.id)?,
        None => walk.tree(open_folder(CWD, path.as_os_str())?, path),
    }
    let own = walk.counted.map(|(bytes, _)| Figure { bytes, scope: Scope::Own });
    let host = || Some(Figure { bytes: before? - host_cache(root)?, scope: Scope::Host });
    let kept = walk.counted.map(|(_, kept)| kept);
    Ok(Evicted { dropped: own.or_else(host), kept, ..walk.report })
}

struct Walk<'a> {
    root: &'a Root,
    points: HashSet<&'a Path>,
    leases: (HashSet<u64>, Instant),
    /// Dropped and kept, for as long as every file could be counted.
    counted: Option<(Bytes, Bytes)>,
    report: Evicted,
}

impl Walk<'_> {
    /// Goes from descriptor to descriptor, so a folder that is swapped for a link leads nowhere.
    fn tree(&mut self, top: Dir, mut path: PathBuf) {
        let mut open = vec![top];
        while let Some(folder) = open.last_mut() {
            let entry = folder.read();
            let (Some(Ok(entry)), Ok(fd)) = (&entry, folder.fd()) else {
                self.report.unreadable += u64::from(entry.is_some());
                open.pop();
                path.pop();
                continue;
            };
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            path.push(name);
            match self.entry(fd, name, &path) {
                Ok(Some(below)) => {
                    open.push(below);
                    continue;
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    self.report.unreadable += 1;
                }
                _ => {}
            }
            path.pop();
        }
    }

    /// Evicts a file, or opens a folder.
    fn entry(&mut self, folder: BorrowedFd, name: &OsStr, path: &Path) -> io::Result<Option<Dir>> {
        // Known by name, because even a `stat` of a dead mount hangs.
        if self.points.contains(path) {
            self.report.mounts += 1;
            return Ok(None);
        }
        let status = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        match FileType::from_raw_mode(status.st_mode) {
            FileType::Directory => open_folder(folder, name).map(Some),
            FileType::RegularFile => {
                let id =
                    FileId { device: DeviceNumber::from_raw(status.st_dev), inode: status.st_ino };
                let link = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string());
                self.file(&link.join(name), id).map(|()| None)
            }
            _ => Ok(None),
        }
    }

    fn file(&mut self, path: &Path, id: FileId) -> io::Result<()> {
        if self.leases.1.elapsed() > LEASES_AGE_MAX {
            self.leases = (process::leased_inodes(self.root), Instant::now());
        }
        if self.leases.0.contains(&id.inode) {
            self.report.leased += 1;
            return Ok(());
        }
        let mut file = file::reopen(path, id)?;
        let length = file.seek(SeekFrom::End(0))?;
        let cached = || file::cachestat(&file, 0..length).ok().map(|pages| pages.cached);
        let before = cached();
        file::evict(&file, 0..length)?;
        self.report.files += 1;
        self.counted = self
            .counted
            .zip(before.zip(cached()))
            .map(|((dropped, kept), (before, after))| (dropped + (before - after), kept + after));
        Ok(())
    }
}

fn open_folder(parent: BorrowedFd, name: &OsStr) -> io::Result<Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let fd = match rustix::fs::openat(parent, name, flags | OFlags::NOATIME, Mode::empty()) {
        Err(Errno::PERM) => rustix::fs::openat(parent, name, flags, Mode::empty()),
        opened => opened,
    };
    Ok(Dir::new(fd?)?)
}

fn host_cache(root: &Root) -> Option<Bytes> {
    let counters = root.text("proc/vmstat").ok()?;
    let pages = counters.lines().find_map(|line| line.strip_prefix("nr_file_pages "))?;
    Some(Bytes(pages.parse::<u64>().ok()?.saturating_mul(file::page())))
}
