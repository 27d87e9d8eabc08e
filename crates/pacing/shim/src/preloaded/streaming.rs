//! Keeping a program that reads a large file behind the pacer, which reads ahead a window at a time.
//!
//! What is remembered of a descriptor is only a hint, as in [`super::descriptors`].

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU64};

use super::{hold, shared};
use crate::SharedMemory;
use crate::sys::file_system::{self, Kind};
use crate::sys::{self, Status, cache};

/// Descriptors with higher numbers are left alone.
const ENTRIES: usize = 1024;
/// A smaller file cannot fill a queue.
const LARGE: u64 = 1 << 20;
/// Read without asking the pacer, since many programs want no more than a header.
const OPENING: u64 = 256 << 10;
/// Bytes read between two reports to the pacer.
const REPORT_EVERY: u64 = 256 << 10;
/// A read that skips no more than this goes on from the last, as one after a stdio buffer does.
const SKIP_MAX: u64 = 64 << 10;
/// How far ahead the cache is tested, at most: beyond what the kernel has read ahead by itself.
const REACH_MAX: u64 = 16 << 20;
/// No more than this is read ahead for one call, or it could leave the cache before it is used.
const CALL_MAX: u64 = 64 << 20;

/// The values of `Reader::state`.
const UNKNOWN: u8 = 0;
const IGNORED: u8 = 1;
const WATCHED: u8 = 2;
const HELD: u8 = 3;

struct Reader {
    state: AtomicU8,
    /// Where its present run of reads began, and where it would go on.
    start: AtomicU64,
    next: AtomicU64,
    /// Up to here it may read without another look.
    free_until: AtomicU64,
}

static READERS: [Reader; ENTRIES] = [const {
    Reader {
        state: AtomicU8::new(UNKNOWN),
        start: AtomicU64::new(0),
        next: AtomicU64::new(0),
        free_until: AtomicU64::new(0),
    }
}; ENTRIES];

/// Where a call reads.
#[derive(Clone, Copy)]
pub enum Offset {
    /// At the descriptor's own.
    Current,
    At(i64),
    /// At one in the program's memory, which is known to be readable only once the call has worked.
    Stored(*const i64),
}

/// Runs `call`, which reads up to `length` bytes of `fd` and says how many.
pub fn read(fd: i32, offset: Offset, length: usize, call: impl FnOnce() -> isize) -> isize {
    let reader = READERS.get(fd as usize).filter(|it| it.state.load(Relaxed) != IGNORED);
    let Some((shared, reader)) = shared().zip(reader) else { return call() };
    let next = reader.next.load(Relaxed);
    let at = match offset {
        Offset::Current => None,
        Offset::At(at) => Some(at as u64),
        Offset::Stored(_) => Some(next),
    };
    let is_free = at.is_none_or(|at| at == next)
        && next.saturating_add(length as u64) <= reader.free_until.load(Relaxed);
    if !is_free && reader.look(shared, fd, at, length as u64).is_none() {
        forget(fd);
        reader.state.store(IGNORED, Relaxed);
    }
    let result = call();
    let next = reader.next.load(Relaxed).wrapping_add(result.max(0) as u64);
    reader.next.store(next, Relaxed);
    if let (Offset::Stored(stored), 1..) = (offset, result) {
        // SAFETY: the kernel has just written there.
        let end = unsafe { stored.read_unaligned() } as u64;
        if end != next {
            reader.restart(fd, end);
        }
    }
    result
}

impl Reader {
    /// Waits until the read can be served from the cache. `None` if `fd` is to be left alone.
    #[inline(never)]
    fn look(&self, shared: &SharedMemory, fd: i32, at: Option<u64>, length: u64) -> Option<()> {
        if self.state.load(Relaxed) == UNKNOWN {
            large_file(shared, fd)?;
            sys::open_flags(fd).filter(|flags| flags & (3 | sys::O_DIRECT) == sys::O_RDONLY)?;
            (file_system::kind(fd) != Kind::Other).then_some(())?;
            self.state.store(WATCHED, Relaxed);
        }
        let at = at.or_else(|| cache::position(fd))?;
        if at.wrapping_sub(self.next.swap(at, Relaxed)) > SKIP_MAX {
            self.restart(fd, at);
            return Some(());
        }
        let status = large_file(shared, fd)?;
        let (start, end) = (self.start.load(Relaxed), at.saturating_add(length.min(CALL_MAX)));
        let free_until = if at >= status.size {
            0
        } else if end.saturating_sub(start) <= OPENING {
            cache::fetch(fd, start, OPENING);
            start + OPENING
        } else {
            self.await_pacer(shared, (fd, &status), at, end.min(status.size))?
        };
        self.free_until.store(free_until, Relaxed);
        Some(())
    }

    /// Returns how far the cache reaches once it holds everything from `at` to `end`.
    fn await_pacer(
        &self,
        shared: &SharedMemory,
        (fd, status): (i32, &Status),
        at: u64,
        mut end: u64,
    ) -> Option<u64> {
        let (pid, start) = (sys::process_id(), self.start.load(Relaxed));
        let known = shared.streams.find(pid, fd);
        let stream = match known {
            Some(stream) if stream.inode.load(SeqCst) == status.inode => stream,
            Some(_) => return None,
            None => {
                let reach = at.saturating_sub(start).saturating_add(LARGE).min(REACH_MAX);
                let far = end.max(at.saturating_add(reach)).min(status.size);
                if cache::has(fd, far.wrapping_sub(1)) {
                    return Some(end.max(at.saturating_add(LARGE)));
                }
                // Getting that far ahead ends any read-ahead that the kernel has begun.
                end = far;
                let file = (status.destination(), status.inode);
                self.state.store(HELD, Relaxed);
                shared.streams.claim((pid, fd), file, (start, at))?
            }
        };
        stream.position.store(at, SeqCst);
        stream.needed.store(end, SeqCst);
        let is_ready = || !stream.belongs_to(pid, fd) || stream.ready.load(SeqCst) >= end;
        hold::wait(shared, is_ready, || stream.attended.load(SeqCst) == 0);
        let ready = stream.ready.load(SeqCst).min(end.saturating_add(REPORT_EVERY));
        (stream.belongs_to(pid, fd) && ready >= end).then_some(ready)
    }

    fn restart(&self, fd: i32, at: u64) {
        if self.state.load(Relaxed) == HELD {
            self.state.store(WATCHED, Relaxed);
            if let Some(stream) = shared().and_then(|it| it.streams.find(sys::process_id(), fd)) {
                stream.is_over.store(1, SeqCst);
            }
        }
        self.start.store(at, Relaxed);
        self.next.store(at, Relaxed);
        self.free_until.store(0, Relaxed);
    }
}

fn large_file(shared: &SharedMemory, fd: i32) -> Option<Status> {
    let is_large = |status: &Status| status.is_file() && status.links > 0 && status.size >= LARGE;
    Status::of(fd).filter(|it| is_large(it) && !shared.streams.has_let_go(it.destination()))
}

/// For a descriptor that is about to be closed.
pub fn forget(fd: i32) {
    if let Some(reader) = READERS.get(fd as usize) {
        reader.restart(fd, 0);
        reader.state.store(UNKNOWN, Relaxed);
    }
}
