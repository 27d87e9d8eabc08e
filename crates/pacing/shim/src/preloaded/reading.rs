//! `--drop-cache` for what the program reads: pages that it brought into the cache leave again.
//!
//! Before the first read of a descriptor, a snapshot notes which pages of the file are cached. Only
//! the others are ever dropped: behind the reader as it goes, and all of them when it closes.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::shared;
use crate::sys::memory::{Buffer, Mapping};
use crate::sys::{self, Status, cache};

/// Descriptors with higher numbers are left alone.
const ENTRIES: usize = 1024;
const SWEEP_EVERY: u64 = 8 << 20;
/// A folio is dropped only if the range holds all of it.
const FOLIO_MAX: u64 = 2 << 20;
/// Pages asked about at once.
const BATCH: usize = 4096;

/// The values of `Reader::snapshot` that are not addresses.
const UNKNOWN: usize = 0;
const IGNORED: usize = 1;
const TAKEN: usize = 2;

struct Reader {
    /// Swapped for `TAKEN` by whoever uses it, so no two threads ever share a snapshot.
    snapshot: AtomicUsize,
    unswept: AtomicU64,
}

static READERS: [Reader; ENTRIES] =
    [const { Reader { snapshot: AtomicUsize::new(UNKNOWN), unswept: AtomicU64::new(0) } }; ENTRIES];

/// The head of a private mapping. One bit for each page of the file follows it.
#[repr(C)]
struct Snapshot {
    file: (u64, u64),
    pages: u64,
}

impl Snapshot {
    fn length(pages: u64) -> usize {
        size_of::<Self>() + pages.div_ceil(8) as usize
    }

    /// The address of a new snapshot, if `fd` is a file that is open only for reading.
    #[inline(never)]
    fn take(fd: i32) -> Option<usize> {
        let page = cache::page();
        let status = Status::of(fd).filter(|status| status.is_file() && status.size > 0)?;
        sys::open_flags(fd).filter(|flags| flags & (3 | sys::O_DIRECT) == sys::O_RDONLY)?;
        let pages = status.size.checked_add(page - 1)?.checked_div(page)?;
        let view = Mapping::inaccessible(fd, status.size as usize)?;
        let memory = Mapping::zeroed(Self::length(pages))?;
        let snapshot = memory.address as *mut Self;
        let mut answers = Buffer::new(BATCH)?;
        for first in (0..pages.div_ceil(BATCH as u64)).map(|batch| batch * BATCH as u64) {
            let cached = answers.bytes().get_mut(..BATCH.min((pages - first) as usize))?;
            cache::residency(&view, first as usize, cached)?;
            for (at, _) in (first..pages).zip(cached).filter(|(_, state)| **state & 1 != 0) {
                // SAFETY: the mapping has a bit for each page.
                unsafe { *snapshot.add(1).cast::<u8>().add(at as usize / 8) |= 1 << (at % 8) };
            }
        }
        // SAFETY: the mapping is aligned, and starts with room for the head.
        unsafe { snapshot.write(Self { file: (status.destination(), status.inode), pages }) };
        Some(memory.keep())
    }

    /// Drops the pages from byte `start` to `end` that were not cached. False if `fd` has become
    /// another file.
    ///
    /// # Safety
    /// `address` must come from [`Snapshot::take`], and not have been released.
    unsafe fn sweep(address: usize, fd: i32, start: u64, end: u64) -> bool {
        let snapshot = address as *const Self;
        // SAFETY: the caller's promise.
        let (Self { file, pages }, page) = (unsafe { snapshot.read() }, cache::page());
        if Status::of(fd).is_none_or(|status| (status.destination(), status.inode) != file) {
            return false;
        }
        // SAFETY: the mapping has a bit for each page, and no other is asked for.
        let byte = |at: u64| unsafe { *snapshot.add(1).cast::<u8>().add(at as usize / 8) };
        let index = |offset: u64| offset.checked_div(page).unwrap_or(0).min(pages);
        let (start, end) = (index(start), index(end));
        let mut run = start;
        for at in start..=end {
            if at == end || byte(at) & 1 << (at % 8) != 0 {
                if at > run {
                    cache::evict(fd, run * page, (at - run) * page);
                }
                run = at + 1;
            }
        }
        true
    }

    /// # Safety
    /// As for [`Snapshot::sweep`].
    unsafe fn release(address: usize) {
        // SAFETY: the caller's promise; this is the length that it was made with.
        drop(unsafe { Mapping::adopt(address, Self::length((*(address as *const Self)).pages)) });
    }
}

fn is_wanted() -> bool {
    shared().is_some_and(|shared| shared.drops_cache.load(Relaxed) != 0)
}

/// Runs `call`, which reads from `fd` and says how many bytes. `at` is its offset, if it has one.
pub fn read(fd: i32, at: Option<i64>, call: impl FnOnce() -> isize) -> isize {
    let Some(reader) = READERS.get(fd as usize).filter(|_| is_wanted()) else { return call() };
    if reader.snapshot.compare_exchange(UNKNOWN, TAKEN, SeqCst, SeqCst).is_ok() {
        reader.snapshot.store(Snapshot::take(fd).unwrap_or(IGNORED), SeqCst);
    }
    let result = call();
    let count = result.max(0) as u64;
    if reader.unswept.fetch_add(count, Relaxed) + count >= SWEEP_EVERY {
        let unswept = reader.unswept.swap(0, Relaxed);
        let end = at.map(|at| at as u64 + count).or_else(|| cache::position(fd)).unwrap_or(0);
        let floor = |offset: u64| offset / FOLIO_MAX * FOLIO_MAX;
        sweep(reader, fd, Some((floor(end.saturating_sub(unswept)), floor(end))));
    }
    result
}

/// Sweeps the bytes `behind` the reader, or else the whole file for the last time.
fn sweep(reader: &Reader, fd: i32, behind: Option<(u64, u64)>) {
    let address = reader.snapshot.swap(TAKEN, SeqCst);
    if address == TAKEN {
        return;
    }
    let (start, end) = behind.unwrap_or((0, u64::MAX));
    // SAFETY: any other value is a snapshot's address, and this thread has taken it.
    let is_current = address > TAKEN && unsafe { Snapshot::sweep(address, fd, start, end) };
    if is_current && behind.is_some() {
        return reader.snapshot.store(address, SeqCst);
    }
    if address > TAKEN {
        // SAFETY: as above.
        unsafe { Snapshot::release(address) };
    }
    reader.snapshot.store(UNKNOWN, SeqCst);
}

pub fn before_close(fd: i32) {
    if let Some(reader) = READERS.get(fd as usize).filter(|_| is_wanted()) {
        reader.unswept.store(0, Relaxed);
        sweep(reader, fd, None);
    }
}

/// Many programs leave their input for the kernel to close.
pub extern "C" fn before_exit() {
    if is_wanted() {
        (0..ENTRIES as i32).for_each(before_close);
    }
}
