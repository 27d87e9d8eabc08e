//! Holding a program that writes through stdio, whose own `write` never reaches the shim.

use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

use super::descriptors::Descriptor;
use super::{__errno_location, fileno, hold, shared};
use crate::sys::{Status, cache};

pub const STDOUT: i32 = 1;
/// Calls of the `printf` family between two looks at the file's offset.
const PRINTS_PER_LOOK: u64 = 16;
/// The offset of a descriptor that is no file.
const NO_FILE: u64 = u64::MAX;

/// The descriptor under `stream`, or -1.
///
/// # Safety
/// `stream` must be open, or null.
pub unsafe fn descriptor(stream: *mut c_void) -> i32 {
    if stream.is_null() || shared().is_none() {
        return -1;
    }
    // SAFETY: the caller's promise. A stream without a descriptor sets `errno`.
    unsafe {
        let (errno, fd) = (*__errno_location(), fileno(stream));
        *__errno_location() = errno;
        fd
    }
}

/// Waits for room for `length` more bytes to `fd`.
pub fn put(fd: i32, length: usize) {
    if fd >= 0 {
        hold::write(fd, || length as isize);
    }
}

/// The same before a call whose length only the file's offset tells, and only later.
pub fn print(fd: i32) {
    let descriptor = Descriptor::of(fd);
    let (prints, last) = (descriptor.prints.load(Relaxed), descriptor.offset.load(Relaxed));
    if fd < 0 || last == NO_FILE || shared().is_none() {
        return;
    }
    descriptor.prints.store(prints.wrapping_add(1), Relaxed);
    if prints % PRINTS_PER_LOOK == PRINTS_PER_LOOK - 1 {
        let is_first = prints < PRINTS_PER_LOOK;
        let is_file = !is_first || Status::of(fd).is_some_and(|status| status.is_file());
        let offset = is_file.then(|| cache::position(fd)).flatten();
        descriptor.offset.store(offset.unwrap_or(NO_FILE), Relaxed);
        if let Some(offset) = offset {
            put(fd, if is_first { 0 } else { offset.saturating_sub(last) as usize });
        }
    }
}
