//! A file that children can open by path, that lies on no disk and is never left behind.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, memfd_create};

/// A file in memory. It lasts as long as this value.
#[derive(Debug)]
pub struct MemoryFile {
    /// The file, open for reading and writing.
    pub file: File,
    /// Its name under /proc, for other processes of this user.
    pub path: PathBuf,
}

impl MemoryFile {
    /// An empty file.
    pub fn create() -> io::Result<Self> {
        let file = File::from(memfd_create("unstall-bench", MemfdFlags::CLOEXEC)?);
        let path = Path::new("/proc/self/fd").canonicalize()?.join(file.as_raw_fd().to_string());
        Ok(Self { file, path })
    }
}
