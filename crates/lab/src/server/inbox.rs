//! Takes requests from the kernel through a pipe, so that a write's data is copied only once.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};

use super::fuse::{HEAD_LEN, TRANSFER_MAX};

const PIPE_LEN: usize = 2 * TRANSFER_MAX;

pub(super) struct Inbox {
    reader: PipeReader,
    writer: PipeWriter,
    /// How much of the current request is still in the pipe.
    rest: usize,
}

impl Inbox {
    pub(super) fn new() -> Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl_setpipe_size(&writer, PIPE_LEN).context("cannot make a pipe of 1 MiB")?;
        Ok(Self { reader, writer, rest: 0 })
    }

    /// Drops the rest of the current request, and reads the head of the next, if there is one.
    /// `buffer` must hold the largest transfer.
    pub(super) fn next<'a>(
        &mut self,
        connection: &OwnedFd,
        buffer: &'a mut [u8],
    ) -> Result<Option<&'a [u8]>> {
        let rest = buffer.get_mut(..std::mem::take(&mut self.rest));
        self.reader.read_exact(rest.context("a FUSE request is too large")?)?;
        let len = match splice(connection, None, &self.writer, None, PIPE_LEN, SpliceFlags::empty())
        {
            Err(Errno::AGAIN | Errno::INTR | Errno::NOENT) => return Ok(None),
            result => result?,
        };
        let head = &mut buffer[..len.min(HEAD_LEN)];
        self.reader.read_exact(head)?;
        self.rest = len - head.len();
        Ok(Some(head))
    }

    /// Moves what follows the current request's head into `file`.
    pub(super) fn store_rest(&mut self, file: &File, mut offset: u64) -> Result<()> {
        while self.rest > 0 {
            let to = Some(&mut offset);
            self.rest -= splice(&self.reader, None, file, to, self.rest, SpliceFlags::empty())?;
        }
        Ok(())
    }
}
