//! One open file or block device, read and written past the page cache.
//!
//! What is aligned goes through `O_DIRECT`. The rest (a file's tail, a block smaller than the
//! disk's sector, everything on a file system without `O_DIRECT`) goes through a second descriptor
//! with `O_DSYNC`, and its pages are then dropped. The kernel reports a write-back error once to
//! each descriptor, so such a write cannot use up the report that the next sync depends on.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use rustix::fs::{Advice, AtFlags, FallocateFlags, Mode, OFlags, SeekFrom, StatxFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};

use super::failure::{Durability, cannot, cannot_open, refusal};
use crate::job::whole_units;

/// The alignment of the cache's buffers, and what `O_DIRECT` is assumed to need if nothing says.
const PAGE: usize = 4096;

#[derive(Debug)]
pub(super) struct Handle {
    path: PathBuf,
    /// Takes the direct I/O and the syncs.
    main: File,
    buffered: File,
    /// What direct offsets and lengths must be multiples of; `None` without `O_DIRECT`.
    alignment: Option<usize>,
    /// The sector size, if this is a block device.
    sector: Option<u64>,
    /// Shared by direct I/O, and exclusive to whatever goes through the page cache: that rewrites
    /// whole pages, and would undo a direct write to another part of the same page.
    pages: RwLock<()>,
    pub durability: Durability,
}

impl Handle {
    /// Takes over `main`, which is `path` opened for reading and writing.
    pub fn new(path: PathBuf, main: File) -> io::Result<Self> {
        let failed = |cause: io::Error| cannot_open(&path, cause);
        let metadata = main.metadata().map_err(failed)?;
        let sector = if metadata.file_type().is_block_device() {
            Some(rustix::fs::ioctl_blksszget(&main).map_err(|errno| failed(errno.into()))?)
        } else if metadata.is_file() {
            None
        } else {
            return Err(refusal(ErrorKind::InvalidInput, "open", &path, NOT_STORAGE));
        };

        let flags = OFlags::RDWR | OFlags::DSYNC | OFlags::CLOEXEC;
        let buffered = rustix::fs::open(&path, flags, Mode::empty());
        let buffered = File::from(buffered.map_err(|errno| failed(errno.into()))?);
        let second = buffered.metadata().map_err(failed)?;
        if (second.dev(), second.ino()) != (metadata.dev(), metadata.ino()) {
            return Err(failed(io::Error::other("it was replaced while it was being opened")));
        }
        // Only advice: pages that were read ahead are dropped with the others.
        let _ = rustix::fs::fadvise(&buffered, 0, None, Advice::Random);

        let alignment = sector.map_or_else(|| file_alignment(&main), |size| Some(size as usize));
        let alignment =
            alignment.filter(|_| rustix::fs::fcntl_setfl(&main, OFlags::DIRECT).is_ok());
        let (sector, pages, durability) = (sector.map(u64::from), RwLock::new(()), <_>::default());
        Ok(Self { path, main, buffered, alignment, sector, pages, durability })
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.main.metadata().map_err(|cause| cannot("examine", &self.path, cause))
    }

    pub fn len(&self) -> io::Result<u64> {
        // A block device's metadata has no length. No I/O here uses the position.
        rustix::fs::seek(&self.main, SeekFrom::End(0))
            .map_err(|errno| cannot("find the size of", &self.path, errno))
    }

