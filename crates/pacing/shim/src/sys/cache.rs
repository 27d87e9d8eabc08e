//! The system calls that look at a file's cached pages, and drop them.

use super::{MMAP, by_processor, call};

const FADVISE: usize = by_processor(221, 223);
const LSEEK: usize = by_processor(8, 62);
const MINCORE: usize = by_processor(27, 232);
const MUNMAP: usize = by_processor(11, 215);

/// The size of a page.
pub fn page() -> u64 {
    unsafe extern "C" {
        safe fn getpagesize() -> i32;
    }
    getpagesize() as u64
}

/// Address space, given back when this is dropped.
pub struct Mapping {
    pub address: usize,
    length: usize,
}

impl Mapping {
    fn new(length: usize, access: usize, flags: usize, fd: i32) -> Option<Self> {
        // SAFETY: the kernel chooses an unused address.
        let address = unsafe { call(MMAP, [0, length, access, flags, fd as usize, 0]) }?;
        Some(Self { address, length })
    }

    /// A view of a file that cannot be touched, and so reads nothing in.
    pub fn inaccessible(fd: i32, length: usize) -> Option<Self> {
        Self::new(length, 0, 1, fd)
    }

    /// Private memory, which costs nothing until it is written.
    pub fn zeroed(length: usize) -> Option<Self> {
        Self::new(length, 3, 0x22, -1)
    }

    /// Leaves it mapped, and returns its address.
    pub fn keep(self) -> usize {
        core::mem::ManuallyDrop::new(self).address
    }

    /// # Safety
    /// The arguments must describe a mapping that was kept, and that nothing else uses any more.
    pub unsafe fn adopt(address: usize, length: usize) -> Self {
        Self { address, length }
    }

    /// Sets the lowest bit of each of `answers` if its page is cached, from page number `first` on.
    pub fn residency(&self, first: usize, answers: &mut [u8]) -> Option<()> {
        let page = page() as usize;
        let (start, length) = (self.address + first * page, answers.len() * page);
        // SAFETY: the kernel writes one byte for each page.
        unsafe { call(MINCORE, [start, length, answers.as_mut_ptr() as usize]) }.map(drop)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this value's own.
        unsafe { call(MUNMAP, [self.address, self.length]) };
    }
}

/// Drops the clean pages of a range that nobody has mapped.
pub fn evict(fd: i32, start: u64, length: u64) {
    const DONTNEED: usize = 4;
    // SAFETY: the call touches no memory.
    unsafe { call(FADVISE, [fd as usize, start as usize, length as usize, DONTNEED]) };
}

/// The offset of `fd`.
pub fn position(fd: i32) -> Option<u64> {
    // SAFETY: the call touches no memory.
    unsafe { call(LSEEK, [fd as usize, 0, 1]) }.map(|offset| offset as u64)
}
