//! What the server needs from the storage behind it.

use std::io;
use std::ops::Range;

use unstall_core::Bytes;

/// Storage of a fixed size. Every range that the server passes lies within it, and none is empty.
///
/// A finished change must be visible to every thread, and a commit must cover the changes of all.
pub trait Disk: Sync {
    /// The size, which never changes.
    fn size(&self) -> Bytes;
    /// Fills all of `buffer`.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Takes all of `data`.
    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()>;
    /// Reads if that needs no waiting, and says whether it did.
    fn try_read(&self, offset: u64, buffer: &mut [u8]) -> bool;
    /// Writes if that needs no waiting, and says whether it did.
    fn try_write(&self, offset: u64, data: &[u8]) -> bool;
    /// Frees `range`, which then reads as zeros. [`io::ErrorKind::Unsupported`] changes nothing.
    fn punch(&self, range: Range<u64>) -> io::Result<()>;
    /// Frees `range`, which may then read as anything. It may refuse as `punch` may.
    fn discard(&self, range: Range<u64>) -> io::Result<()> {
        self.punch(range)
    }
    /// Makes every finished change durable.
    fn commit(&self) -> io::Result<()>;
    /// Makes the finished changes in `range` durable.
    fn commit_range(&self, range: Range<u64>) -> io::Result<()>;
}
