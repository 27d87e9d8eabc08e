//! The system calls that look at a file's cached pages, fetch them and drop them.

use super::memory::Mapping;
use super::{by_processor, call};

const FADVISE: usize = by_processor(221, 223);
const PREADV2: usize = by_processor(327, 286);
const LSEEK: usize = by_processor(8, 62);
const MINCORE: usize = by_processor(27, 232);

/// The size of a page.
pub fn page() -> u64 {
    unsafe extern "C" {
        safe fn getpagesize() -> i32;
    }
    getpagesize() as u64
}

/// Sets the lowest bit of each of `answers` if its page is cached, from page number `first` on.
pub fn residency(view: &Mapping, first: usize, answers: &mut [u8]) -> Option<()> {
    let page = page() as usize;
    let (start, length) = (view.address + first * page, answers.len() * page);
    // SAFETY: the kernel writes one byte for each page.
    unsafe { call(MINCORE, [start, length, answers.as_mut_ptr() as usize]) }.map(drop)
}

/// Drops the clean pages of a range that nobody has mapped.
pub fn evict(fd: i32, start: u64, length: u64) {
    const DONTNEED: usize = 4;
    // SAFETY: the call touches no memory.
    unsafe { call(FADVISE, [fd as usize, start as usize, length as usize, DONTNEED]) };
}

/// Starts to read a range into the cache, and nothing beyond it.
pub fn fetch(fd: i32, start: u64, length: u64) {
    const WILLNEED: usize = 3;
    /// One call reads no more than the disk's read-ahead, which is this by default.
    const STEP: u64 = 128 << 10;
    for step in 0..length.div_ceil(STEP) {
        let at = start.wrapping_add(step * STEP) as usize;
        // SAFETY: the call touches no memory.
        unsafe { call(FADVISE, [fd as usize, at, STEP as usize, WILLNEED]) };
    }
}

/// Whether the byte at `offset` is known to be cached. Unlike `mincore`, this works on anybody's file.
pub fn has(fd: i32, offset: u64) -> bool {
    const RWF_NOWAIT: usize = 8;
    let mut byte = 0u8;
    let part = [&raw mut byte as usize, 1];
    let args = [fd as usize, part.as_ptr() as usize, 1, offset as usize, 0, RWF_NOWAIT];
    // SAFETY: `part` has the layout of an `iovec`, and its one byte outlives the call.
    unsafe { call(PREADV2, args) }.is_some()
}

/// The offset of `fd`.
pub fn position(fd: i32) -> Option<u64> {
    const SEEK_CUR: usize = 1;
    // SAFETY: the call touches no memory.
    unsafe { call(LSEEK, [fd as usize, 0, SEEK_CUR]) }.map(|offset| offset as u64)
}
