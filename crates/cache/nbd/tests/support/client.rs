//! A client that shares no code and no constant with the server.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

pub const EXPORT_NAME: u32 = 1;
pub const ABORT: u32 = 2;
pub const LIST: u32 = 3;
pub const INFO: u32 = 6;
pub const GO: u32 = 7;

pub const ACK: u32 = 1;
pub const UNSUPPORTED: u32 = 0x8000_0001;
pub const MALFORMED: u32 = 0x8000_0003;
pub const TOO_BIG: u32 = 0x8000_0009;

// A command is the low half of a word, and its flags are the high half.
pub const READ: u32 = 0;
pub const WRITE: u32 = 1;
pub const DISC: u32 = 2;
pub const FLUSH: u32 = 3;
pub const TRIM: u32 = 4;
pub const ZEROES: u32 = 6;
pub const FUA: u32 = 1 << 16;
pub const NO_HOLE: u32 = 2 << 16;

pub const EIO: u32 = 5;
pub const EINVAL: u32 = 22;
pub const ENOSPC: u32 = 28;

/// Turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn option(number: u32, data: &[u8]) -> Vec<u8> {
    [b"IHAVEOPT", &number.to_be_bytes()[..], &(data.len() as u32).to_be_bytes(), data].concat()
}

pub fn request(command: u32, cookie: u64, offset: u64, len: u32) -> Vec<u8> {
    let head = [0x2560_9513, command].map(u32::to_be_bytes);
    let middle = [cookie, offset].map(u64::to_be_bytes);
    [head.as_flattened(), middle.as_flattened(), &len.to_be_bytes()].concat()
}

pub fn write(flags: u32, cookie: u64, offset: u64, data: &[u8]) -> Vec<u8> {
    [&request(WRITE | flags, cookie, offset, data.len() as u32), data].concat()
}

pub struct Client(pub UnixStream);

impl Client {
    pub fn connect(path: &Path) -> Self {
        let stream = UnixStream::connect(path).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(stream)
    }

    pub fn greeted(path: &Path, flags: u32) -> Self {
        let mut client = Self::connect(path);
        assert_eq!(client.take(18), b"NBDMAGICIHAVEOPT\0\x03");
        client.send(&flags.to_be_bytes());
        client
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    pub fn take(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    fn number(&mut self, len: usize) -> u64 {
        self.take(len).into_iter().fold(0, |number, byte| number << 8 | u64::from(byte))
    }

    /// The kind and the data of each reply, up to an acknowledgement or an error.
    pub fn option(&mut self, number: u32, data: &[u8]) -> Vec<(u32, Vec<u8>)> {
        self.send(&option(number, data));
        let mut replies = Vec::new();
        while replies.last().is_none_or(|(kind, _)| matches!(kind, 2 | 3)) {
            assert_eq!((self.number(8), self.number(4)), (0x3_e889_0455_65a9, number.into()));
            let (kind, len) = (self.number(4), self.number(4));
            replies.push((kind as u32, self.take(len as usize)));
        }
        replies
    }

    /// The cookie and the error of the next reply.
    pub fn reply(&mut self) -> (u64, u32) {
        assert_eq!(self.number(4), 0x6744_6698);
        let error = self.number(4) as u32;
        (self.number(8), error)
    }

    /// Sends one whole request, and returns its error.
    fn exchange(&mut self, request: &[u8]) -> u32 {
        self.send(request);
        let (cookie, error) = self.reply();
        assert_eq!(cookie.to_be_bytes(), request[8..16]);
        error
    }

    pub fn ask(&mut self, command: u32, offset: u64, len: u32) -> u32 {
        self.exchange(&request(command, !offset, offset, len))
    }

    pub fn write(&mut self, flags: u32, offset: u64, data: &[u8]) -> u32 {
        self.exchange(&write(flags, !offset, offset, data))
    }

    pub fn read(&mut self, offset: u64, len: u32) -> Vec<u8> {
        assert_eq!(self.ask(READ, offset, len), 0);
        self.take(len as usize)
    }

    /// What arrives until the server hangs up.
    pub fn rest(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        bytes
    }

    /// Sends `bytes` and no more, whether or not the server wants them all.
    pub fn end_with(mut self, bytes: &[u8]) -> Vec<u8> {
        let _ = self.0.write_all(bytes);
        let _ = self.0.shutdown(Shutdown::Write);
        self.rest()
    }
}
