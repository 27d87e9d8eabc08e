//! Finding the function that a call would have reached without the shim.

use core::ffi::{CStr, c_char, c_void};
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
/// Stands for the address of a function that has not been looked up.
const UNKNOWN: *mut c_void = usize::MAX as *mut c_void;
/// The versions of `posix_spawn` and `posix_spawnp` on x86-64. The older one gives a file without
/// `#!` to the shell. No other function that the shim wraps behaves differently by version.
const RIVAL_VERSIONS: [&CStr; 2] = [c"GLIBC_2.2.5", c"GLIBC_2.15"];

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
}

pub struct Original {
    name: &'static str,
    version: Option<&'static str>,
    address: AtomicPtr<c_void>,
}

impl Original {
    /// Both strings must end in a zero.
    pub const fn new(name: &'static str, version: Option<&'static str>) -> Self {
        Self { name, version, address: AtomicPtr::new(UNKNOWN) }
    }

    /// Null if there is no such function. Only the first call is unsafe in a signal handler.
    pub fn address(&self) -> *mut c_void {
        if self.address.load(Relaxed) == UNKNOWN {
            self.address.store(self.look_up(), Relaxed);
        }
        self.address.load(Relaxed)
    }

    /// `dlsym` gives the oldest version before glibc 2.36, and the newest since. `dlvsym` passes
    /// over a library of the program that defines the function without a version. So it takes both.
    #[cold]
    fn look_up(&self) -> *mut c_void {
        let name = self.name.as_ptr().cast();
        // SAFETY: the name and the versions are C strings.
        unsafe {
            let next = dlsym(RTLD_NEXT, name);
            if next.is_null() {
                // The program must not find the shim's error there.
                dlerror();
                return null_mut();
            }
            let Some(version) = self.version else { return next };
            let exact = dlvsym(RTLD_NEXT, name, version.as_ptr().cast());
            let is_next = |rival: &&CStr| dlvsym(RTLD_NEXT, name, rival.as_ptr()) == next;
            if exact != next && RIVAL_VERSIONS.iter().any(is_next) { exact } else { next }
        }
    }
}
