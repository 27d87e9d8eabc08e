//! What clients such as `unstall run` send to guard's socket for turns at a disk.
//!
//! Each two bytes are one step: what happens and to which client, and the byte that is sent.
#![no_main]
#![allow(dead_code, reason = "guard's end is private, so its file is included whole")]

#[path = "../../../crates/pacing/flood/src/turns.rs"]
mod turns;

use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};
use unstall_control::JobId;
use unstall_pace::internal::{Message, turns_address};

/// More than guard admits of one user.
const CLIENTS: usize = 32;

struct Client {
    socket: OwnedFd,
    asked: usize,
    granted: usize,
}

libfuzzer_sys::fuzz_target!(|steps: &[u8]| {
    // No disk has this name, so no real guard or job is reached.
    let disk = format!("fuzz-{}", std::process::id());
    let mut guard = turns::Turns::at(&disk).expect("a socket of our own");
    let mut clients = [const { None::<Client> }; CLIENTS];
    for &[step, byte] in steps.as_chunks().0 {
        let client = &mut clients[usize::from(step) % CLIENTS];
        match usize::from(step) / CLIENTS {
            0..=3 => {
                let client = client.get_or_insert_with(|| connect(&disk));
                guard.admit(|| JobId(0));
                client.asked += usize::from(matches!(
                    Message::of(byte),
                    Some(Message::Want | Message::WantAndHold)
                ));
                // This fails for a client that guard has dropped.
                let _ =
                    net::send(&client.socket, &[byte], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
            }
            4 => *client = None,
            5 => drop(guard.listen()),
            6 => {
                let is_wanted = guard.jobs().any(|(_, wants_turn)| wants_turn);
                assert_eq!(guard.grant(JobId(0)), is_wanted);
            }
            _ => client.iter_mut().for_each(Client::hear),
        }
        assert!(guard.sockets().count() < CLIENTS, "one user has too many clients");
    }
    clients.iter_mut().flatten().for_each(Client::hear);
});

fn connect(disk: &str) -> Client {
    let socket = net::socket(AddressFamily::UNIX, SocketType::STREAM, None).expect("a socket");
    net::connect(&socket, &turns_address(disk).expect("an address")).expect("a listener");
    Client { socket, asked: 0, granted: 0 }
}

impl Client {
    fn hear(&mut self) {
        let mut byte = [0];
        while let Ok((1, _)) = net::recv(&self.socket, &mut byte, RecvFlags::DONTWAIT) {
            self.granted += 1;
            assert_eq!(Message::of(byte[0]), Some(Message::Go));
            assert!(self.granted <= self.asked, "a turn that nobody asked for");
        }
    }
}
