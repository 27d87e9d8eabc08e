//! Starting the command exactly as the caller would have, and ending the way it ended.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use rustix::process::{self, DumpableBehavior, Resource, Rlimit, WaitOptions};
use unstall_host::Root;
use unstall_host::process::{Descriptor, own_id};

use crate::signals::{self, Signals};

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
/// One bit for each of stdin, stdout and stderr.
static WERE_CLOSED: AtomicU8 = AtomicU8::new(0);

/// Rust's runtime ignores `SIGPIPE` and fills closed standard descriptors. This runs before it.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER: extern "C" fn() = {
    extern "C" fn remember() {
        PIPE_WAS_IGNORED.store(signals::is_ignored(libc::SIGPIPE), Relaxed);
        // SAFETY: F_GETFD only asks.
        let is_closed = |fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0;
        WERE_CLOSED.store((0..3).map(|fd| u8::from(is_closed(fd)) << fd).sum(), Relaxed);
    }
    remember
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exit(u8),
    Signal(i32),
}

impl Ending {
    pub const SUCCESS: Self = Self::Exit(0);

    /// Ends this process the same way. Where a signal cannot, as for PID 1, the shell's code does.
    pub fn repeat(self) -> ExitCode {
        match self {
            Self::Exit(code) => ExitCode::from(code),
            Self::Signal(signal) => {
                // The core dump that matters is the command's.
                let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
                signals::suffer(signal);
                ExitCode::from(128 + signal as u8)
            }
        }
    }
}

pub struct Child {
    id: u32,
    /// The signal that has stopped it, until this process has stopped as well.
    stop: Option<i32>,
}

impl Child {
    /// `variables` are added to the environment, which otherwise keeps even its order.
    ///
    /// Call this before starting any thread.
    pub fn spawn(words: &[OsString], variables: &[CString], signals: &Signals) -> io::Result<Self> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        // Descendants whose parent exits stay in sight this way.
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let (variables, mask) = (variables.to_vec(), signals.inherited_mask);
        let ignored = [
            (libc::SIGPIPE, PIPE_WAS_IGNORED.load(Relaxed)),
            (libc::SIGCHLD, signals.inherited_child_ignored),
        ];
        let mut command = Command::new(program);
        // SAFETY: the parent has one thread, so the child may allocate. The strings outlive the exec.
        unsafe {
            command.args(arguments).pre_exec(move || {
                for variable in &variables {
                    libc::putenv(variable.as_ptr().cast_mut());
                }
                for (signal, _) in ignored.into_iter().filter(|&(_, ignored)| ignored) {
                    libc::signal(signal, libc::SIG_IGN);
                }
                for fd in (0..3).filter(|fd| WERE_CLOSED.load(Relaxed) >> fd & 1 == 1) {
                    libc::close(fd);
                }
                libc::sigprocmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
                Ok(())
            });
        }
        Ok(Self { id: command.spawn()?.id(), stop: None })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_some()
    }

    /// Stops this process the way the child has stopped, and returns when it is continued.
    pub fn repeat_stop(&mut self) {
        // Stopping would discard a continuation that is already here.
        if let Some(signal) = self.stop.take_if(|_| !signals::is_pending(libc::SIGCONT)) {
            signals::suffer(signal);
        }
    }

    /// Whether it is still in this process's group.
    pub fn is_in_group(&self) -> bool {
        // SAFETY: takes no pointers. Unlike rustix, it allows for a group outside the namespace.
        unsafe { libc::getpgid(self.id as libc::pid_t) == libc::getpgrp() }
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: takes no pointers. The child has not been reaped, so the id is still its own.
        unsafe { libc::kill(self.id as libc::pid_t, signal) };
    }

    /// Reaps whatever has ended, adopted descendants included, and says how the child did if it has.
    pub fn poll(&mut self) -> Option<Ending> {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        let mut ending = None;
        while let Ok(Some((pid, status))) = process::wait(options) {
            if pid.as_raw_nonzero().get() as u32 == self.id {
                self.stop = status.stopping_signal();
                let exit = status.exit_status().map(|code| Ending::Exit(code as u8));
                ending = exit.or(status.terminating_signal().map(Ending::Signal));
            }
        }
        ending
    }
}

/// Whether this process's group has the terminal, so that a shell is waiting to get it back.
pub fn is_in_foreground() -> bool {
    let terminal = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty");
    // SAFETY: neither call takes a pointer.
    terminal
        .is_ok_and(|terminal| unsafe { libc::tcgetpgrp(terminal.as_raw_fd()) == libc::getpgrp() })
}

/// What the caller left open for the command, apart from stderr and anything that carries a lock.
///
/// Call this before opening any file.
pub fn inherited_descriptors() -> Vec<i32> {
    let root = Root::live();
    let all = own_id(&root).map(|pid| Descriptor::all(&root, pid)).unwrap_or_default();
    // SAFETY: F_GETFD only asks. Whatever this process opened itself is marked close-on-exec.
    let is_inherited = |fd| fd != 2 && unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0;
    let is_free =
        |descriptor: &Descriptor| descriptor.state(&root).is_some_and(|state| !state.locked);
    all.into_iter()
        .filter(|d| is_inherited(d.fd as i32) && is_free(d))
        .map(|d| d.fd as i32)
        .collect()
}

/// Lets go of what the command inherited, so that its pipes close and its mounts are free when it
/// is done with them. Also makes room for the files of one window.
pub fn step_aside(inherited: &[i32]) {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        for &fd in inherited {
            // SAFETY: nothing in this process owns these, and the numbers stay in use.
            unsafe { libc::dup2(null.as_raw_fd(), fd) };
        }
    }
    let _ = std::env::set_current_dir("/");
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
