//! When the program waits for the pacer, and for what.

use core::ffi::c_char;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::descriptors::Descriptor;
use super::shared;
use crate::sys::{self, Fd, Status};
use crate::{Gate, NoticeKind, SharedMemory};

/// Bytes written to a descriptor between two looks at it.
const LOOK_EVERY: u64 = 64 << 10;
/// Less than this is not worth waiting for before a sync, nor worth its space after a delete.
const LARGE: u64 = 1 << 20;
const PAGE_MIN: u64 = 4096;
/// A pacer whose heartbeat has stood still for this long is dead or stopped.
const SILENCE_MS: i64 = 1000;
/// A disk that a call may have nothing to do with is waited for until it stands still this long.
const STANDSTILL_MS: i64 = 1000;
/// Programs that unmount or remount, but may be setuid or ask a daemon to, so that no shim sees the call.
const UNMOUNTERS: [&[u8]; 6] =
    [b"mount", b"umount", b"fusermount", b"fusermount3", b"eject", b"udisksctl"];

/// The heartbeat at which the pacer was given up on.
static GIVEN_UP_AT: AtomicU64 = AtomicU64::new(u64::MAX);

fn wait_until(shared: &SharedMemory, ready: impl FnMut() -> bool) {
    wait(shared, ready, || true);
}

fn pass(shared: &SharedMemory, gate: &Gate) {
    wait(shared, || gate.is_open(), || gate.attended.load(SeqCst) == 0);
}

pub fn wait(shared: &SharedMemory, mut ready: impl FnMut() -> bool, must_ring: impl Fn() -> bool) {
    let mut heard = None;
    loop {
        let changes = shared.change.count();
        let beat = u64::from(shared.heartbeat.load(SeqCst));
        if ready() || shared.is_unpaced() || beat == GIVEN_UP_AT.load(Relaxed) {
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
            shared.ring();
        }
        shared.change.wait(changes, 100);
    }
}

/// Looks at `fd`, tells the pacer if the file is new, and counts its bytes at the gate.
fn look(shared: &'static SharedMemory, fd: i32) -> Option<(&'static Gate, Status)> {
    let descriptor = Descriptor::of(fd);
    let uncounted = descriptor.uncounted.swap(0, Relaxed);
    let status = Status::of(fd).unwrap_or_default();
    let identity = (status.inode ^ status.destination().rotate_left(24)) << 1 | 1;
    let is_new = descriptor.identity.swap(identity, Relaxed) != identity;
    (status.is_block_device() || (status.is_file() && status.links > 0)).then_some(())?;
    let flags = sys::open_flags(fd).filter(|flags| flags & 3 != sys::O_RDONLY)?;
    let gate = shared.gate(status.destination())?;
    if is_new {
        descriptor.unsynced.store(0, Relaxed);
        if gate.limit.load(SeqCst) != u64::MAX {
            wait_until(shared, || shared.post(NoticeKind::Writing, fd, &status));
        }
    }
    (flags & sys::O_DIRECT == 0).then_some(())?;
    gate.written.fetch_add(uncounted, SeqCst);
    descriptor.unsynced.fetch_add(uncounted, Relaxed);
    Some((gate, status))
}

/// Runs `call`, which writes to `fd`, once there is room in the backlog.
pub fn write(fd: i32, call: impl FnOnce() -> isize) -> isize {
    let Some(shared) = shared() else { return call() };
    let descriptor = Descriptor::of(fd);
    if (!descriptor.is_known() || descriptor.uncounted.load(Relaxed) >= LOOK_EVERY)
        && let Some((gate, _)) = look(shared, fd)
    {
        pass(shared, gate);
    }
    let result = call();
    descriptor.uncounted.fetch_add(result.max(0) as u64, Relaxed);
    result
}

