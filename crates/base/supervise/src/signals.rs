//! Signals, taken one at a time instead of through handlers, and what each one means here.
#![allow(unsafe_code)]

use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::time::Duration;

use libc::{SIG_DFL, SIG_IGN, c_int, sigset_t};

/// The signals that ask for the end.
pub const ENDING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
const STOPS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// Every signal is blocked while this exists, in this thread and those that it starts.
pub struct Signals {
    taken: sigset_t,
    /// What the caller had blocked.
    pub inherited_mask: sigset_t,
    /// Whether the caller ignored `SIGCHLD`, under which a child's status would be lost.
    pub inherited_child_ignored: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub signal: c_int,
    /// The process that sent it; `None` for the kernel.
    pub sender: Option<u32>,
}

/// What a signal asks of this process itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    End,
    Stop,
    Continue,
    None,
}

impl Event {
    /// Whether the child would have got it in this process's place, and has not.
    ///
    /// The terminal signals the whole process group, as does a child that calls `kill(0, ..)`. But
    /// a hang-up goes to the leader of the session alone, and an inherited alarm to this process.
    pub fn is_for(self, child: u32, is_in_group: bool, is_witnessed: bool) -> bool {
        match (self.sender, self.signal) {
            (_, libc::SIGCHLD | libc::SIGPIPE | libc::SIGXFSZ) => false,
            _ if is_in_group && is_witnessed => false,
            (Some(sender), _) => sender != child,
            (None, libc::SIGHUP | libc::SIGCONT) => {
                !is_in_group || rustix::process::getsid(None) == Ok(rustix::process::getpid())
            }
            (None, libc::SIGINT | libc::SIGQUIT | libc::SIGTSTP | libc::SIGWINCH) => !is_in_group,
            (None, signal) => signal == libc::SIGALRM,
        }
    }

    /// Whether it is a stop or a continuation that its opposite has cancelled since.
    pub fn is_overtaken(self) -> bool {
        match self.signal {
            libc::SIGCONT => STOPS.into_iter().any(is_pending),
            signal => STOPS.contains(&signal) && is_pending(libc::SIGCONT),
        }
    }

    pub fn reaction(self) -> Reaction {
        match self.signal {
            libc::SIGCONT => Reaction::Continue,
            signal if is_ignored(signal) => Reaction::None,
            signal if ENDING.contains(&signal) => Reaction::End,
            signal if STOPS.contains(&signal) => Reaction::Stop,
            _ => Reaction::None,
        }
    }
}

/// The signals that ask for the end, and that neither `nohup` nor a shell has turned off.
pub fn ending_signals() -> impl Iterator<Item = c_int> {
    ENDING.into_iter().filter(|signal| !is_ignored(*signal))
}

pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: only reads the disposition, into a structure for which zeros are valid.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == SIG_IGN
    }
}

pub fn is_pending(signal: c_int) -> bool {
    // SAFETY: only reads, into a set for which zeros are valid.
    unsafe {
        let mut pending = zeroed();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1
    }
}

impl Signals {
    pub fn block() -> Self {
        // SAFETY: the sets are initialised before use, and no handler is installed.
        unsafe {
            let (mut taken, mut inherited_mask) = (zeroed(), zeroed());
            libc::sigfillset(&mut taken);
            libc::pthread_sigmask(libc::SIG_BLOCK, &taken, &mut inherited_mask);
            let inherited_child_ignored = libc::signal(libc::SIGCHLD, SIG_DFL) == SIG_IGN;
            Self { taken, inherited_mask, inherited_child_ignored }
        }
    }

    /// The next signal, or `None` after `timeout`.
    pub fn next(&self, timeout: Option<Duration>) -> Option<Event> {
        wait(&self.taken, timeout.unwrap_or(Duration::from_secs(3600)))
    }

    /// Ends the wait in [`Signals::next`], from any thread.
    pub fn wake() {
        let _ = rustix::process::kill_process(
            rustix::process::getpid(),
            rustix::process::Signal::CHILD,
        );
    }
}

/// The next `signal`, which must be blocked, or `None` after `timeout`.
pub fn take(signal: c_int, timeout: Duration) -> Option<Event> {
    wait(&set_of(signal), timeout)
}

fn wait(set: &sigset_t, timeout: Duration) -> Option<Event> {
    // SAFETY: every pointer is from a reference, and the sender is read only where there is one.
    unsafe {
        let (mut info, mut time): (libc::siginfo_t, libc::timespec) = (zeroed(), zeroed());
        (time.tv_sec, time.tv_nsec) = (timeout.as_secs() as _, timeout.subsec_nanos() as _);
        let signal = libc::sigtimedwait(set, &mut info, &time);
        let sender = (info.si_code <= 0).then(|| info.si_pid() as u32);
        (signal > 0).then_some(Event { signal, sender })
    }
}

fn set_of(signal: c_int) -> sigset_t {
    // SAFETY: the set is initialised before use.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        set
    }
}

/// Lets `signal` have its default effect on this process.
pub fn suffer(signal: c_int) {
    let only = set_of(signal);
    // SAFETY: no handler is installed.
    unsafe {
        libc::signal(signal, SIG_DFL);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &only, null_mut());
    }
}
