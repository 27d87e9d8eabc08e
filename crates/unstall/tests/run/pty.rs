//! A pseudo-terminal with one command as its session.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{LocalModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use crate::support::PATIENCE;

pub const ROWS: u16 = 24;

pub struct Terminal {
    master: File,
    pub child: Child,
    output: Vec<u8>,
    /// How much of the output earlier expectations have used up.
    matched: usize,
}

impl Terminal {
    /// Typing is not echoed, so all output is the command's.
    pub fn start(mut command: Command) -> Self {
        let mut options = File::options();
        let master = options.read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ptmx");
        let master = master.unwrap();
        // SAFETY: neither call takes a pointer, and the second returns a new descriptor.
        let slave = unsafe {
            assert_eq!(libc::unlockpt(master.as_raw_fd()), 0);
            let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
            let fd = libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags);
            assert!(fd >= 0);
            File::from_raw_fd(fd)
        };
        let size = Winsize { ws_row: ROWS, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&slave, size).unwrap();
        let mut modes = tcgetattr(&slave).unwrap();
        modes.local_modes.remove(LocalModes::ECHO);
        tcsetattr(&slave, OptionalActions::Now, &modes).unwrap();

        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        // SAFETY: only async-signal-safe calls are made.
        unsafe {
            command.env("TERM", "xterm").pre_exec(|| {
                for signal in [libc::SIGINT, libc::SIGHUP, libc::SIGTSTP, libc::SIGTTIN] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                rustix::process::setsid()?;
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            });
        }
        Self { master, child: command.spawn().unwrap(), output: Vec::new(), matched: 0 }
    }

    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.output).replace("\r\n", "\n")
    }

    /// False once nobody has the terminal open.
    fn read(&mut self) -> bool {
        let mut fds = [PollFd::new(&self.master, PollFlags::IN)];
        let ready = poll(&mut fds, Some(&PATIENCE.try_into().unwrap())).unwrap();
        assert!(ready > 0, "nothing follows {:?}", self.text());
        let mut buffer = [0; 4096];
        let length = self.master.read(&mut buffer).unwrap_or(0);
        self.output.extend(&buffer[..length]);
        length > 0
    }

    /// Waits for the next `text`.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        loop {
            let mut rest = self.output[self.matched..].windows(text.len());
            if let Some(at) = rest.position(|window| window == text.as_bytes()) {
                return self.matched += at + text.len();
            }
            assert!(self.read(), "no {text:?} in {:?}", self.text());
        }
    }

    /// The command's status, and everything that was printed.
    pub fn finish(mut self) -> (ExitStatus, String) {
        while self.read() {}
        (self.child.wait().unwrap(), self.text())
    }
}
