//! Where the status socket is, and who is at its other end.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// Its name in the state folder.
pub const SOCKET: &str = "guard.sock";

/// Calls `act` with an address of the socket in `state_dir`.
///
/// An address holds only 107 bytes, so a longer path goes through a descriptor of the folder.
pub fn with_address<T>(
    state_dir: &Path,
    act: impl FnOnce(&SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    if let Ok(address) = SocketAddr::from_pathname(state_dir.join(SOCKET)) {
        return act(&address);
    }
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = rustix::fs::open(state_dir, flags, Mode::empty())?;
    act(&SocketAddr::from_pathname(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))?)
}

/// The effective user of the process that connected, as the kernel vouches for it.
///
/// rustix's call cannot represent a peer in another PID namespace, whose process is given as 0.
#[allow(unsafe_code)]
pub fn peer_uid(stream: &UnixStream) -> io::Result<u32> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let (fd, value) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `value` points to `size` writable bytes, and any bytes are a valid `ucred`.
    let result =
        unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &raw mut size) };
    if result == 0 { Ok(peer.uid) } else { Err(io::Error::last_os_error()) }
}
