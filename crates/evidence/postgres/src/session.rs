//! One psql process, which is asked one query after another. No thread is started, and no wait is
//! without a limit.

use std::ffi::OsStr;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;
use unstall_text::printable;

use crate::{Conninfo, Error};

const ANSWER_MAX: usize = 1 << 20;
const COMPLAINT_MAX: usize = 2000;
/// How long psql gets to close its connection in good order, which keeps the server's log quiet.
const FAREWELL: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub struct Session {
    child: Child,
    input: Option<ChildStdin>,
    output: ChildStdout,
    errors: ChildStderr,
}

impl Session {
    pub fn start(conninfo: &Conninfo) -> Result<Self, Error> {
        let mut command = Command::new("psql");
        command.args(["--no-psqlrc", "--no-password", "--quiet", "--no-align", "--tuples-only"]);
        command.args(["--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"]);
        if !conninfo.public.is_empty() {
            command.arg(format!("--dbname={}", conninfo.public));
        }
        if let Some(password) = &conninfo.password {
            command.env("PGPASSWORD", OsStr::from_bytes(password));
        }
        for (name, value) in [("PGAPPNAME", "unstall"), ("PGCONNECT_TIMEOUT", "4")] {
            if std::env::var_os(name).is_none() {
                command.env(name, value);
            }
        }
        // In a group of its own, it does not get the terminal's signals.
        command.process_group(0).env("PGCLIENTENCODING", "UTF8");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::NoPsql,
            _ => Error::Io(error),
        })?;
        let (output, errors) =
            child.stdout.take().zip(child.stderr.take()).ok_or(Error::Garbled)?;
        Ok(Self { input: child.stdin.take(), child, output, errors })
    }

    /// The one row of `query`. After an error the session is of no more use.
    ///
    /// Nothing outlasts the transaction, so that a pooler can give the connection to others.
    pub fn ask<T: DeserializeOwned>(&mut self, query: &str, limit: Duration) -> Result<T, Error> {
        let script = format!(
            "BEGIN READ ONLY \\; SET LOCAL statement_timeout = {} \\; \
             SET LOCAL search_path = pg_catalog, pg_temp;\n\
             SELECT to_jsonb(answer) FROM ({query}) answer;\nCOMMIT;\n",
            // The server gives up second, so that a stall always reads as one.
            (limit + Duration::from_secs(1)).as_millis()
        );
        // The pipe is empty and holds it all. If psql has gone, it has said why.
        drop(self.input.as_mut().map(|input| input.write_all(script.as_bytes())));
        serde_json::from_str(&self.line(limit)?).map_err(|_| Error::Garbled)
    }

    fn line(&mut self, limit: Duration) -> Result<String, Error> {
        let start = Instant::now();
        let (mut answer, mut complaint, mut is_open) = (Vec::new(), Vec::new(), [true; 2]);
        while !answer.ends_with(b"}\n") {
            if is_open == [false; 2] {
                return Err(Error::Refused(one_line(&complaint)));
            }
            let left = limit.checked_sub(start.elapsed()).ok_or(Error::Timeout(limit))?;
            let [has_output, has_errors] = self.wait(is_open, left);
            if has_output {
                is_open[0] = read_some(&mut self.output, &mut answer);
            }
            if has_errors {
                is_open[1] = read_some(&mut self.errors, &mut complaint);
                complaint.truncate(COMPLAINT_MAX);
            }
            if answer.len() > ANSWER_MAX {
                return Err(Error::Garbled);
            }
        }
        // A wrapper script may have had its say first.
        Ok(String::from_utf8_lossy(&answer).lines().last().unwrap_or_default().into())
    }

    /// Which of stdout and stderr can be read, of those `wanted`.
    fn wait(&self, wanted: [bool; 2], limit: Duration) -> [bool; 2] {
        let mut both =
            [PollFd::new(&self.output, PollFlags::IN), PollFd::new(&self.errors, PollFlags::IN)];
        let range = usize::from(!wanted[0])..1 + usize::from(wanted[1]);
        let _ = poll(&mut both[range], Some(&Timespec::try_from(limit).unwrap_or_default()));
        both.map(|pipe| !pipe.revents().is_empty())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.input = None;
        self.wait([true, false], FAREWELL);
        // Whoever waits for any child may have reaped it, and its id may be another's by now.
        if let Ok(None) = self.child.try_wait() {
            let group = rustix::process::Pid::from_child(&self.child);
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// Returns whether there may be more.
fn read_some(pipe: &mut impl Read, into: &mut Vec<u8>) -> bool {
    let mut buffer = [0; 4096];
    let length = pipe.read(&mut buffer).unwrap_or(0);
    into.extend(&buffer[..length]);
    length > 0
}

fn one_line(complaint: &[u8]) -> String {
    let text = String::from_utf8_lossy(complaint);
    // Indented lines are hints, which guess.
    let lines = text.lines().filter(|line| !line.starts_with('\t'));
    let text = lines.map(str::trim).collect::<Vec<_>>().join("; ").replace(":  ", ": ");
    match text.trim_start_matches("psql: ").trim_start_matches("error: ") {
        "" => "psql ended without an answer".into(),
        text => printable(text),
    }
}
