//! The library that unstall preloads to hold a writer.
//!
//! The build compiles this crate twice. With `--cfg image` it becomes a small shared object that
//! needs only the C library of the program it is loaded into. As an ordinary crate it gives the
//! pacer that object as [`IMAGE`], and the layout of their [`SharedMemory`].
//!
//! The shim's rules:
//!
//! 1. It only waits, reads ahead and, if asked, drops clean pages. Every call reaches the C library
//!    once, with its own arguments, and its result and `errno` come back untouched. It reaches the
//!    version that the program was linked to. One that starts a program may get the shim's variables
//!    added, and a large copy from file to file is made in pieces.
//! 2. It never waits for a pacer whose heartbeat has stopped.
//! 3. It never calls `malloc`, locks nothing and keeps no descriptor, so it is safe in a signal
//!    handler and after `vfork`.
//! 4. It takes itself out of the environment, and puts itself back only for a program that is
//!    known to load it without a word.
//! 5. It falls silent in a process that starts to sandbox itself.
//! 6. It adds at most 768 bytes to the stack of a call, or 1 KiB if that both reads and writes.
//!    Anything larger is mapped.
//! 7. A call that concerns one disk does not wait for another.
#![cfg_attr(image, no_std)]
#![allow(unsafe_code)]

#[cfg_attr(not(image), allow(dead_code))]
mod preloaded;
mod program;
mod shared;
mod streams;
mod sys;

pub use program::accepts_shim;
pub use shared::{Gate, Notice, NoticeKind, SharedMemory, SharedMemory as Board};
#[doc(hidden)]
pub use streams::{Stream, Streams};

/// The variable that names the shared memory to the shim.
pub const BOARD_VARIABLE: &str = "UNSTALL_BOARD";

/// The shared object. Empty on processors that it has not been ported to, and without glibc.
#[cfg(not(image))]
pub const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// Nothing in the image can panic; the pacer's tests check that this is not linked in.
#[cfg(image)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
