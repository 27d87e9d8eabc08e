//! Whether a read would be served from memory. Unlike `cachestat`, this works on every kernel.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use rustix::mm::{self, MapFlags, ProtFlags};

/// Whether the page with this `offset` is cached and complete. Nothing is read to find that out.
/// The kernel tells the truth only to the file's owner, or to a caller with `CAP_FOWNER`.
pub fn is_cached(file: &File, offset: u64) -> io::Result<bool> {
    let (size, mut state) = (rustix::param::page_size(), 0);
    let start = offset - offset % size as u64;
    // SAFETY: a fresh mapping of one page, which is never touched, and one byte for its state.
    unsafe {
        let (anywhere, flags) = (std::ptr::null_mut(), MapFlags::SHARED);
        let page = mm::mmap(anywhere, size, ProtFlags::READ, flags, file, start)?;
        let error = (libc::mincore(page, size, &mut state) != 0).then(io::Error::last_os_error);
        mm::munmap(page, size)?;
        error.map_or(Ok(state & 1 == 1), Err)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn only_what_has_been_written_is_cached() {
        let (file, far) = (tempfile::tempfile().unwrap(), 64 << 20);
        file.write_all_at(&[1; 64 << 10], far).unwrap();
        let cached = [0, far + 5000, 2 * far].map(|offset| is_cached(&file, offset).unwrap());
        assert_eq!(cached, [false, true, false]);
    }
}
