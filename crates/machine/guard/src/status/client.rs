//! Asks a running guard for its status.

use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use unstall_core::Bytes;
use unstall_text::{duration, printable};

use super::Status;
use super::socket::{SOCKET, with_address};

/// Enough for tens of thousands of devices.
const REPLY_MAX: Bytes = Bytes::mib(16);

/// The status of the guard that uses `state_dir`, or `None` if none is running there.
///
/// It is an error if a guard is there and has not answered within `timeout`.
pub fn ask(state_dir: &Path, timeout: Duration) -> Result<Option<Status>> {
    // Connecting has no timeout of its own, and waits once a stopped guard's queue is full.
    let ((sender, replies), folder) = (mpsc::channel(), state_dir.to_owned());
    thread::Builder::new().name("ask".into()).spawn(move || sender.send(fetch(&folder)))?;
    let reply = replies.recv_timeout(timeout).map_err(|_| {
        anyhow!("guard is not answering after {}; it may be stopped", duration(timeout))
    })?;
    let path = printable(state_dir.join(SOCKET));
    let Some(reply) = reply.with_context(|| format!("cannot ask guard at {path}"))? else {
        return Ok(None);
    };
    ensure!(reply.len() as u64 <= REPLY_MAX.0, "the answer at {path} is over {REPLY_MAX}");
    match serde_json::from_slice(&reply) {
        Ok(status) => Ok(Some(status)),
        Err(error) if error.is_eof() => Err(anyhow!("guard hung up before it had answered")),
        Err(error) => {
            // The error may quote the answer.
            Err(anyhow!(printable(error.to_string())))
                .context("guard's answer is not understood; is it another version?")
        }
    }
}

/// `None` if nobody listens.
fn fetch(state_dir: &Path) -> io::Result<Option<Vec<u8>>> {
    let stream = match with_address(state_dir, UnixStream::connect_addr) {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
        {
            return Ok(None);
        }
        stream => stream?,
    };
    let mut reply = Vec::new();
    stream.take(REPLY_MAX.0 + 1).read_to_end(&mut reply)?;
    Ok(Some(reply))
}
