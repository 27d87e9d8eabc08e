//! Memory that direct I/O accepts.

use std::ops::{Deref, DerefMut};

const ALIGNMENT: usize = 4096;

/// Bytes that start on a 4 KiB boundary.
#[derive(Default)]
pub struct Buffer {
    memory: Vec<u8>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// Sets the length. The contents are then arbitrary.
    pub fn reset(&mut self, len: usize) {
        if self.start + len > self.memory.len() {
            self.memory = vec![0; len + ALIGNMENT];
            self.start = self.memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        }
        self.len = len;
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.len]
    }
}
