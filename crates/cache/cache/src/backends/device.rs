//! One file or block device of fixed size.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use unstall_core::Bytes;

use super::failure::{cannot, refusal};
use super::handle::{Handle, NOT_STORAGE};
use crate::{Backend, FileId, Synced};

/// A backend of one file, [`Device::FILE`]: a block device or disk image that keeps its size.
#[derive(Debug)]
pub struct Device {
    path: PathBuf,
    handle: Handle,
    size: u64,
}

impl Device {
    /// The only file.
    pub const FILE: FileId = FileId(0);

    /// Opens an existing block device or regular file for exclusive use.
    ///
    /// A block device is claimed with `O_EXCL`, so it cannot be mounted meanwhile. A regular file
    /// is locked with `flock`, which keeps out only the programs that also ask for that lock.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::ResourceBusy`] if it is mounted or in use, [`ErrorKind::InvalidInput`] if it
    /// is empty or of another type, and the system's error if it cannot be opened for writing.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        // Look first: opening a tape or a watchdog has effects of its own.
        let kind = fs::metadata(path).map_err(|cause| cannot("open", path, cause))?.file_type();
        let file = if kind.is_block_device() {
            claim_device(path)?
        } else if kind.is_file() {
            lock_file(path)?
        } else {
            return Err(refusal(ErrorKind::InvalidInput, "open", path, NOT_STORAGE));
        };
        let handle = Handle::new(path.into(), file)?;
        match handle.len()? {
            0 if kind.is_file() => {
                let why = "it is empty; give it a size first, for example with `truncate -s 1G`";
                Err(refusal(ErrorKind::InvalidInput, "use", path, why))
            }
            0 => Err(refusal(ErrorKind::InvalidInput, "use", path, "the device is empty")),
            size => Ok(Self { path: path.into(), handle, size }),
        }
    }

    /// The size that it had when it was opened.
    pub fn size(&self) -> Bytes {
        Bytes(self.size)
    }

    /// That of the file that was opened, wherever its path leads now.
    ///
    /// # Errors
    ///
    /// The system's error, if it cannot be read.
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.handle.metadata()
    }

    /// The handle, if a change to `file` that ends at `end` fits.
    fn within(&self, file: FileId, end: u64) -> io::Result<&Handle> {
        if file != Self::FILE {
            let why = format!("it holds only file {}, not file {}", Self::FILE.0, file.0);
            Err(refusal(ErrorKind::InvalidInput, "write to", &self.path, why))
        } else if end > self.size {
            let why = format!("it ends at byte {}, before byte {end}", self.size);
            Err(refusal(ErrorKind::StorageFull, "write to", &self.path, why))
        } else {
            Ok(&self.handle)
        }
    }

    fn keeps_its_size(&self, action: &str) -> io::Error {
        refusal(ErrorKind::Unsupported, action, &self.path, "its size is fixed")
    }
}

fn claim_device(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::EXCL | OFlags::CLOEXEC;
    let device = rustix::fs::open(path, flags, Mode::empty()).map_err(|errno| match errno {
        Errno::BUSY => {
            let why = "it is busy: it or one of its partitions is mounted or otherwise in use";
            refusal(ErrorKind::ResourceBusy, "open", path, why)
        }
        _ => cannot("open", path, errno),
    })?;
    // A read-only device opens for writing, and then refuses every write, even an empty one.
    if rustix::io::pwrite(&device, &[], 0) == Err(Errno::PERM) {
        return Err(refusal(ErrorKind::PermissionDenied, "use", path, "the device is read-only"));
    }
    Ok(device.into())
}

fn lock_file(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).write(true).open(path);
    lock(file.map_err(|cause| cannot("open", path, cause))?, path)
}

/// Takes the `flock` of a file or folder, or says that another holds it.
pub(super) fn lock(file: File, path: &Path) -> io::Result<File> {
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            let why = "it is busy: another program or cache has it in use";
            Err(refusal(ErrorKind::ResourceBusy, "open", path, why))
        }
        Err(TryLockError::Error(cause)) => Err(cannot("lock", path, cause)),
    }
}

impl Backend for Device {
    fn len(&self, file: FileId) -> io::Result<u64> {
        Ok(if file == Self::FILE { self.size } else { 0 })
    }

    fn read(&self, file: FileId, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if offset >= self.len(file)? {
            buffer.fill(0);
            return Ok(());
        }
        self.handle.read(offset, buffer)
    }

    fn write(&self, file: FileId, offset: u64, data: &[u8]) -> io::Result<()> {
        self.within(file, offset.saturating_add(data.len() as u64))?.write(offset, data)
    }

    fn sync(&self, _: FileId) -> io::Result<Synced> {
        self.handle.sync().map(|()| Synced::Durable)
    }

    fn truncate(&self, file: FileId, len: u64) -> io::Result<()> {
        if len == self.len(file)? { Ok(()) } else { Err(self.keeps_its_size("truncate")) }
    }

    fn delete(&self, file: FileId) -> io::Result<()> {
        if file == Self::FILE { Err(self.keeps_its_size("delete")) } else { Ok(()) }
    }

    fn punch(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        self.within(file, range.end)?.punch(range)
    }

    fn discard(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        self.within(file, range.end)?.discard(range)
    }

    fn len_max(&self) -> u64 {
        self.size
    }
}
