//! The part that runs inside the paced program.

mod calls;
mod descriptors;
mod environment;
mod exec_memory;
mod hold;
mod original;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod printf;
mod reading;
mod shell;
mod stdio;
mod streaming;
mod transfer;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod variadic;

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::SharedMemory;

unsafe extern "C" {
    fn fileno(stream: *mut core::ffi::c_void) -> i32;
    fn __errno_location() -> *mut i32;
}

/// Null until the shim has started, and again once the process sandboxes itself.
static SHARED: AtomicPtr<SharedMemory> = AtomicPtr::new(core::ptr::null_mut());

fn shared() -> Option<&'static SharedMemory> {
    // SAFETY: the pointer is null or a mapping of the right size that is never unmapped.
    unsafe { SHARED.load(Relaxed).as_ref() }
}

fn fall_silent() {
    SHARED.store(core::ptr::null_mut(), Relaxed);
}

#[cfg_attr(image, used, unsafe(link_section = ".init_array"))]
static START: unsafe extern "C" fn() = start;

#[cfg_attr(image, used, unsafe(link_section = ".fini_array"))]
static FINISH: extern "C" fn() = reading::before_exit;

/// # Safety
/// For the loader to call, before the program has threads.
unsafe extern "C" fn start() {
    calls::look_up_all();
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    printf::look_up_all();
    // SAFETY: no other thread uses the environment yet.
    let Some(file) = (unsafe { environment::withdraw() }) else { return };
    if let Some(address) = file.map(size_of::<SharedMemory>()) {
        SHARED.store(address as *mut SharedMemory, Relaxed);
    }
    if let Some(shared) = shared() {
        shared.loading.fetch_sub(1, SeqCst);
    }
}
