//! Giving `unstall run` its turns at one disk.
//!
//! Any user may connect. A client can only ask for a turn and give it back: it names no file, nothing
//! here waits for it, and a turn that it does not use is taken away. All the clients of one user are
//! one job, so that nobody gets more of the disk by connecting more often.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};
use unstall_control::JobId;
use unstall_host::peer::Peer;
use unstall_pace::internal::{Message, turns_address};

const CLIENTS_MAX: usize = 64;
const CLIENTS_OF_A_USER_MAX: usize = 16;
/// A client says one thing between two turns, or two. One that says this much is dropped.
const MESSAGES_MAX: usize = 8;

#[derive(Debug)]
struct Client {
    job: JobId,
    socket: OwnedFd,
    pid: u32,
    uid: u32,
    wants_turn: bool,
    has_turn: bool,
    holds_alone: bool,
}

impl Client {
    /// False if it has gone, or does not keep to the protocol.
    fn listen(&mut self) -> bool {
        let mut bytes = [0; MESSAGES_MAX];
        let length = match net::recv(&self.socket, &mut bytes, RecvFlags::DONTWAIT) {
            Ok((length @ 1..MESSAGES_MAX, _)) => length,
            result => return result == Err(Errno::AGAIN),
        };
        bytes[..length].iter().all(|&byte| match Message::of(byte) {
            Some(want @ (Message::Want | Message::WantAndHold)) if !self.wants_turn => {
                (self.wants_turn, self.holds_alone) = (true, want == Message::WantAndHold);
                true
            }
            Some(Message::Done) => std::mem::take(&mut self.has_turn),
            _ => false,
        })
    }
}

#[derive(Debug)]
pub struct Turns {
    listener: OwnedFd,
    /// The one that had a turn last is last.
    clients: Vec<Client>,
}

impl Turns {
    pub fn at(disk: &str) -> io::Result<Self> {
        let listener = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags(), None)?;
        net::bind(&listener, &turns_address(disk)?)?;
        net::listen(&listener, CLIENTS_MAX as i32)?;
        Ok(Self { listener, clients: Vec::new() })
    }

    pub fn listener(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.clients.iter().map(|client| client.socket.as_fd())
    }

    /// The job of each client, and whether any client of that job wants a turn.
    pub fn jobs(&self) -> impl Iterator<Item = (JobId, bool)> {
        let wants_turn = |job| self.clients.iter().any(|it| it.job == job && it.wants_turn);
        self.clients.iter().map(move |client| (client.job, wants_turn(client.job)))
    }

    /// Takes in those who have connected, and says if any had. One too many finds its socket closed,
    /// and goes alone.
    pub fn admit(&mut self, mut new_job: impl FnMut() -> JobId) -> bool {
        let accepted = std::iter::repeat_with(|| net::accept_with(&self.listener, flags()));
        let accepted: Vec<_> =
            accepted.take(CLIENTS_MAX).take_while(|it| !matches!(it, Err(Errno::AGAIN))).collect();
        let has_any = !accepted.is_empty();
        for socket in accepted.into_iter().flatten() {
            let Ok(Peer { pid, uid }) = Peer::of(&socket) else { continue };
            let of_user = || self.clients.iter().filter(|client| client.uid == uid);
            if self.clients.len() < CLIENTS_MAX && of_user().count() < CLIENTS_OF_A_USER_MAX {
                let job = of_user().next().map_or_else(&mut new_job, |client| client.job);
                let (wants_turn, has_turn, holds_alone) = Default::default();
                self.clients
                    .insert(0, Client { job, socket, pid, uid, wants_turn, has_turn, holds_alone });
            }
        }
        has_any
    }

    /// Hears what clients have said, and returns the jobs that have no client left.
    pub fn listen(&mut self) -> Vec<JobId> {
        let left = self.clients.extract_if(.., |client| !client.listen());
        let mut jobs: Vec<_> = left.map(|client| client.job).collect();
        jobs.retain(|&job| !self.clients.iter().any(|client| client.job == job));
        jobs
    }

    /// Lets every client go, and returns their jobs.
    pub fn dismiss(&mut self) -> Vec<JobId> {
        self.clients.drain(..).map(|client| client.job).collect()
    }

    /// Gives the turn to the client of `job` that has waited longest. False if there is none.
    pub fn grant(&mut self, job: JobId) -> bool {
        let Some(at) = self.clients.iter().position(|it| it.job == job && it.wants_turn) else {
            return false;
        };
        let mut client = self.clients.remove(at);
        (client.wants_turn, client.has_turn) = (false, Message::Go.send(&client.socket).is_ok());
        self.clients.push(client);
        true
    }

    /// Whether the client that was last given the turn still has it.
    pub fn is_turn_in_use(&self) -> bool {
        self.clients.last().is_some_and(|client| client.has_turn)
    }

    /// The clients that need no help in holding their descendants.
    pub fn pacers(&self) -> Vec<u32> {
        let holding = self.clients.iter().filter(|client| client.holds_alone);
        holding.map(|client| client.pid).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn flags() -> SocketFlags {
    SocketFlags::CLOEXEC | SocketFlags::NONBLOCK
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_breaks_the_protocol_or_is_one_too_many_is_dropped() {
        let name = format!("test-{}", std::process::id());
        let (mut turns, mut jobs) = (Turns::at(&name).unwrap(), (0..).map(JobId));
        let connect = |said: &[u8]| {
            let socket = net::socket(AddressFamily::UNIX, SocketType::STREAM, None).unwrap();
            net::connect(&socket, &turns_address(&name).unwrap()).unwrap();
            rustix::io::write(&socket, said).unwrap();
            socket
        };
        let sockets = [&b"h"[..], b"ww", b"d", b"/etc/shadow", b"g"].map(connect);
        let silent: Vec<_> = (0..CLIENTS_OF_A_USER_MAX).map(|_| connect(b"")).collect();
        turns.admit(|| jobs.next().unwrap());
        assert_eq!(turns.clients.len(), CLIENTS_OF_A_USER_MAX);
        assert_eq!((turns.listen(), turns.clients.len()), (vec![], CLIENTS_OF_A_USER_MAX - 4));
        assert!(turns.jobs().all(|job| job == (JobId(0), true)));
        assert_eq!(turns.pacers(), [std::process::id()]);

        assert!(turns.grant(JobId(0)) && turns.is_turn_in_use());
        Message::Done.send(&sockets[0]).unwrap();
        drop(silent);
        turns.listen();
        assert!(turns.clients.len() == 1 && !turns.is_turn_in_use());
    }
}
