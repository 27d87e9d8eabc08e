//! The sending half of a connection, which its threads take turns at.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::net::{self, SendFlags};

use crate::server::Shared;
use crate::wire::{self, Error, REPLY_LEN};

/// How often a send that the client holds up looks whether the server is stopping.
const STALL: Duration = Duration::from_secs(1);
/// A paused client keeps its connection, but it may delay the server's end only this often.
const STALLS_MAX: u32 = 3;
/// Sixteen reads of 4 KiB, or one of 64 KiB.
const BATCH: usize = 16 * (REPLY_LEN + 4096);

pub struct Output<'a> {
    shared: &'a Shared<'a>,
    sender: Mutex<Sender<'a>>,
}

/// Drops what it cannot send: the writes of a client that has left must still be carried out.
pub struct Sender<'a> {
    shared: &'a Shared<'a>,
    stream: Option<&'a UnixStream>,
    stalls: u32,
}

impl<'a> Output<'a> {
    pub fn new(stream: &'a UnixStream, shared: &'a Shared) -> io::Result<Self> {
        stream.set_write_timeout(Some(STALL))?;
        Ok(Self { shared, sender: Mutex::new(Sender { shared, stream: Some(stream), stalls: 0 }) })
    }

    pub fn lock(&self) -> MutexGuard<'_, Sender<'a>> {
        self.sender.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reply(&self, cookie: u64, result: Result<(), Error>) {
        self.lock().send(&self.header(cookie, result));
    }

    fn header(&self, cookie: u64, result: Result<(), Error>) -> [u8; REPLY_LEN] {
        if result.is_err() {
            self.shared.counters.errors.fetch_add(1, Relaxed);
        }
        wire::reply(cookie, result)
    }
}

impl Sender<'_> {
    pub fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    pub fn send(&mut self, mut bytes: &[u8]) {
        while let Some(stream) = self.stream.filter(|_| !bytes.is_empty()) {
            match net::send(stream, bytes, SendFlags::NOSIGNAL) {
                Ok(count) => bytes = &bytes[count..],
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => self.close(),
            }
            if !bytes.is_empty() && self.shared.is_stopping.load(Relaxed) {
                self.stalls += 1;
                if self.stalls >= STALLS_MAX {
                    self.close();
                }
            }
        }
    }

    pub fn close(&mut self) {
        if let Some(stream) = self.stream.take() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

/// Replies that are collected, to be sent in one system call.
pub struct Batch<'a> {
    output: &'a Output<'a>,
    buffer: Vec<u8>,
    len: usize,
}

impl<'a> Batch<'a> {
    pub fn new(output: &'a Output<'a>) -> Self {
        Self { output, buffer: vec![0; BATCH], len: 0 }
    }

    pub fn reply(&mut self, cookie: u64, result: Result<(), Error>) {
        let header = self.output.header(cookie, result);
        self.room(REPLY_LEN).copy_from_slice(&header);
        self.len += REPLY_LEN;
    }

    /// Adds a reply with `len` bytes of data, if they fit in a batch and `fill` provides them.
    pub fn try_data(
        &mut self,
        cookie: u64,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> bool,
    ) -> bool {
        if REPLY_LEN + len > BATCH {
            return false;
        }
        let (header, data) = self.room(REPLY_LEN + len).split_at_mut(REPLY_LEN);
        let is_filled = fill(data);
        if is_filled {
            header.copy_from_slice(&wire::reply(cookie, Ok(())));
            self.len += REPLY_LEN + len;
        }
        is_filled
    }

    pub fn send(&mut self) {
        if self.len > 0 {
            self.output.lock().send(&self.buffer[..self.len]);
            self.len = 0;
        }
    }

    fn room(&mut self, len: usize) -> &mut [u8] {
        if self.len + len > BATCH {
            self.send();
        }
        &mut self.buffer[self.len..self.len + len]
    }
}
