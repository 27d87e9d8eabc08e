//! The part that runs inside the paced program.

mod calls;
mod descriptors;
mod environment;
mod exec_memory;
mod hold;
mod original;
mod reading;
mod shell;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod variadic;

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::Board;

/// Null until the shim has started, and again once the process sandboxes itself.
static BOARD: AtomicPtr<Board> = AtomicPtr::new(core::ptr::null_mut());

fn board() -> Option<&'static Board> {
    // SAFETY: the pointer is null or a mapping of the board's size that is never unmapped.
    unsafe { BOARD.load(Relaxed).as_ref() }
}

fn fall_silent() {
    BOARD.store(core::ptr::null_mut(), Relaxed);
}

#[cfg_attr(image, used, unsafe(link_section = ".init_array"))]
static START: unsafe extern "C" fn() = start;

#[cfg_attr(image, used, unsafe(link_section = ".fini_array"))]
static FINISH: extern "C" fn() = reading::before_exit;

/// # Safety
/// For the loader to call, before the program has threads.
unsafe extern "C" fn start() {
    calls::look_up_all();
    // SAFETY: no other thread uses the environment yet.
    let Some(file) = (unsafe { environment::withdraw() }) else { return };
    if let Some(address) = file.map(size_of::<Board>()) {
        BOARD.store(address as *mut Board, Relaxed);
    }
    if let Some(board) = board() {
        board.loading.fetch_sub(1, SeqCst);
    }
}
