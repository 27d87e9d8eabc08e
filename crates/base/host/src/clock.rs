//! The kernel's clocks, and the local time zone.
#![allow(unsafe_code)]

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time since boot, with any spent suspended.
pub fn uptime() -> Duration {
    read(ClockId::Boottime)
}

/// The CPU time that this thread has used.
pub fn thread_cpu() -> Duration {
    read(ClockId::ThreadCPUTime)
}

fn read(id: ClockId) -> Duration {
    clock_gettime(id).try_into().unwrap_or_default()
}

/// Local time minus UTC at this moment, in seconds.
///
/// The C library reads one file for this. jiff would first list the 21 folders of the zone database,
/// on a disk that may be stalled.
pub fn utc_offset_s() -> Option<i32> {
    // SAFETY: `time` accepts a null pointer, zeroes are a valid `tm`, and both references are live.
    let local = unsafe {
        let (now, mut local) = (libc::time(std::ptr::null_mut()), std::mem::zeroed());
        (!libc::localtime_r(&now, &mut local).is_null()).then_some(local)
    };
    local?.tm_gmtoff.try_into().ok()
}
