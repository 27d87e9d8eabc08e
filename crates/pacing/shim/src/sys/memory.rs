//! Memory straight from the kernel, for what is too large for the caller's stack.

use super::{by_processor, call};

const MMAP: usize = by_processor(9, 222);
const MUNMAP: usize = by_processor(11, 215);

const PROT_NONE: usize = 0;
const PROT_READ: usize = 1;
const PROT_WRITE: usize = 2;
const MAP_SHARED: usize = 1;
const MAP_PRIVATE: usize = 2;
const MAP_ANONYMOUS: usize = 0x20;
const NO_FILE: i32 = -1;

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
        Self::new(length, PROT_NONE, MAP_SHARED, fd)
    }

    /// A view of a file whose changes every process sees.
    pub fn shared(fd: i32, length: usize) -> Option<Self> {
        Self::new(length, PROT_READ | PROT_WRITE, MAP_SHARED, fd)
    }

    /// Private memory, which costs nothing until it is written.
    pub fn zeroed(length: usize) -> Option<Self> {
        Self::new(length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, NO_FILE)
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
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this value's own.
        unsafe { call(MUNMAP, [self.address, self.length]) };
    }
}

/// Bytes to work in, which start as zeros.
pub struct Buffer(Mapping);

impl Buffer {
    pub fn new(length: usize) -> Option<Self> {
        Mapping::zeroed(length).map(Self)
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is writable, private and this value's own.
        unsafe { core::slice::from_raw_parts_mut(self.0.address as *mut u8, self.0.length) }
    }
}