/// Waits until what has passed `gate` so far has trickled out, so the kernel finds nothing to dump.
fn settle(shared: &SharedMemory, gate: &Gate) {
    let position = gate.written.load(SeqCst);
    if gate.settled.load(SeqCst) < position {
        gate.wanted.fetch_max(position, SeqCst);
        wait_until(shared, || gate.settled.load(SeqCst) >= position);
    }
}

fn settle_device(shared: &SharedMemory, status: &Status) {
    if let Some(gate) = shared.gates().find(|gate| gate.is_for(status)) {
        settle(shared, gate);
    }
}

pub fn before_sync_of_everything() {
    if let Some(shared) = shared() {
        shared.gates().for_each(|gate| settle(shared, gate));
    }
}

/// Runs `call`, which is a `syncfs`. Fails with the number of an error that the pacer took from it.
pub fn sync_file_system(fd: i32, call: impl FnOnce() -> i32) -> Result<i32, i32> {
    let Some((shared, status)) = shared().zip(Status::of(fd)) else { return Ok(call()) };
    let Some(gate) = shared.gates().find(|gate| gate.is_for(&status)) else { return Ok(call()) };
    settle(shared, gate);
    let result = call();
    match gate.sync_error.swap(0, SeqCst) {
        error if error != 0 && result == 0 => Err(error),
        _ => Ok(result),
    }
}

/// A small commit does not wait for the large writes of the rest of the job.
pub fn before_sync(fd: i32) {
    let (Some(shared), descriptor) = (shared(), Descriptor::of(fd)) else { return };
    if descriptor.unsynced.load(Relaxed) >= LARGE {
        if let Some((gate, _)) = look(shared, fd) {
            settle(shared, gate);
        }
    } else if !descriptor.is_known()
        && let Some(status) = Status::of(fd).filter(|status| status.size >= LARGE)
    {
        settle_device(shared, &status);
    }
    descriptor.unsynced.store(0, Relaxed);
}

/// `buffered` is what a stdio stream has yet to write. Its writes bypass the shim, so closing it is
/// the one chance to name the file and to hold a writer of many small ones.
pub fn before_close(fd: i32, buffered: Option<usize>) {
    let Some(shared) = shared() else { return };
    let descriptor = Descriptor::of(fd);
    let unseen = buffered.filter(|_| !descriptor.is_known());
    if (descriptor.is_known() || unseen.is_some())
        && let Some((gate, status)) = look(shared, fd)
    {
        if let Some(buffered) = unseen {
            gate.written.fetch_add(status.size.min(LARGE).max(buffered as u64), SeqCst);
            pass(shared, gate);
        }
        // The backlog is in whole pages, which matters for tiny files.
        if descriptor.unsynced.load(Relaxed) == status.size {
            gate.written.fetch_add(status.size.wrapping_neg() % PAGE_MIN, SeqCst);
        }
        // The kernel flushes a device, and a file that was truncated and filled again, on close.
        let is_old = status.born().is_some_and(|born| born < shared.started_ns.load(Relaxed));
        let refilled = is_old && descriptor.unsynced.load(Relaxed).abs_diff(status.size) < LARGE;
        if status.is_block_device() || (refilled && status.size >= LARGE) {
            settle(shared, gate);
        }
    }
    descriptor.forget();
}

/// Runs `call` while the pacer has no file open on the device of `file`.
fn while_closed<T>(shared: &SharedMemory, file: &Status, call: impl FnOnce() -> T) -> T {
    // The request comes first, so that a driver which starts later sees it.
    shared.let_go_asked.fetch_add(1, SeqCst);
    if let Some(touching) = shared.touching_at(file) {
        wait_until(shared, || touching.load(SeqCst) == 0);
    }
    let result = call();
    shared.let_go_done.fetch_add(1, SeqCst);
    shared.ring();
    result
}

