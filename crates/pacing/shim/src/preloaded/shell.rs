//! Lending the shim to the shell of `system` and `popen`.
//!
//! The C library starts that shell with the process's own environment, which other threads and
//! signal handlers may be reading. So the variables travel in the command instead:
//!
//! ```sh
//! export 'LD_PRELOAD=...' 'UNSTALL_BOARD=...'; exec sh -c 'COMMAND'
//! ```
//!
//! Signals, cancellation, the pipe and the wait remain the C library's work. The second shell has
//! the process id, arguments and state of the first. Where starting twice could show, the command
//! is passed on as it is.

use core::ffi::{CStr, c_char};

use super::environment::{self, Loan, variable};
use super::{hold, shared};
use crate::accepts_shim;
use crate::program::{PATH_BYTES_MAX, find};
use crate::sys::memory::Buffer;
use crate::sys::{self, Status};

const SHELL: &CStr = c"/bin/sh";
/// The kernel refuses a longer argument.
const LINE_BYTES_MAX: usize = 128 << 10;
/// Room for the shim's variables and the words around them.
const PREFIX_BYTES_MAX: usize = 1024;
/// A single quote, within single quotes.
const QUOTED_QUOTE: &[u8] = br"'\''";

/// Calls `start` with `line`, or with one that does the same and has the shim. It gives `failure`
/// if no shell has started.
///
/// # Safety
/// `line` must be null or a C string.
pub unsafe fn lend<T: PartialEq>(
    line: *const c_char,
    failure: T,
    start: impl FnOnce(*const c_char) -> T,
) -> T {
    // SAFETY: the caller's promise.
    let Some((longer, loan)) = (unsafe { prepare(line) }) else { return start(line) };
    // A thread that is cancelled unwinds through here, so nothing may be waiting to be dropped.
    // The line then stays mapped.
    let mut longer = core::mem::ManuallyDrop::new(longer);
    let result = start(longer.bytes().as_ptr().cast());
    drop(core::mem::ManuallyDrop::into_inner(longer));
    if result == failure {
        loan.cancel();
    }
    result
}

/// # Safety
/// As for [`lend`].
#[inline(never)]
unsafe fn prepare(line: *const c_char) -> Option<(Buffer, Loan)> {
    shared().filter(|_| !line.is_null())?;
    // SAFETY: the caller's promise.
    let line = unsafe { CStr::from_ptr(line) }.to_bytes();
    hold::before_starting(line);
    // Whether the shell takes such a line for options depends on the version of glibc.
    let may_be_options = matches!(line.first(), Some(b'-' | b'+'));
    (!may_be_options && can_start_twice() && accepts_shim(SHELL, None)).then_some(())?;
    let longer = with_prefix(line)?;
    // SAFETY: the process's environment is null or ends in a null pointer.
    Some((longer, unsafe { Loan::new(environment::current()) }?))
}

/// Whether `exec sh` reaches the same shell, and that prints nothing as it starts.
#[inline(never)]
fn can_start_twice() -> bool {
    let Some(mut buffer) = Buffer::new(PATH_BYTES_MAX) else { return false };
    let found = variable("PATH").and_then(|search| find(b"sh", search, buffer.bytes()));
    if !found.is_some_and(is_shell) || !sys::has_working_folder(buffer.bytes()) {
        return false;
    }
    // bash takes options such as `xtrace` from the environment, and warns of a missing locale.
    let has_sure_locale = matches!(variable("LC_ALL"), None | Some(b"" | b"C" | b"POSIX"));
    variable("SHELLOPTS").is_none() && (has_sure_locale || !is_shell(c"/bin/bash"))
}

fn is_shell(path: &CStr) -> bool {
    let identity = |path: &CStr| {
        let status = Status::at(sys::AT_FDCWD, path.as_ptr().cast(), 0)?;
        Some((status.destination(), status.inode))
    };
    identity(path).is_some_and(|file| Some(file) == identity(SHELL))
}

#[inline(never)]
fn with_prefix(line: &[u8]) -> Option<Buffer> {
    let [preload, shared] = environment::shim_entries().map(CStr::to_bytes);
    let longest = PREFIX_BYTES_MAX + line.len().min(LINE_BYTES_MAX) * QUOTED_QUOTE.len();
    let mut buffer = Buffer::new(longest.min(LINE_BYTES_MAX))?;
    // The last byte stays zero.
    let mut room = buffer.bytes().split_last_mut()?.1.iter_mut();
    let mut put = |text: &[u8]| text.iter().try_for_each(|byte| room.next().map(|to| *to = *byte));
    let parts: [(&[u8], &[u8]); 3] =
        [(b"export '", preload), (b"' '", shared), (b"'; exec sh -c '", line)];
    for (plain, quoted) in parts {
        put(plain)?;
        for byte in quoted {
            put(if *byte == b'\'' { QUOTED_QUOTE } else { core::slice::from_ref(byte) })?;
        }
    }
    put(b"'")?;
    Some(buffer)
}
