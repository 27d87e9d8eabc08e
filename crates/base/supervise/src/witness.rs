//! An idle process beside the command, which shows whether a signal went to the whole group.
//!
//! Nothing in a signal says so. But the kernel serves a group's newest member first, so by the time
//! this process has a signal that was sent to all, the witness has it pending too.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::process::{self, Pid, Signal, WaitOptions};
use unstall_host::Root;
use unstall_host::process::{Descriptor, own_id};

use crate::signals::{self, Event, Reaction, Signals};

/// Unlike this program's, so that `pkill unstall` is not taken for a signal to the group.
const NAME: &CStr = c"signal-witness";
/// `timeout` and systemd signal their own child first, and everybody else a moment later.
const GRACE_MS: u8 = 50;
/// A witness that is silent for so long has been stopped.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Witness {
    pid: Pid,
    socket: UnixStream,
}

impl Witness {
    /// Call this before starting any thread, and after the command, which must have had every
    /// signal that the witness has. The witness inherits the mask of `_blocked`.
    pub fn start(_blocked: &Signals) -> Option<Self> {
        let (socket, theirs) = UnixStream::pair().ok()?;
        socket.set_read_timeout(Some(PATIENCE)).ok()?;
        // SAFETY: there is one thread, so the copy may allocate. It leaves without any destructor.
        unsafe {
            match libc::fork() {
                ..0 => None,
                0 => {
                    drop(socket);
                    withdraw(&theirs);
                    let _ = answer(theirs);
                    libc::_exit(0)
                }
                pid => Some(Self { pid: Pid::from_raw(pid)?, socket }),
            }
        }
    }

    /// Whether `event` reached the witness too. Ask about each one, or it lingers there.
    pub fn shares(&mut self, event: Event) -> io::Result<bool> {
        let may_follow = event.sender.is_some() && event.reaction() == Reaction::End;
        let is_shared = self.ask(event, if may_follow { GRACE_MS } else { 0 })?;
        // Copies that came meanwhile are one with it, as they are for any process that is not ready.
        while is_shared
            && event.signal < libc::SIGRTMIN()
            && let Some(copy) = signals::take(event.signal, Duration::ZERO)
        {
            self.ask(copy, 0)?;
        }
        Ok(is_shared)
    }

    fn ask(&mut self, event: Event, wait_ms: u8) -> io::Result<bool> {
        let [a, b, c, d] = sender_bytes(event);
        self.socket.write_all(&[event.signal as u8, wait_ms, a, b, c, d])?;
        let mut is_shared = [0];
        self.socket.read_exact(&mut is_shared)?;
        Ok(is_shared == [1])
    }
}

impl Drop for Witness {
    /// Reaps it, which a container's first process may never do.
    fn drop(&mut self) {
        if let Ok(None) = process::waitpid(Some(self.pid), WaitOptions::NOHANG) {
            let _ = process::kill_process(self.pid, Signal::KILL);
            let _ = process::waitpid(Some(self.pid), WaitOptions::empty());
        }
    }
}

fn sender_bytes(event: Event) -> [u8; 4] {
    event.sender.unwrap_or(u32::MAX).to_ne_bytes()
}

/// The witness's whole life, which ends when the other end closes.
fn answer(mut socket: UnixStream) -> io::Result<()> {
    loop {
        let mut question = [0; 6];
        socket.read_exact(&mut question)?;
        let [signal, wait_ms, sender @ ..] = question;
        let event = signals::take(signal.into(), Duration::from_millis(wait_ms.into()));
        socket.write_all(&[event.is_some_and(|event| sender_bytes(event) == sender).into()])?;
    }
}

/// Gives up the parent's name, its command line and every descriptor but `kept`.
fn withdraw(kept: &UnixStream) {
    unsafe extern "C" {
        /// `argv[0]`, which the other arguments follow.
        static program_invocation_name: *mut c_char;
    }
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    let _ = rustix::thread::set_name(NAME);
    let length: usize = std::env::args_os().map(|word| word.len() + 1).sum();
    // SAFETY: the arguments lie end to end in writable memory, and are not read again.
    unsafe {
        program_invocation_name.write_bytes(0, length);
        let shown = NAME.count_bytes().min(length.saturating_sub(1));
        program_invocation_name.copy_from(NAME.as_ptr(), shown);
    }
    let root = Root::live();
    let open = own_id(&root).map(|pid| Descriptor::all(&root, pid)).unwrap_or_default();
    for fd in open.iter().map(|open| open.fd as i32).filter(|&fd| fd != kept.as_raw_fd()) {
        // SAFETY: their owners are never used or dropped in this process.
        unsafe { libc::close(fd) };
    }
}
