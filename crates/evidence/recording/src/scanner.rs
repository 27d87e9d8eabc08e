//! Finds the intact blocks in a stream of bytes, in linear time and bounded memory.

use std::io::{self, Read};

use crate::block::{HEADER, Header};

const CHUNK: usize = 64 << 10;

pub struct Scanner<R> {
    source: R,
    buffer: Vec<u8>,
    /// The part of the buffer that has been read and not used.
    start: usize,
    end: usize,
    has_ended: bool,
    /// Bytes that belonged to no intact block.
    pub skipped: u64,
    /// What ended the stream early.
    pub error: Option<io::Error>,
}

impl<R: Read> Scanner<R> {
    pub fn new(source: R) -> Self {
        let buffer = Vec::new();
        Self { source, buffer, start: 0, end: 0, has_ended: false, skipped: 0, error: None }
    }

    /// All that is at hand, which is at least `size` bytes unless the stream ends first.
    pub fn peek(&mut self, size: usize) -> &[u8] {
        while self.end - self.start < size && !self.has_ended {
            if self.start >= self.end - self.start {
                self.buffer.copy_within(self.start..self.end, 0);
                (self.start, self.end) = (0, self.end - self.start);
            }
            self.buffer.resize(self.buffer.len().max(self.end + CHUNK), 0);
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.has_ended = true,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.has_ended, self.error) = (true, Some(error)),
            }
        }
        &self.buffer[self.start..self.end]
    }

    fn skip(&mut self, count: usize) {
        self.start += count;
        self.skipped += count as u64;
    }

    /// Moves to the next header, unless that takes skipping `limit` bytes in all.
    pub fn seek(&mut self, limit: u64) -> Option<Header> {
        while self.skipped < limit {
            let bytes = self.peek(HEADER);
            match (Header::find(bytes), bytes.len()) {
                (Some((at, header)), _) => {
                    self.skip(at);
                    return Some(header);
                }
                (None, size @ ..HEADER) => {
                    self.skip(size);
                    break;
                }
                (None, size) => self.skip(size - (HEADER - 1)),
            }
        }
        None
    }

    /// The next intact block, still compressed.
    pub fn block(&mut self) -> Option<(Header, &[u8])> {
        loop {
            let header = self.seek(u64::MAX)?;
            let bytes = self.peek(HEADER + header.stored);
            let stored = &bytes[HEADER..bytes.len().min(HEADER + header.stored)];
            // A header within means that this block was cut short, and more were appended.
            if Header::find(stored).is_none() && header.matches(stored) {
                self.start += HEADER + header.stored;
                return Some((header, &self.buffer[self.start - header.stored..self.start]));
            }
            self.skip(1);
        }
    }
}
