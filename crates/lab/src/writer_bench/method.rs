//! The ways of writing one file that `lab writer` compares.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use unstall_core::Bytes;
use unstall_writer::{Pacer, Writer};

use self::sys::sync_range;

const BLOCK: usize = 1 << 20;
const ALIGNMENT: usize = 4096;

/// A way of writing a file in blocks of 1 MiB. Each ends with `fsync`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// Plain writes
    Plain,
    /// With sync_file_range: start each block, and wait for the one before
    Loop,
    /// O_DIRECT
    Direct,
    /// The library's Writer
    Writer,
    /// The Writer, with a commit every second
    Commit,
    /// pwrite under the library's Pacer
    Pacer,
}

impl Method {
    /// Writes `size`, which is whole blocks, to a new file.
    pub fn write(self, path: &Path, size: Bytes) -> io::Result<()> {
        let flags = if self == Self::Direct { libc::O_DIRECT } else { 0 };
        let mut file =
            File::options().write(true).create_new(true).custom_flags(flags).open(path)?;
        let mut memory = vec![0; BLOCK + ALIGNMENT];
        File::open("/dev/urandom").and_then(|mut f| io::Read::read_exact(&mut f, &mut memory))?;
        let block = &memory[memory.as_ptr().align_offset(ALIGNMENT)..][..BLOCK];
        let mut offsets = (0..size.0).step_by(BLOCK);
        match self {
            Self::Plain | Self::Direct => {
                offsets.try_for_each(|_| file.write_all(block))?;
                file.sync_all()
            }
            Self::Loop => {
                for offset in offsets {
                    file.write_all(block)?;
                    sync_range(&file, offset, false)?;
                    if let Some(previous) = offset.checked_sub(BLOCK as u64) {
                        sync_range(&file, previous, true)?;
                    }
                }
                file.sync_all()
            }
            Self::Writer | Self::Commit => {
                let mut writer = Writer::new(file)?;
                if self == Self::Commit {
                    writer = writer.commit_every(Duration::from_secs(1))?;
                }
                offsets.try_for_each(|_| writer.write_all(block))?;
                writer.finish().map(drop)
            }
            Self::Pacer => {
                let paced = Pacer::of(&file)?.track(file)?;
                for offset in offsets {
                    paced.file().write_all_at(block, offset)?;
                    sleep(paced.wrote(offset, BLOCK)?);
                }
                paced.sync()
            }
        }
    }
}

#[allow(unsafe_code)]
mod sys {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;

    /// Starts write-back of the block at `offset`, and waits for it if asked to.
    pub fn sync_range(file: &File, offset: u64, waits: bool) -> io::Result<()> {
        let wait = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
        let flags = libc::SYNC_FILE_RANGE_WRITE | if waits { wait } else { 0 };
        // SAFETY: the call takes no pointers.
        match unsafe {
            libc::sync_file_range(file.as_raw_fd(), offset as _, super::BLOCK as _, flags)
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
