//! When the program waits for the pacer, and for what.

use core::ffi::c_char;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::board;
use super::descriptors::Descriptor;
use crate::sys::{self, Fd, Status};
use crate::{Board, Gate, NoticeKind};

/// Bytes written to a descriptor between two looks at it.
const LOOK_EVERY: u64 = 64 << 10;
/// Less than this is not worth waiting for before a sync, nor worth its space after a delete.
const LARGE: u64 = 1 << 20;
/// A pacer whose heartbeat has stood still for this long is dead or stopped.
const SILENCE_MS: i64 = 1000;
/// Programs that unmount, but may be setuid or ask a daemon to, so that no shim sees the call.
const UNMOUNTERS: [&[u8]; 5] = [b"umount", b"fusermount", b"fusermount3", b"eject", b"udisksctl"];

/// The heartbeat at which the pacer was given up on.
static GIVEN_UP_AT: AtomicU64 = AtomicU64::new(u64::MAX);

fn wait_until(board: &Board, ready: impl FnMut() -> bool) {
    wait(board, ready, || true);
}

fn pass(board: &Board, gate: &Gate) {
    wait(board, || gate.is_open(), || gate.attended.load(SeqCst) == 0);
}

fn wait(board: &Board, mut ready: impl FnMut() -> bool, must_ring: impl Fn() -> bool) {
    let mut heard = None;
    loop {
        let changes = board.change.count();
        let beat = u64::from(board.heartbeat.load(SeqCst));
        if ready() || beat == GIVEN_UP_AT.load(Relaxed) {
            return;
        }
        let now = sys::now_ms();
        match heard {
            Some((last, at)) if last == beat => {
                if now.wrapping_sub(at) >= SILENCE_MS {
                    return GIVEN_UP_AT.store(beat, Relaxed);
                }
            }
            _ => heard = Some((beat, now)),
        }
        if must_ring() {
            board.ring();
        }
        board.change.wait(changes, 100);
    }
}

/// Looks at `fd`, tells the pacer if the file is new, and counts its bytes at the gate.
fn look(board: &'static Board, fd: i32) -> Option<(&'static Gate, Status)> {
    let descriptor = Descriptor::of(fd);
    let uncounted = descriptor.uncounted.swap(0, Relaxed);
    let status = Status::of(fd).unwrap_or_default();
    let identity = (status.inode ^ status.destination().rotate_left(24)) << 1 | 1;
    let is_new = descriptor.identity.swap(identity, Relaxed) != identity;
    (status.is_block_device() || (status.is_file() && status.links > 0)).then_some(())?;
    let flags = sys::open_flags(fd).filter(|flags| flags & 3 != sys::O_RDONLY)?;
    let gate = board.gate(status.destination())?;
    if is_new {
        descriptor.unsynced.store(0, Relaxed);
        if gate.limit.load(SeqCst) != u64::MAX {
            wait_until(board, || board.post(NoticeKind::Writing, fd, &status));
        }
    }
    (flags & sys::O_DIRECT == 0).then_some(())?;
    gate.written.fetch_add(uncounted, SeqCst);
    descriptor.unsynced.fetch_add(uncounted, Relaxed);
    Some((gate, status))
}

/// Runs `call`, which writes to `fd`, once there is room in the backlog.
pub fn write(fd: i32, call: impl FnOnce() -> isize) -> isize {
    let Some(board) = board() else { return call() };
    let descriptor = Descriptor::of(fd);
    if (!descriptor.is_known() || descriptor.uncounted.load(Relaxed) >= LOOK_EVERY)
        && let Some((gate, _)) = look(board, fd)
    {
        pass(board, gate);
    }
    let result = call();
    descriptor.uncounted.fetch_add(result.max(0) as u64, Relaxed);
    result
}

/// Waits until what has passed `gate` so far has trickled out, so the kernel finds nothing to dump.
fn settle(board: &Board, gate: &Gate) {
    let position = gate.written.load(SeqCst);
    if gate.settled.load(SeqCst) < position {
        gate.wanted.fetch_max(position, SeqCst);
        wait_until(board, || gate.settled.load(SeqCst) >= position);
    }
}

fn settle_device(board: &Board, status: &Status) {
    if let Some(gate) = board.gates().find(|gate| gate.is_for(status)) {
        settle(board, gate);
    }
}

pub fn before_sync_of_everything() {
    if let Some(board) = board() {
        board.gates().for_each(|gate| settle(board, gate));
    }
}

