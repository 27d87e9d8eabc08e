//! What the cache asks of the storage under it.

use std::ops::Range;
use std::sync::Arc;
use std::{error, fmt, io};

/// Names a file. The numbers are the caller's to choose, and are written out in ascending order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u64);

/// A position in the caller's log. Zero stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lsn(pub u64);

/// What a sync found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Synced {
    /// Every change that had returned before the sync was called is on stable storage.
    Durable,
    /// Some writes that no sync had covered are gone, as after the restart of an NFS server.
    Lost,
}

/// Wraps the error of a call that did nothing, for want of descriptors or the kernel's memory.
#[derive(Debug)]
pub struct Shortage(io::Error);

impl Shortage {
    pub fn wrap(error: io::Error) -> io::Error {
        io::Error::new(error.kind(), Self(error))
    }

    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|inner| inner.is::<Self>())
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl error::Error for Shortage {}

/// Storage under a cache.
///
/// Calls come from several threads, but never overlap in range, and a file has one `sync` at a time.
/// `truncate`, `delete`, `punch` and `discard` have their file to themselves. A file that does not
/// exist is empty. Any error but that of `len`, `read` or `discard` is final for its file, so retry
/// here whatever is worth retrying.
pub trait Backend: Send + Sync + 'static {
    /// The length of a file.
    fn len(&self, file: FileId) -> io::Result<u64>;

    /// Fills `buffer`, with zeros past the end. It holds whole blocks, and is aligned to 4 KiB.
    fn read(&self, file: FileId, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Writes all of `data`, which is aligned as for `read`, but may end with the file.
    ///
    /// The time that this takes is how the cache learns the speed. So it should return when the
    /// device has the data, and not when another cache has.
    fn write(&self, file: FileId, offset: u64, data: &[u8]) -> io::Result<()>;

    /// Makes the file's data, length and name durable.
    fn sync(&self, file: FileId) -> io::Result<Synced>;

    /// Sets the length. May refuse with [`io::ErrorKind::Unsupported`], having changed nothing.
    fn truncate(&self, file: FileId, len: u64) -> io::Result<()>;

    /// Removes the file, durably. May refuse as `truncate` may.
    fn delete(&self, file: FileId) -> io::Result<()>;

    /// Has the effect of writing zeros, without the cost. May refuse as `truncate` may.
    fn punch(&self, _file: FileId, _range: Range<u64>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// As `punch`, but the range may afterwards read as anything.
    fn discard(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        self.punch(file, range)
    }

    /// No file can be longer than this. The cache refuses such a write instead of accepting it.
    fn len_max(&self) -> u64 {
        i64::MAX.unsigned_abs()
    }

    /// Whether `sync` may answer [`Synced::Lost`]. Only writes may be lost, and no other change.
    ///
    /// The cache then keeps data until it is synced, counts it as backlog, and syncs in the
    /// background while writing goes on.
    fn may_lose_writes(&self) -> bool {
        false
    }

    /// How many syncs of one file may run at once, up to 64, if the backend may lose writes.
    ///
    /// With more than one, the cache calls [`overlapping_sync`](Self::overlapping_sync), and keeps a
    /// server's disk busy while earlier syncs are still waiting. It finds out whether that pays.
    fn syncs_in_flight(&self) -> usize {
        1
    }

    /// As `sync`, but it may run beside others of its kind on the same file.
    ///
    /// It must not use up the news of a loss or a failure, which another might then miss: it answers
    /// [`Synced::Lost`] from then on, until `sync` has reported it. That call never overlaps.
    fn overlapping_sync(&self, _file: FileId) -> io::Result<Synced> {
        Ok(Synced::Lost)
    }
}

impl<B: Backend + ?Sized> Backend for Arc<B> {
    fn len(&self, file: FileId) -> io::Result<u64> {
        (**self).len(file)
    }
    fn read(&self, file: FileId, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        (**self).read(file, offset, buffer)
    }
    fn write(&self, file: FileId, offset: u64, data: &[u8]) -> io::Result<()> {
        (**self).write(file, offset, data)
    }
    fn sync(&self, file: FileId) -> io::Result<Synced> {
        (**self).sync(file)
    }
    fn truncate(&self, file: FileId, len: u64) -> io::Result<()> {
        (**self).truncate(file, len)
    }
    fn delete(&self, file: FileId) -> io::Result<()> {
        (**self).delete(file)
    }
    fn punch(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        (**self).punch(file, range)
    }
    fn discard(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        (**self).discard(file, range)
    }
    fn len_max(&self) -> u64 {
        (**self).len_max()
    }
    fn may_lose_writes(&self) -> bool {
        (**self).may_lose_writes()
    }
    fn syncs_in_flight(&self) -> usize {
        (**self).syncs_in_flight()
    }
    fn overlapping_sync(&self, file: FileId) -> io::Result<Synced> {
        (**self).overlapping_sync(file)
    }
}
