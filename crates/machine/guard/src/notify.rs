//! Telling the service manager how the daemon is doing, as sd_notify(3) describes.

use std::env;
use std::ffi::OsStr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use rustix::time::{ClockId, clock_gettime};

/// The way to the service manager. Without one it does nothing, and it never blocks.
#[derive(Debug, Default)]
pub struct Notifier(Option<(UnixDatagram, SocketAddr)>);

impl Notifier {
    /// To the socket in `$NOTIFY_SOCKET`.
    pub fn from_env() -> Self {
        env::var_os("NOTIFY_SOCKET").and_then(|name| Self::to(&name)).unwrap_or_default()
    }

    fn to(name: &OsStr) -> Option<Self> {
        let address = match name.as_bytes() {
            [b'@', rest @ ..] => SocketAddr::from_abstract_name(rest).ok()?,
            [b'/', ..] => SocketAddr::from_pathname(name).ok()?,
            _ => return None,
        };
        let socket = UnixDatagram::unbound().ok()?;
        socket.set_nonblocking(true).ok()?;
        Some(Self(Some((socket, address))))
    }

    /// The start, or a reload, is complete.
    pub fn ready(&self) {
        self.send("READY=1");
    }

    /// Feeds the watchdog. Call it on each round of control.
    pub fn alive(&self) {
        self.send("WATCHDOG=1");
    }

    /// A reload has begun. Follow it with [`Notifier::ready`], even if it fails.
    pub fn reloading(&self) {
        let now = clock_gettime(ClockId::Monotonic);
        let microseconds = now.tv_sec * 1_000_000 + now.tv_nsec / 1000;
        self.send(&format!("RELOADING=1\nMONOTONIC_USEC={microseconds}"));
    }

    /// The daemon is putting things back, and will then exit.
    pub fn stopping(&self) {
        self.send("STOPPING=1");
    }

    fn send(&self, message: &str) {
        if let Some((socket, address)) = &self.0 {
            // A manager that does not listen is no reason to stop guarding.
            let _ = socket.send_to_addr(message.as_bytes(), address);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(manager: &UnixDatagram) -> String {
        let mut buffer = [0; 128];
        manager.set_nonblocking(true).unwrap();
        let length = manager.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..length]).into_owned()
    }

    #[test]
    fn reaches_a_path_and_an_abstract_name() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notify").display().to_string();
        let unseen = SocketAddr::from_abstract_name(&path).unwrap();
        for (name, manager) in [
            (format!("@{path}"), UnixDatagram::bind_addr(&unseen).unwrap()),
            (path.clone(), UnixDatagram::bind(&path).unwrap()),
        ] {
            let notifier = Notifier::to(name.as_ref()).unwrap();
            notifier.ready();
            assert_eq!(next(&manager), "READY=1");
            notifier.reloading();
            assert!(next(&manager).starts_with("RELOADING=1\nMONOTONIC_USEC="));
            notifier.stopping();
            assert_eq!(next(&manager), "STOPPING=1");
            // Far more than the socket holds.
            (0..5000).for_each(|_| notifier.alive());
            assert_eq!(next(&manager), "WATCHDOG=1");
        }
    }
}
