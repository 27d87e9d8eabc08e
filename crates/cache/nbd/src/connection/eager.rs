//! Reads that look for the next request for a moment before they sleep.
//!
//! Waking a processor takes longer than a cached request does. Only a client whose last request
//! came promptly is waited for in this way, so one that is slow or idle costs nothing.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{self, RecvFlags};

const PROMPT: Duration = Duration::from_micros(100);

pub struct Eager<'a> {
    stream: &'a UnixStream,
    was_prompt: bool,
}

impl<'a> Eager<'a> {
    pub fn new(stream: &'a UnixStream) -> Self {
        Self { stream, was_prompt: false }
    }
}

impl Read for Eager<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let began = Instant::now();
        while self.was_prompt && began.elapsed() < PROMPT {
            match net::recv(self.stream, &mut *buffer, RecvFlags::DONTWAIT) {
                // On a single processor, the client needs this one to make its request.
                Err(Errno::AGAIN) => thread::yield_now(),
                result => return Ok(result?.0),
            }
        }
        let result = self.stream.read(buffer);
        self.was_prompt = began.elapsed() < PROMPT;
        result
    }
}
