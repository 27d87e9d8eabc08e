//! The raw system calls that rustix lacks: loop device ioctls and signal dispositions.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

const LOOP_CONFIGURE: libc::Ioctl = 0x4C0A;
const LOOP_CTL_ADD: libc::Ioctl = 0x4C80;
const LOOP_CTL_REMOVE: libc::Ioctl = 0x4C81;
const LO_FLAGS_AUTOCLEAR: u32 = 4;
const LO_FLAGS_DIRECT_IO: u32 = 16;

/// `struct loop_config`, with the fields that stay zero run together.
#[repr(C, align(8))]
struct LoopConfig {
    fd: u32,
    block_size: u32,
    before_flags: [u32; 13],
    flags: u32,
    after_flags: [u64; 30],
}
const _: () = assert!(size_of::<LoopConfig>() == 304);

/// Creates loop device `number`; fails with `AlreadyExists` if there is one.
pub(crate) fn loop_add(control: &File, number: u32) -> io::Result<()> {
    // SAFETY: this request takes a plain integer.
    checked(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_ADD, libc::c_ulong::from(number)) })
}

/// Removes loop device `number`; fails with `ResourceBusy` while it is open or attached.
pub(crate) fn loop_remove(control: &File, number: u32) -> io::Result<()> {
    let number = libc::c_ulong::from(number);
    // SAFETY: this request takes a plain integer.
    checked(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_REMOVE, number) })
}

/// Attaches `backing` to `device` with direct I/O, until the device's last user closes it.
pub(crate) fn loop_attach(device: &File, backing: &File) -> io::Result<()> {
    let config = LoopConfig {
        fd: backing.as_raw_fd().cast_unsigned(),
        block_size: 512,
        before_flags: [0; 13],
        flags: LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO,
        after_flags: [0; 30],
    };
    // SAFETY: the kernel only reads `config`, which has the layout of `struct loop_config`.
    checked(unsafe { libc::ioctl(device.as_raw_fd(), LOOP_CONFIGURE, &raw const config) })
}

/// Makes this process and its children outlive the signals that end a job.
pub(crate) fn ignore_termination() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGTTOU] {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

fn checked(status: libc::c_int) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
