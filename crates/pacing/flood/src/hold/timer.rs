//! A timer with which the kernel kills this process. It works on one that is stopped, too.
#![allow(unsafe_code)]

use std::time::Duration;
use std::{io, mem, ptr};

#[derive(Debug)]
pub struct KillTimer(usize);

impl KillTimer {
    pub fn new() -> io::Result<Self> {
        // SAFETY: all zeroes is a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGKILL);
        let mut timer = ptr::null_mut();
        // SAFETY: both pointers are to values of the right types.
        match unsafe { libc::timer_create(libc::CLOCK_MONOTONIC, &raw mut event, &raw mut timer) } {
            0 => Ok(Self(timer as usize)),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Has it go off `after` this long, or with zero never.
    pub fn set(&self, after: Duration) -> io::Result<()> {
        // SAFETY: all zeroes is a valid `itimerspec`.
        let mut time: libc::itimerspec = unsafe { mem::zeroed() };
        time.it_value.tv_sec = after.as_secs() as _;
        time.it_value.tv_nsec = after.subsec_nanos() as _;
        // SAFETY: the timer is never deleted, and the old value is not asked for.
        match unsafe { libc::timer_settime(self.0 as _, 0, &raw const time, ptr::null_mut()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
