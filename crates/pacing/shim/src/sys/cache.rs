//! The system calls that look at a file's cached pages, and drop them.

use super::memory::Mapping;
use super::{by_processor, call};

const FADVISE: usize = by_processor(221, 223);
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

/// The offset of `fd`.
pub fn position(fd: i32) -> Option<u64> {
    const SEEK_CUR: usize = 1;
    // SAFETY: the call touches no memory.
    unsafe { call(LSEEK, [fd as usize, 0, SEEK_CUR]) }.map(|offset| offset as u64)
}