    /// Fills `buffer`, with zeros past the end.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let direct = if self.direct_len(offset, buffer) == buffer.len() {
            self.directly(|file| read_padded(file, offset, buffer, self.alignment.unwrap_or(1)))
        } else {
            None
        };
        direct
            .unwrap_or_else(|| self.through_pages(|file| read_padded(file, offset, buffer, 1)))
            .map_err(|cause| cannot("read", &self.path, cause))
    }

    /// Returns when the device has `data`.
    pub fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.change("write to", || {
            let head = &data[..self.direct_len(offset, data)];
            let done = match head {
                [] => 0,
                _ => (self.directly(|file| file.write_all_at(head, offset)).transpose()?)
                    .map_or(0, |()| head.len()),
            };
            match &data[done..] {
                [] => Ok(()),
                rest => self.through_pages(|file| file.write_all_at(rest, offset + done as u64)),
            }
        })
    }

    pub fn sync(&self) -> io::Result<()> {
        self.durability
            .sync(|_| self.main.sync_data().map_err(|cause| cannot("sync", &self.path, cause)))
    }

    pub fn truncate(&self, len: u64) -> io::Result<()> {
        self.change("truncate", || {
            let _pages = self.lock_pages();
            self.main.set_len(len)
        })
    }

    /// Makes `range` read as zeros, and frees its space. A regular file grows to include it.
    pub fn punch(&self, range: Range<u64>) -> io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        self.change("punch a hole in", || match self.sector {
            Some(sector) => self.punch_device(range, sector),
            None => {
                let _pages = self.lock_pages();
                self.punch_hole(&range)?;
                if self.len()? < range.end { self.main.set_len(range.end) } else { Ok(()) }
            }
        })
    }

    /// Discards a device's whole sectors in `range`, or punches a hole in a regular file.
    pub fn discard(&self, range: Range<u64>) -> io::Result<()> {
        let Some(sector) = self.sector else { return self.punch(range) };
        let sectors = whole_units(range, sector);
        if sectors.is_empty() {
            return Ok(());
        }
        let _pages = self.pages.read().unwrap_or_else(PoisonError::into_inner);
        // A failure has lost nothing that was wanted, so it does not fail later syncs.
        retry_on_intr(|| discard_sectors(&self.main, &sectors)).map_err(|errno| match errno {
            Errno::OPNOTSUPP => ErrorKind::Unsupported.into(),
            _ => cannot("discard on", &self.path, errno),
        })
    }

    /// A device takes whole sectors only. They go first, so that a refusal has changed nothing.
    fn punch_device(&self, range: Range<u64>, sector: u64) -> io::Result<()> {
        let Range { start, end } = whole_units(range.clone(), sector);
        if start < end {
            let _pages = self.pages.read().unwrap_or_else(PoisonError::into_inner);
            self.punch_hole(&(start..end))?;
        }
        for edge in [range.start..start, end..range.end].iter().filter(|edge| !edge.is_empty()) {
            let zeros = vec![0; (edge.end - edge.start) as usize];
            self.through_pages(|file| file.write_all_at(&zeros, edge.start))?;
        }
        Ok(())
    }

    /// On a device this is "write zeros, and unmap if you can", not a discard, after which the
    /// old data may still be read. A device without that command refuses.
    fn punch_hole(&self, range: &Range<u64>) -> io::Result<()> {
        let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let len = range.end - range.start;
        match retry_on_intr(|| rustix::fs::fallocate(&self.main, mode, range.start, len)) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => Err(ErrorKind::Unsupported.into()),
            outcome => Ok(outcome?),
        }
    }

    fn change(&self, action: &str, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.durability.note(change().map_err(|cause| cannot(action, &self.path, cause)))
    }

    /// How many bytes at the start of `buffer` are aligned for direct I/O at `offset`.
    fn direct_len(&self, offset: u64, buffer: &[u8]) -> usize {
        self.alignment
            .filter(|&unit| offset.is_multiple_of(unit as u64))
            .filter(|&unit| buffer.as_ptr().addr().is_multiple_of(unit.min(PAGE)))
            .map_or(0, |unit| buffer.len() - buffer.len() % unit)
    }

    /// `None` if the kernel wants a stricter alignment than it announced.
    fn directly(&self, io: impl FnOnce(&File) -> io::Result<()>) -> Option<io::Result<()>> {
        let _pages = self.pages.read().unwrap_or_else(PoisonError::into_inner);
        match io(&self.main) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => None,
            outcome => Some(outcome),
        }
    }

    fn through_pages(&self, io: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let _pages = self.alignment.map(|_| self.lock_pages());
        let outcome = io(&self.buffered);
        // The whole file, because the kernel keeps any folio that a range covers only in part.
        let _ = rustix::fs::fadvise(&self.buffered, 0, None, Advice::DontNeed);
        outcome
    }

    fn lock_pages(&self) -> RwLockWriteGuard<'_, ()> {
        self.pages.write().unwrap_or_else(PoisonError::into_inner)
    }
}

#[allow(unsafe_code)]
fn discard_sectors(device: &File, bytes: &Range<u64>) -> rustix::io::Result<()> {
    const BLKDISCARD: Opcode = opcode::none(0x12, 119);
    let span = [bytes.start, bytes.end - bytes.start];
    // SAFETY: BLKDISCARD reads a start and a length, both 64 bits wide, and writes no memory.
    unsafe { ioctl(device, Setter::<BLKDISCARD, [u64; 2]>::new(span)) }
}

pub(super) const NOT_STORAGE: &str = "it is neither a regular file nor a block device";

/// What `O_DIRECT` needs on a regular file. ext4 with `data=journal` accepts the flag and ignores
/// it; only `statx` tells, with an alignment of 0.
fn file_alignment(file: &File) -> Option<usize> {
    match rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN) {
        Ok(stat) if stat.stx_mask & StatxFlags::DIOALIGN.bits() != 0 => {
            Some(stat.stx_dio_offset_align as usize).filter(|&unit| unit > 0)
        }
        _ => Some(PAGE),
    }
}

/// Reads to the end of `buffer` or of the file, and fills what is left with zeros.
fn read_padded(file: &File, offset: u64, buffer: &mut [u8], unit: usize) -> io::Result<()> {
    // The kernel refuses a read that ends past the largest offset, where no file has data.
    let room = (i64::MAX as u64).saturating_sub(offset);
    let len = usize::try_from(room).map_or(buffer.len(), |room| room.min(buffer.len()));
    let mut done = 0;
    // A direct read stops short of a whole unit only at the end of the file.
    while done < len && done.is_multiple_of(unit) {
        match file.read_at(&mut buffer[done..len], offset + done as u64) {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    buffer[done..].fill(0);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(align(4096))]
    struct Aligned([u8; 4 * PAGE]);

    #[test]
    fn every_alignment_gives_the_same_bytes() {
        // No `O_DIRECT`, less than any disk needs, and both sector sizes.
        for alignment in [None, Some(1), Some(512), Some(PAGE)] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let handle = Handle::new(file.path().into(), file.reopen().unwrap()).unwrap();
            let handle = Handle { alignment, ..handle };
            let mut expected = vec![0; 4 * PAGE];
            for (fill, offset, len) in [(1, 0, 8192), (2, 512, 512), (3, 4096, 5000), (4, 7, 9)] {
                handle.write(offset as u64, &Aligned([fill; _]).0[..len]).unwrap();
                expected[offset..offset + len].fill(fill);
            }
            handle.sync().unwrap();

            let mut read = Aligned([9; _]);
            handle.read(0, &mut read.0).unwrap();
            assert!(read.0 == *expected, "{alignment:?}");
            assert!(std::fs::read(&file).unwrap() == expected[..9096], "{alignment:?}");
            handle.read(i64::MAX as u64 - 4095, &mut read.0).unwrap();
            assert!(read.0 == [0; _], "{alignment:?}");
        }
    }
}
