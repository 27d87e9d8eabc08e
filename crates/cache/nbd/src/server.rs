//! Accepts clients until it is told to stop, and keeps what their connections share.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::{self, Scope};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use unstall_core::Bytes;

use crate::budget::Budget;
use crate::{Disk, Socket, connection, wire};

/// How many connections are served at once.
pub const CONNECTIONS_MAX: usize = 8;

const STACK: usize = 256 << 10;
const PAUSE: Duration = Duration::from_millis(10);
/// How long a newcomer waits for a place, which a client that has left may still hold.
const PAUSES_MAX: u32 = 50;

/// Something that the operator should know. Each kind is reported once.
#[derive(Debug)]
pub enum Event<'a> {
    /// The disk returned an error.
    DiskFailed(&'a io::Error),
    /// A client broke the protocol, took too long over the handshake, or could not be served.
    ClientDropped(&'a io::Error),
    /// A client found [`CONNECTIONS_MAX`] connections open.
    ClientRefused,
}

/// What clients asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The length of all valid reads.
    pub read: Bytes,
    /// The length of all valid writes.
    pub written: Bytes,
    /// The number of flushes.
    pub flushes: u64,
    /// The number of requests that were invalid or failed.
    pub errors: u64,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub read: AtomicU64,
    pub written: AtomicU64,
    pub flushes: AtomicU64,
    pub errors: AtomicU64,
}

pub(crate) struct Shared<'a> {
    pub disk: &'a dyn Disk,
    pub budget: Budget,
    pub counters: Counters,
    pub is_stopping: AtomicBool,
    on_event: &'a (dyn Fn(Event) + Sync),
    reported: [AtomicBool; 3],
}

impl Shared<'_> {
    /// Turns the disk's result into the client's.
    pub fn outcome(&self, result: io::Result<()>) -> Result<(), wire::Error> {
        result.map_err(|error| {
            self.report(Event::DiskFailed(&error));
            wire::Error::from(&error)
        })
    }

    fn report(&self, event: Event) {
        let [failed, dropped, refused] = &self.reported;
        let was_reported = match event {
            Event::DiskFailed(_) => failed,
            Event::ClientDropped(_) => dropped,
            Event::ClientRefused => refused,
        };
        if !was_reported.swap(true, Relaxed) {
            (self.on_event)(event);
        }
    }
}

/// Serves `disk` until `stop` is readable, then answers the requests that have arrived.
///
/// It does not commit the disk at the end.
pub fn serve(
    socket: Socket,
    disk: &dyn Disk,
    stop: impl AsFd,
    on_event: impl Fn(Event) + Sync,
) -> io::Result<Summary> {
    let shared = Shared {
        disk,
        budget: Budget::default(),
        counters: Counters::default(),
        is_stopping: AtomicBool::new(false),
        on_event: &on_event,
        reported: Default::default(),
    };
    thread::scope(|scope| {
        let mut clients = Vec::new();
        let result = loop {
            match next_client(&socket, &stop, &shared) {
                Ok(Some(stream)) => admit(scope, stream, &mut clients, &shared),
                other => break other.map(drop),
            }
        };
        drop(socket);
        shared.is_stopping.store(true, Relaxed);
        for client in clients.iter().filter_map(Weak::upgrade) {
            // What the client has sent can still be read, and it can send no more.
            let _ = client.shutdown(Shutdown::Read);
        }
        result
    })?;
    let Counters { read, written, flushes, errors } = shared.counters;
    Ok(Summary {
        read: Bytes(read.into_inner()),
        written: Bytes(written.into_inner()),
        flushes: flushes.into_inner(),
        errors: errors.into_inner(),
    })
}

/// Waits for a client, or for the order to stop.
fn next_client(
    socket: &Socket,
    stop: impl AsFd,
    shared: &Shared,
) -> io::Result<Option<UnixStream>> {
    loop {
        let mut files = [stop.as_fd(), socket.listener.as_fd()]
            .map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
        retry_on_intr(|| poll(&mut files, None))?;
        if !files[0].revents().is_empty() {
            return Ok(None);
        }
        match socket.listener.accept() {
            Ok((stream, _)) => return Ok(Some(stream)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // A lack of memory or descriptors must not end the connections that work.
            Err(error) => {
                shared.report(Event::ClientDropped(&error));
                thread::sleep(PAUSE);
            }
        }
    }
}

fn admit<'scope>(
    scope: &'scope Scope<'scope, '_>,
    stream: UnixStream,
    clients: &mut Vec<Weak<UnixStream>>,
    shared: &'scope Shared,
) {
    let has_place = (0..PAUSES_MAX).any(|_| {
        clients.retain(|client| client.strong_count() > 0);
        let has_place = clients.len() < CONNECTIONS_MAX;
        if !has_place {
            thread::sleep(PAUSE);
        }
        has_place
    });
    if !has_place {
        return shared.report(Event::ClientRefused);
    }
    let stream = Arc::new(stream);
    clients.push(Arc::downgrade(&stream));
    let started = spawn(scope, "nbd-client", move || match connection::run(&stream, shared) {
        Err(error) if !is_hang_up(&error) => shared.report(Event::ClientDropped(&error)),
        _ => {}
    });
    if let Err(error) = started {
        shared.report(Event::ClientDropped(&error));
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), UnexpectedEof | BrokenPipe | ConnectionReset)
}

pub(crate) fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) -> io::Result<()> {
    thread::Builder::new().name(name.into()).stack_size(STACK).spawn_scoped(scope, work).map(drop)
}
