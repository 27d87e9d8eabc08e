//! Who is at the other end of a Unix socket, as the kernel vouches for it.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd};

/// The process that connected, or that listens.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    /// 0 if it is in another PID namespace, which rustix's call cannot represent.
    pub pid: u32,
    /// Its effective user.
    pub uid: u32,
}

impl Peer {
    /// Of a connected socket.
    pub fn of(socket: impl AsFd) -> io::Result<Self> {
        let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
        let mut size = size_of_val(&peer) as libc::socklen_t;
        let (fd, value) = (socket.as_fd().as_raw_fd(), (&raw mut peer).cast());
        // SAFETY: `value` points to `size` writable bytes, and any bytes are a valid `ucred`.
        match unsafe {
            libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &raw mut size)
        } {
            0 => Ok(Self { pid: peer.pid.unsigned_abs(), uid: peer.uid }),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