pub fn before_sync_of_file_system(fd: i32) {
    if let Some((board, status)) = board().zip(Status::of(fd)) {
        settle_device(board, &status);
    }
}

/// A small commit does not wait for the large writes of the rest of the job.
pub fn before_sync(fd: i32) {
    let (Some(board), descriptor) = (board(), Descriptor::of(fd)) else { return };
    if descriptor.unsynced.load(Relaxed) >= LARGE {
        if let Some((gate, _)) = look(board, fd) {
            settle(board, gate);
        }
    } else if !descriptor.is_known()
        && let Some(status) = Status::of(fd).filter(|status| status.size >= LARGE)
    {
        settle_device(board, &status);
    }
    descriptor.unsynced.store(0, Relaxed);
}

/// `buffered` is what a stdio stream has yet to write. Its writes bypass the shim, so closing it is
/// the one chance to name the file and to hold a writer of many small ones.
pub fn before_close(fd: i32, buffered: Option<usize>) {
    let Some(board) = board() else { return };
    let descriptor = Descriptor::of(fd);
    let unseen = buffered.filter(|_| !descriptor.is_known());
    if (descriptor.is_known() || unseen.is_some())
        && let Some((gate, status)) = look(board, fd)
    {
        if let Some(buffered) = unseen {
            gate.written.fetch_add(status.size.min(LARGE).max(buffered as u64), SeqCst);
            pass(board, gate);
        }
        // The kernel flushes a device, and a file that was truncated and filled again, on close.
        let is_old = status.born().is_some_and(|born| born < board.started_ns.load(Relaxed));
        let refilled = is_old && descriptor.unsynced.load(Relaxed).abs_diff(status.size) < LARGE;
        if status.is_block_device() || (refilled && status.size >= LARGE) {
            settle(board, gate);
        }
    }
    descriptor.forget();
}

/// Has the pacer close every file of the job.
fn ask_to_let_go(board: &Board) {
    board.let_go_asked.fetch_add(1, SeqCst);
    wait_until(board, || board.touching.load(SeqCst) == 0);
}

/// Runs `call` while the pacer has no file of the job open.
fn untouched<T>(call: impl FnOnce() -> T) -> T {
    let Some(board) = board() else { return call() };
    ask_to_let_go(board);
    let result = call();
    board.let_go_done.fetch_add(1, SeqCst);
    board.ring();
    result
}

pub fn unmount<T>(call: impl FnOnce() -> T) -> T {
    before_sync_of_everything();
    untouched(call)
}

/// `command` is a program's path or a line for the shell. The request is never marked done, so the
/// pacer stays away until it lapses.
pub fn before_starting(command: &[u8]) {
    let mut words = command.split(|byte| !byte.is_ascii_alphanumeric());
    if let Some(board) = board().filter(|_| words.any(|word| UNMOUNTERS.contains(&word))) {
        before_sync_of_everything();
        ask_to_let_go(board);
    }
}

/// A write lease is refused while anyone else has the file open.
pub fn take_lease<T>(call: impl FnOnce() -> T) -> T {
    if let Some(board) = board() {
        board.leases.store(1, SeqCst);
    }
    untouched(call)
}

/// A file on a device that the job has written to.
fn paced_file(folder: i32, path: *const c_char) -> Option<Status> {
    let board = board().filter(|board| board.gates().next().is_some())?;
    let status = Status::at(folder, path.cast(), sys::AT_SYMLINK_NOFOLLOW)?;
    (status.is_file() && board.gates().any(|gate| gate.is_for(&status))).then_some(status)
}

/// The space of a deleted file comes back only when nobody has it open.
pub fn delete<T>(folder: i32, path: *const c_char, call: impl FnOnce() -> T) -> T {
    match paced_file(folder, path) {
        Some(status) if status.size >= LARGE => untouched(call),
        _ => call(),
    }
}

pub fn rename(
    (from_folder, from): (i32, *const c_char),
    (to_folder, to): (i32, *const c_char),
    call: impl FnOnce() -> i32,
) -> i32 {
    let Some((board, status)) = board().zip(paced_file(from_folder, from)) else { return call() };
    // The kernel flushes a file that replaces another.
    if status.size >= LARGE && paced_file(to_folder, to).is_some() {
        settle_device(board, &status);
    }
    let result = delete(to_folder, to, call);
    if result == 0
        && let Some(file) = Fd::open(to_folder, to.cast(), sys::O_PATH)
    {
        wait_until(board, || board.post(NoticeKind::Renamed, file.0, &status));
    }
    result
}
