//! Taking turns at a disk that `guard` paces.
//!
//! A driver asks before each window and says when it is done, one byte each. It still writes its own
//! windows, so guard learns of no file and touches none. If guard does not answer, it goes alone.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use unstall_host::block::Disk;
use unstall_host::peer::Peer;

/// The longest wait for a turn.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 900_000_000 };
/// How often to look for a guard.
const CONNECT_INTERVAL: Duration = Duration::from_secs(1);
/// How long a guard that did not answer is left alone.
const SILENCE_INTERVAL: Duration = Duration::from_secs(30);

/// What is said on the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Message {
    /// From a driver: it wants a turn.
    Want = b'w',
    /// The same, and it holds its job's writers without guard's help.
    WantAndHold = b'h',
    /// From guard: it is that driver's turn.
    Go = b'g',
    /// From a driver: its window is written.
    Done = b'd',
}

impl Message {
    /// `None` for a byte that is no message.
    pub fn of(byte: u8) -> Option<Self> {
        [Self::Want, Self::WantAndHold, Self::Go, Self::Done]
            .into_iter()
            .find(|it| *it as u8 == byte)
    }

    /// Never waits.
    pub fn send(self, socket: &OwnedFd) -> io::Result<()> {
        net::send(socket, &[self as u8], SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?;
        Ok(())
    }
}

/// Where guard listens for the disk called `name`.
pub fn address(name: &str) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(format!("unstall/turns/1/{name}").as_bytes())?)
}

pub struct Turns {
    disk: Option<String>,
    guard: Option<OwnedFd>,
    connect_at: Instant,
}

impl Turns {
    pub fn on(disk: Option<&Disk>) -> Self {
        Self { disk: disk.map(|disk| disk.name.clone()), guard: None, connect_at: Instant::now() }
    }

    /// Waits for a turn, if there is a guard. In that case `before_waiting` is called first.
    pub fn take(&mut self, holds_alone: bool, before_waiting: impl FnOnce()) {
        if self.guard.is_none() && Instant::now() >= self.connect_at {
            self.connect_at = Instant::now() + CONNECT_INTERVAL;
            self.guard = self.disk.as_deref().and_then(|disk| connect(disk).ok());
        }
        let Some(guard) = &self.guard else { return };
        before_waiting();
        if let Err(error) =
            ask(guard, if holds_alone { Message::WantAndHold } else { Message::Want })
        {
            self.guard = None;
            if error.kind() == io::ErrorKind::WouldBlock {
                self.connect_at = Instant::now() + SILENCE_INTERVAL;
            }
        }
    }

    pub fn has_guard(&self) -> bool {
        self.guard.is_some()
    }

    pub fn give_back(&mut self) {
        self.guard.take_if(|guard| Message::Done.send(guard).is_err());
    }
}

/// Any user can take the name, so only root is believed.
fn connect(disk: &str) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::connect(&socket, &address(disk)?)?;
    match Peer::of(&socket)?.uid {
        0 => Ok(socket),
        _ => Err(io::ErrorKind::PermissionDenied.into()),
    }
}

fn ask(guard: &OwnedFd, want: Message) -> io::Result<()> {
    want.send(guard)?;
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(guard, PollFlags::IN)], Some(&PATIENCE)))?;
    let mut answer = [0];
    net::recv(guard, &mut answer, RecvFlags::DONTWAIT)?;
    match Message::of(answer[0]) {
        Some(Message::Go) => Ok(()),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