/// Waits until `ready`, or until `progress` has stood still for a while.
fn wait_while_moving(shared: &SharedMemory, ready: impl Fn() -> bool, progress: impl Fn() -> u64) {
    let (mut last, mut moved_at) = (progress(), sys::now_ms());
    wait_until(shared, || {
        if last != progress() {
            (last, moved_at) = (progress(), sys::now_ms());
        }
        ready() || sys::now_ms().wrapping_sub(moved_at) >= STANDSTILL_MS
    });
}

/// Prepares for an unmount on any disk: lets each backlog out, and asks the pacer to close all files.
fn before_unknown_unmount(shared: &SharedMemory) {
    for gate in shared.gates() {
        let (position, settled) = (gate.written.load(SeqCst), || gate.settled.load(SeqCst));
        gate.wanted.fetch_max(position, SeqCst);
        wait_while_moving(shared, || settled() >= position, settled);
    }
    shared.let_go_asked.fetch_add(1, SeqCst);
    wait_while_moving(shared, || shared.touching.load(SeqCst) == 0, || 0);
}

pub fn unmount<T>(path: *const c_char, call: impl FnOnce() -> T) -> T {
    let Some(shared) = shared().filter(|shared| shared.has_devices()) else { return call() };
    let top = Status::at(sys::AT_FDCWD, path.cast(), sys::AT_NO_AUTOMOUNT);
    match top {
        Some(top) if shared.touching_at(&top).is_some() || top.has_block_number() => {
            settle_device(shared, &top);
            while_closed(shared, &top, call)
        }
        // The files of btrfs and overlayfs may have other numbers than their top folder.
        _ => {
            before_unknown_unmount(shared);
            let result = call();
            shared.let_go_done.fetch_add(1, SeqCst);
            result
        }
    }
}

/// `command` is a program's path or a line for the shell. The request is never marked done, so the
/// pacer stays away until it lapses.
pub fn before_starting(command: &[u8]) {
    let mut words = command.split(|byte| !byte.is_ascii_alphanumeric());
    if let Some(shared) = shared().filter(|_| words.any(|word| UNMOUNTERS.contains(&word))) {
        before_unknown_unmount(shared);
    }
}

/// A write lease is refused while anyone else has the file open.
pub fn take_lease<T>(fd: i32, call: impl FnOnce() -> T) -> T {
    let Some((shared, status)) = shared().zip(Status::of(fd)) else { return call() };
    shared.leases.store(1, SeqCst);
    while_closed(shared, &status, call)
}

/// A file on a device that the job has written to.
fn paced_file(folder: i32, path: *const c_char) -> Option<Status> {
    let shared = shared().filter(|shared| shared.has_devices())?;
    let status = Status::at(folder, path.cast(), sys::AT_SYMLINK_NOFOLLOW)?;
    let is_paced =
        shared.touching_at(&status).is_some() || shared.gates().any(|gate| gate.is_for(&status));
    (status.is_file() && is_paced).then_some(status)
}

/// The space of a deleted file comes back only when nobody has it open.
pub fn delete<T>(folder: i32, path: *const c_char, call: impl FnOnce() -> T) -> T {
    match shared().zip(paced_file(folder, path)) {
        Some((shared, status)) if status.size >= LARGE => while_closed(shared, &status, call),
        _ => call(),
    }
}

pub fn rename(
    (from_folder, from): (i32, *const c_char),
    (to_folder, to): (i32, *const c_char),
    call: impl FnOnce() -> i32,
) -> i32 {
    let Some((shared, status)) = shared().zip(paced_file(from_folder, from)) else { return call() };
    // The kernel flushes a file that replaces another.
    if status.size >= LARGE && paced_file(to_folder, to).is_some() {
        settle_device(shared, &status);
    }
    let result = delete(to_folder, to, call);
    if result == 0
        && let Some(file) = Fd::open(to_folder, to.cast(), sys::O_PATH)
    {
        wait_until(shared, || shared.post(NoticeKind::Renamed, file.0, &status));
    }
    result
}
