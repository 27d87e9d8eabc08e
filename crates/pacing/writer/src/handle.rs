//! One open file: the system calls on it, and the error that it never forgets.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use unstall_host::DeviceNumber;
use unstall_host::block::cache::Lever;
use unstall_host::file;
use unstall_host::storage::Storage;

use crate::lock;

/// The first error, kept for good.
#[derive(Debug, Default)]
pub struct Fault(OnceLock<io::Error>);

impl Fault {
    fn keep(&self, error: &io::Error) {
        self.0.get_or_init(|| copy(error));
    }

    pub fn check(&self) -> io::Result<()> {
        self.0.get().map_or(Ok(()), |error| Err(copy(error)))
    }
}

fn copy(error: &io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(code) => io::Error::from_raw_os_error(code),
        None => io::Error::new(error.kind(), error.to_string()),
    }
}

#[derive(Debug)]
pub struct Handle {
    pub file: File,
    pub storage: Storage,
    pub fault: Fault,
    /// Of all the files of one `Pacer`, so that an error outlives its file.
    pub group: Arc<Fault>,
    /// The file opened again, for waiting. The kernel reports an error once to each opening, so
    /// `file` still gets its own. It closes with `file`, since any close drops POSIX locks.
    second: OnceLock<Option<File>>,
    /// Held from a call that may take `file`'s report until that is kept. Otherwise a sync that
    /// ran beside the call would succeed.
    reporting: Mutex<()>,
    /// What flushes the disk's cache. It keeps the mount busy, so it goes with the files that use it.
    lever: OnceLock<Option<Arc<Mutex<Lever>>>>,
}

impl Handle {
    pub fn new(file: File, storage: Storage, group: Arc<Fault>) -> Self {
        let (fault, second, reporting, lever) = Default::default();
        Self { file, storage, fault, group, second, reporting, lever }
    }

    pub fn fail(&self, error: &io::Error) {
        self.group.keep(error);
        self.fault.keep(error);
    }

    /// Sends `range` to the device, without waiting.
    pub fn start(&self, range: Range<u64>) {
        let started = match self.storage {
            Storage::Overlay => file::evict(&self.file, range),
            _ => file::start_writeback(&self.file, range),
        };
        self.note(started);
    }

    /// Waits until the device has taken `range`. An NFS server takes it into its memory.
    pub fn wait(&self, range: Range<u64>) {
        match (self.storage, self.second.get_or_init(|| self.reopen())) {
            (Storage::Overlay, Some(second)) => self.note(file::flush_holding(second, range)),
            (Storage::Overlay, None) => {}
            (_, Some(second)) => self.note(write_and_wait(second, range)),
            (_, None) => {
                let _reporting = lock(&self.reporting);
                self.note(write_and_wait(&self.file, range));
            }
        }
    }

    /// What flushes the cache of its disk. `shared` is the last one that was made, and where.
    pub fn lever(&self, shared: &mut (u64, Weak<Mutex<Lever>>)) -> Option<&Mutex<Lever>> {
        let make = || {
            let device = self.file.metadata().ok().filter(|status| status.is_file())?.dev();
            shared.1.upgrade().filter(|_| shared.0 == device).or_else(|| {
                let path = std::fs::read_link(self.link()).ok()?;
                let lever = Lever::new(path.parent()?, DeviceNumber::from_raw(device)).ok()?;
                let lever = Arc::new(Mutex::new(lever));
                *shared = (device, Arc::downgrade(&lever));
                Some(lever)
            })
        };
        self.lever.get_or_init(make).as_deref()
    }

    fn link(&self) -> String {
        format!("/proc/self/fd/{}", self.file.as_raw_fd())
    }

    /// Waits until an NFS server has committed the whole file.
    pub fn commit(&self) {
        match self.second.get_or_init(|| self.reopen()) {
            Some(second) => self.note(second.sync_data()),
            None => drop(self.sync(File::sync_data)),
        }
    }

    /// Calls `sync`, unless the file has failed before.
    pub fn sync(&self, sync: fn(&File) -> io::Result<()>) -> io::Result<()> {
        let _reporting = lock(&self.reporting);
        self.fault.check()?;
        if self.storage != Storage::Memory
            && let Err(error) = sync(&self.file)
        {
            self.fail(&error);
        }
        self.fault.check()
    }

    fn reopen(&self) -> Option<File> {
        let direct = if self.storage == Storage::Overlay { libc::O_DIRECT } else { 0 };
        File::options().read(true).custom_flags(libc::O_NONBLOCK | direct).open(self.link()).ok()
    }

    /// Keeps any error but a refusal of the call itself, as by a sandbox.
    fn note(&self, result: io::Result<()>) {
        use libc::{EINVAL, ENOSYS, EOPNOTSUPP, EPERM, ESPIPE};
        if let Err(error) = result
            && !matches!(error.raw_os_error(), Some(EINVAL | ENOSYS | EOPNOTSUPP | EPERM | ESPIPE))
        {
            self.fail(&error);
        }
    }
}

fn write_and_wait(file: &File, range: Range<u64>) -> io::Result<()> {
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE
        | libc::SYNC_FILE_RANGE_WRITE
        | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    let length = range.end - range.start;
    // SAFETY: the call takes no pointers.
    match unsafe { libc::sync_file_range(file.as_raw_fd(), range.start as _, length as _, flags) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_sync_is_never_tried_again() {
        let handle = Handle::new(tempfile::tempfile().unwrap(), Storage::Block, Arc::default());
        handle.sync(|_| Ok(())).unwrap();
        let first = handle.sync(|_| Err(io::Error::from_raw_os_error(libc::ENOSPC)));
        let second = handle.sync(|_| panic!("tried again"));
        for result in [first, second, handle.group.check()] {
            assert_eq!(result.unwrap_err().raw_os_error(), Some(libc::ENOSPC));
        }
    }
}
