//! The messages of the transmission phase, and the rules for a valid request. No I/O.

use std::io;
use std::ops::Range;

use unstall_core::Bytes;

/// The longest read or write, which is what clients assume of a server that names no limit.
pub const PAYLOAD_MAX: u32 = 32 << 20;
/// The length of a request, without the data of a write.
pub const REQUEST_LEN: usize = 28;
/// The length of a reply, without the data of a read.
pub const REPLY_LEN: usize = 16;

const REQUEST_MAGIC: u32 = 0x2560_9513;
const REPLY_MAGIC: u32 = 0x6744_6698;
const FLAG_FUA: u16 = 1;
const FLAG_NO_HOLE: u16 = 1 << 1;

/// What a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Send the data in a range.
    Read,
    /// Store the data that follows the request.
    Write,
    /// Finish what is in flight and hang up.
    Disconnect,
    /// Make every answered change durable.
    Flush,
    /// The client no longer needs a range.
    Trim,
    /// Make a range read as zeros.
    WriteZeroes,
    /// A command that the server did not offer.
    Unknown,
}

/// The errors that the server sends, with the protocol's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The storage failed.
    Io = 5,
    /// The request breaks a rule.
    Invalid = 22,
    /// A write goes past the end, or the storage is full.
    NoSpace = 28,
}

impl From<&io::Error> for Error {
    fn from(error: &io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::NoSpace,
            _ => Self::Io,
        }
    }
}

/// One request, which may still be invalid: see [`Request::check`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// What to do.
    pub command: Command,
    /// The client's name for the request, which the reply repeats.
    pub cookie: u64,
    flags: u16,
    offset: u64,
    len: u32,
}

impl Request {
    /// Takes one request from `input`. After an error, the start of the next one is unknown.
    pub fn read(input: &mut impl io::Read) -> io::Result<Self> {
        if u32::from_be_bytes(take(input)?) != REQUEST_MAGIC {
            return Err(violation("a request has the wrong magic number"));
        }
        let flags = u16::from_be_bytes(take(input)?);
        let command = match u16::from_be_bytes(take(input)?) {
            0 => Command::Read,
            1 => Command::Write,
            2 => Command::Disconnect,
            3 => Command::Flush,
            4 => Command::Trim,
            6 => Command::WriteZeroes,
            _ => Command::Unknown,
        };
        let cookie = u64::from_be_bytes(take(input)?);
        let offset = u64::from_be_bytes(take(input)?);
        let len = u32::from_be_bytes(take(input)?);
        Ok(Self { command, cookie, flags, offset, len })
    }

    /// How many bytes follow the request, even if it is invalid.
    pub fn payload_len(&self) -> u64 {
        if self.command == Command::Write { self.len.into() } else { 0 }
    }

    /// Whether the change must be durable before the reply.
    pub fn is_fua(&self) -> bool {
        self.flags & FLAG_FUA != 0
    }

    /// Whether zeros may be stored as a hole.
    pub fn allows_hole(&self) -> bool {
        self.flags & FLAG_NO_HOLE == 0
    }

    /// The range that the request covers on a disk of `size`, or the error to answer it with.
    pub fn check(&self, size: Bytes) -> Result<Range<u64>, Error> {
        let (flags, len_max, past_the_end) = match self.command {
            Command::Read => (FLAG_FUA, PAYLOAD_MAX, Error::Invalid),
            Command::Write => (FLAG_FUA, PAYLOAD_MAX, Error::NoSpace),
            Command::Trim => (FLAG_FUA, u32::MAX, Error::Invalid),
            Command::WriteZeroes => (FLAG_FUA | FLAG_NO_HOLE, u32::MAX, Error::NoSpace),
            Command::Flush if self.flags & !FLAG_FUA == 0 => return Ok(0..size.0),
            Command::Disconnect => return Ok(0..0),
            Command::Flush | Command::Unknown => return Err(Error::Invalid),
        };
        if self.flags & !flags != 0 || self.len > len_max {
            return Err(Error::Invalid);
        }
        let end = self.offset.checked_add(self.len.into()).filter(|end| *end <= size.0);
        end.map(|end| self.offset..end).ok_or(past_the_end)
    }
}

/// The simple reply to the request named `cookie`.
pub fn reply(cookie: u64, result: Result<(), Error>) -> [u8; REPLY_LEN] {
    let error = result.err().map_or(0, |error| error as u32);
    let mut bytes = [0; REPLY_LEN];
    bytes[..4].copy_from_slice(&REPLY_MAGIC.to_be_bytes());
    bytes[4..8].copy_from_slice(&error.to_be_bytes());
    bytes[8..].copy_from_slice(&cookie.to_be_bytes());
    bytes
}

pub(crate) fn take<const N: usize>(input: &mut impl io::Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn violation(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}
