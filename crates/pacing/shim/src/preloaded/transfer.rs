//! Calls that move data from one descriptor to another inside the kernel.
//!
//! One call can move gigabytes, and on vfat, exFAT and f2fs nothing can hold it meanwhile. So a large
//! one from file to file is made in pieces, as the kernel itself does. A `splice` has a pipe at one
//! end, whose size bounds it already.

use super::streaming::{self, Offset};
use super::{__errno_location, hold, reading, shared};
use crate::sys::Status;
use crate::sys::file_system::{self, Kind};

const PIECE: usize = 256 << 10;
/// The most that an ordinary user's pipe holds.
const PIPE_MAX: usize = 1 << 20;
/// The most that the kernel moves in one call.
const CALL_MAX: usize = 0x7fff_f000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    CopyFileRange,
    Sendfile,
    Splice,
}

/// Moves `size` bytes with `call`, which takes a size and says how much it has moved.
pub fn run(
    kind: Call,
    (from, stored): (i32, *const i64),
    to: i32,
    size: usize,
    mut call: impl FnMut(usize) -> isize,
) -> isize {
    let offset = if stored.is_null() { Offset::Current } else { Offset::Stored(stored) };
    let mut step = |size, ahead: Option<usize>| {
        let mut write = || hold::write(to, || call(size));
        reading::read(from, None, || match ahead {
            Some(length) => streaming::read(from, offset, length, write),
            None => write(),
        })
    };
    if kind == Call::Splice || (kind == Call::Sendfile && size <= PIPE_MAX) {
        return step(size, Some(size.min(PIPE_MAX)));
    }
    if shared().is_none() || size == 0 || size > isize::MAX as usize || !may_split(kind, from, to) {
        return step(size, None);
    }
    // SAFETY: each thread has its own.
    let (errno, size, mut moved) = (unsafe { *__errno_location() }, size.min(CALL_MAX), 0);
    while moved < size {
        let piece = PIECE.min(size - moved);
        let result = step(piece, Some(piece));
        if result < 0 && moved == 0 {
            return result;
        }
        moved += result.max(0) as usize;
        if result != piece as isize {
            break;
        }
    }
    // As in the kernel, an error after some progress is left for the next call to meet.
    // SAFETY: as above.
    unsafe { *__errno_location() = errno };
    moved as isize
}

/// Within one file the kernel refuses ranges that overlap, which pieces might not. And a piece that
/// begins at the limit of a file's size brings a signal, where the whole call is only cut short.
#[inline(never)]
fn may_split(kind: Call, from: i32, to: i32) -> bool {
    let identity =
        |fd| Status::of(fd).filter(Status::is_file).map(|it| (it.destination(), it.inode));
    identity(from).zip(identity(to)).is_some_and(|(from, to)| from != to)
        && !file_system::has_size_limit()
        && match file_system::kind(to) {
            Kind::Plain => true,
            Kind::Sharing => kind == Call::Sendfile,
            Kind::Other => false,
        }
}
