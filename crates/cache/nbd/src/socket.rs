//! A listening Unix socket that only its owner can reach, and that leaves no file behind.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

/// `sun_path` less the zero byte that clients end it with.
const PATH_LEN_MAX: usize = 107;

/// A socket of mode 0600. Dropping it removes its file.
pub struct Socket {
    pub(crate) listener: UnixListener,
    path: PathBuf,
    identity: (u64, u64),
}

impl Socket {
    /// Listens at `path`. Replaces a socket that nobody listens on, and nothing else.
    pub fn bind(path: &Path) -> io::Result<Self> {
        if !(1..=PATH_LEN_MAX).contains(&path.as_os_str().len()) {
            let why = format!("a socket's path must have 1 to {PATH_LEN_MAX} bytes");
            return Err(io::Error::new(ErrorKind::InvalidInput, why));
        }
        let address = SocketAddrUnix::new(path)?;
        let _turn = lock_folder(path);
        let socket = new_socket()?;
        // Linux gives the file the mode that the socket has when it is bound.
        rustix::fs::fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
        match net::bind(&socket, &address) {
            Err(Errno::ADDRINUSE) => {
                remove_stale(path, &address)?;
                net::bind(&socket, &address)?;
            }
            other => other?,
        }
        let identity = identity(&fs::symlink_metadata(path)?);
        let socket = Self { listener: socket.into(), path: path.into(), identity };
        net::listen(&socket.listener, 64)?;
        Ok(socket)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|now| identity(&now) == self.identity) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

fn new_socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?)
}

fn remove_stale(path: &Path, address: &SocketAddrUnix) -> io::Result<()> {
    if !fs::symlink_metadata(path)?.file_type().is_socket() {
        return Err(io::Error::new(ErrorKind::AlreadyExists, "it exists and is not a socket"));
    }
    match net::connect(new_socket()?, address) {
        Err(Errno::CONNREFUSED) => fs::remove_file(path),
        Ok(()) | Err(Errno::AGAIN | Errno::PROTOTYPE) => {
            Err(io::Error::new(ErrorKind::AddrInUse, "another program listens there"))
        }
        Err(error) => Err(error.into()),
    }
}

/// Makes servers that start together take turns, since a socket looks stale until it listens.
/// Anybody can hold the lock of a shared folder, so the wait is short and the lock optional.
fn lock_folder(path: &Path) -> Option<File> {
    let folder = File::open(Path::new(".").join(path.parent()?).join(".")).ok()?;
    for _ in 0..100 {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            other => return other.ok().map(|()| folder),
        }
    }
    None
}
