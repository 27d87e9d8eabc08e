//! Host names in the statically linked binary.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Looks names up in /etc/hosts and DNS alone. For any other service in nsswitch.conf, a static
/// glibc would load the machine's module, which was built for another glibc and can crash it.
///
/// Call this before starting any thread.
pub fn keep_to_built_in_services() {
    // SAFETY: both strings are static, and no lookup is under way.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}
