//! Gives each client of the socket one JSON document: one thread, and non-blocking sockets.
//!
//! Any user may connect, so nothing is read from a client, and none is waited for.

use std::collections::VecDeque;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use unstall_host::peer::Peer;
use unstall_timeline::Time;

use super::socket::{SOCKET, with_address};
use super::{Status, view};

/// For a client to take a reply that is larger than the socket's buffer.
const DEADLINE: Duration = Duration::from_secs(2);
/// Replies that wait for their clients. One more displaces the oldest.
pub(super) const CLIENTS_MAX: usize = 8;
/// A reply is followed by a rest this many times as long as it took to make, so that clients
/// cannot have more than a tenth of a core.
const REST_FACTOR: u32 = 9;
/// The longest rest, and the one after an error that would recur at once.
const REST_MAX: Duration = Duration::from_millis(100);
/// Connecting takes the right to write.
const OPEN_TO_ALL: u32 = 0o666;

/// Answers `unstall status` from a thread of its own, until it is dropped.
///
/// Starting and dropping it change the state folder, and so can wait for that disk.
#[derive(Debug)]
pub struct StatusServer {
    path: PathBuf,
    latest: Latest,
    /// Closing the pipe ends the thread.
    running: Option<(PipeWriter, JoinHandle<()>)>,
}

impl StatusServer {
    /// Listens in `state_dir`, in place of any socket that is there. The caller holds the folder's
    /// lock, and has made sure that nobody else can write to it.
    pub fn start(state_dir: &Path) -> io::Result<Self> {
        let path = std::path::absolute(state_dir)?.join(SOCKET);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let listener = with_address(state_dir, UnixListener::bind_addr)?;
        let started_ms = Time::from(SystemTime::now()).0;
        let starting = Status { pid: std::process::id(), started_ms, ..Status::default() };
        // From here on, a failure removes the socket.
        let mut server = Self { path, latest: Latest::default(), running: None };
        server.publish(starting);
        fs::set_permissions(&server.path, Permissions::from_mode(OPEN_TO_ALL))?;
        listener.set_nonblocking(true)?;
        let ((stopped, stop), latest) = (io::pipe()?, server.latest.clone());
        let thread = thread::Builder::new()
            .name("status".into())
            .spawn(move || serve(&listener, &stopped, &latest))?;
        server.running = Some((stop, thread));
        Ok(server)
    }

    /// Replaces the status. It never waits for a client or a disk.
    pub fn publish(&self, status: Status) {
        let status = Arc::new(status);
        *self.latest.lock() = status;
    }
}

impl Drop for StatusServer {
    fn drop(&mut self) {
        // A socket that is left behind refuses clients, which also tells them that guard has gone.
        let _ = fs::remove_file(&self.path);
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // The thread has no result, and a panic has been printed.
            let _ = thread.join();
        }
    }
}

/// The newest status. The lock is held only to swap or copy the pointer.
#[derive(Clone, Debug, Default)]
struct Latest(Arc<Mutex<Arc<Status>>>);

impl Latest {
    fn lock(&self) -> MutexGuard<'_, Arc<Status>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn serve(listener: &UnixListener, stopped: &PipeReader, latest: &Latest) {
    let mut clients = VecDeque::<Client>::new();
    loop {
        let mut fds =
            vec![PollFd::new(stopped, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        fds.extend(clients.iter().map(|client| PollFd::new(&client.stream, PollFlags::OUT)));
        let wait = clients.front().map(|oldest| DEADLINE.saturating_sub(oldest.since.elapsed()));
        if poll(&mut fds, wait.and_then(|wait| Timespec::try_from(wait).ok()).as_ref()).is_err() {
            thread::sleep(REST_MAX);
        }
        if !fds[0].revents().is_empty() {
            return;
        }
        let began = Instant::now();
        clients.retain_mut(|client| client.since.elapsed() < DEADLINE && client.advance());
        match listener.accept().and_then(|(stream, _)| Client::new(stream, latest)) {
            Ok(mut client) => {
                if client.advance() {
                    if clients.len() == CLIENTS_MAX {
                        clients.pop_front();
                    }
                    clients.push_back(client);
                }
                thread::sleep((began.elapsed() * REST_FACTOR).min(REST_MAX));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // Such as running out of descriptors. The client reports that it got no answer.
            Err(_) => thread::sleep(REST_MAX),
        }
    }
}

struct Client {
    stream: UnixStream,
    since: Instant,
    reply: Vec<u8>,
    sent: usize,
}

impl Client {
    fn new(stream: UnixStream, latest: &Latest) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let status = latest.lock().clone();
        let reply = serde_json::to_vec(&view::seen_by(&status, Peer::of(&stream)?.uid))?;
        Ok(Self { stream, since: Instant::now(), reply, sent: 0 })
    }

    /// Makes one write, and returns whether another is called for.
    fn advance(&mut self) -> bool {
        match self.stream.write(&self.reply[self.sent..]) {
            Ok(count) => {
                self.sent += count;
                self.sent < self.reply.len()
            }
            Err(error) => matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
        }
    }
}
