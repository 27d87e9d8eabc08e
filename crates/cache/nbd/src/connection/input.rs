//! Buffered input that lends its bytes out, so that a write goes to the disk without a copy.

use std::io::{self, ErrorKind, Read};

use super::WRITE_PIECE;

/// A whole piece, with room for the requests around it.
const CAPACITY: usize = WRITE_PIECE + 4096;

pub struct Input<R> {
    source: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl<R: Read> Input<R> {
    pub fn new(source: R) -> Self {
        Self { source, buffer: vec![0; CAPACITY], start: 0, end: 0 }
    }

    /// The next `len` bytes, at most a piece. Calls `before_waiting` if they are not here yet.
    pub fn take(&mut self, len: usize, before_waiting: impl FnOnce()) -> io::Result<&[u8]> {
        if self.end - self.start < len {
            before_waiting();
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            while self.end < len {
                match self.source.read(&mut self.buffer[self.end..]) {
                    Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                    Ok(count) => self.end += count,
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
        }
        self.start += len;
        Ok(&self.buffer[self.start - len..self.start])
    }
}
