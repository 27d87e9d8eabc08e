//! Where the status socket is.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::SocketAddr;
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
