//! All that one client sends to the NBD server, over a socket in a temporary folder.
#![no_main]

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::thread;

use unstall_core::Bytes;
use unstall_nbd::{Disk, Socket, serve};

const SIZE: Bytes = Bytes::mib(1);

static ADDRESS: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = unstall_fuzz::scratch().join("socket");
    let socket = Socket::bind(&path).expect("a socket");
    let never = io::pipe().expect("a pipe");
    thread::spawn(move || {
        let (stop, _kept_open) = never;
        serve(socket, &Strict, stop, |_| ())
    });
    path
});

libfuzzer_sys::fuzz_target!(|sent: &[u8]| {
    let mut stream = UnixStream::connect(&*ADDRESS).expect("the server listens");
    let mut greeting = [0; 18];
    stream.read_exact(&mut greeting).expect("the server takes another client");
    assert!(greeting.starts_with(b"NBDMAGIC"));
    // The server may hang up at any point. If it never does, the fuzzer reports a timeout.
    let _ = stream.write_all(sent).and_then(|()| stream.shutdown(Shutdown::Write));
    let _ = io::copy(&mut stream, &mut io::sink());
});

/// Stores nothing, and holds the server to what [`Disk`] promises. By its offset, a call is served
/// at once, is left to a worker, or fails.
struct Strict;

fn touch(range: Range<u64>) -> io::Result<()> {
    assert!(range.start < range.end && range.end <= SIZE.0, "{range:?} reaches the disk");
    match range.start % 8 {
        5 => Err(io::ErrorKind::Unsupported.into()),
        7 => Err(io::ErrorKind::StorageFull.into()),
        _ => Ok(()),
    }
}

impl Disk for Strict {
    fn size(&self) -> Bytes {
        SIZE
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.write(offset, buffer)
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        touch(offset..offset + data.len() as u64)
    }

    fn try_read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.try_write(offset, buffer)
    }

    fn try_write(&self, offset: u64, data: &[u8]) -> bool {
        self.write(offset, data).is_ok() && offset.is_multiple_of(2)
    }

    fn punch(&self, range: Range<u64>) -> io::Result<()> {
        touch(range)
    }

    fn commit(&self) -> io::Result<()> {
        Ok(())
    }

    fn commit_range(&self, range: Range<u64>) -> io::Result<()> {
        touch(range)
    }
}
