//! The cache over one device, as the NBD server sees it.

use std::io;
use std::ops::Range;

use unstall_cache::{Cache, Device};
use unstall_core::Bytes;
use unstall_nbd::Disk;

pub struct CachedDisk<'a> {
    pub cache: &'a Cache,
    pub size: Bytes,
}

impl Disk for CachedDisk<'_> {
    fn size(&self) -> Bytes {
        self.size
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let count = self.cache.read(Device::FILE, offset, buffer)?;
        if count == buffer.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.cache.write(Device::FILE, offset, data)
    }

    fn try_read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.cache.try_read(Device::FILE, offset, buffer) == Some(buffer.len())
    }

    fn try_write(&self, offset: u64, data: &[u8]) -> bool {
        self.cache.try_write(Device::FILE, offset, data)
    }

    fn punch(&self, range: Range<u64>) -> io::Result<()> {
        self.cache.punch(Device::FILE, range)
    }

    fn discard(&self, range: Range<u64>) -> io::Result<()> {
        self.cache.discard(Device::FILE, range)
    }

    fn commit(&self) -> io::Result<()> {
        self.cache.commit(Device::FILE)
    }

    fn commit_range(&self, range: Range<u64>) -> io::Result<()> {
        self.cache.commit_range(Device::FILE, range)
    }
}
