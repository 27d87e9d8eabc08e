//! From the bytes of a file to plain ones: unpacked, out of UTF-16, without a byte order mark.

mod zstd;

use std::cell::Cell;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};

use bzip2::read::MultiBzDecoder;
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;
use unstall_core::Bytes;

/// Any stream.
pub type Source<'a> = Box<dyn Read + 'a>;

/// A log that was rotated and then packed again has two layers.
const LAYERS_MAX: usize = 2;
/// What `xz -9` makes takes 65 MiB to unpack.
const XZ_MEMORY_KIB_MAX: u32 = 256 << 10;

/// How unpacking went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// Well, so far.
    #[default]
    Whole,
    /// The file stops in the middle.
    CutShort,
    /// It was stopped at the limit.
    TooLarge,
}

/// The first `length` bytes, and the stream still at its start.
pub fn peek(mut source: Source<'_>, length: usize) -> io::Result<(Vec<u8>, Source<'_>)> {
    let mut head = Vec::new();
    source.by_ref().take(length as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(source))))
}

/// The plain bytes of `source`. What has no byte order mark, such as a capture, is not decoded.
pub fn plain<'a>(
    source: Source<'a>,
    limit: Bytes,
    ending: &'a Cell<Ending>,
) -> io::Result<Source<'a>> {
    let (mut head, mut source) = peek(source, 256)?;
    for _ in 0..LAYERS_MAX {
        let inner: Source = match head[..] {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(source)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::new(BufReader::new(source)))
            }
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, 0x41 | 0x72, ..] => {
                Box::new(MultiBzDecoder::new(source))
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                Box::new(XzReader::new_mem_limit(BufReader::new(source), true, XZ_MEMORY_KIB_MAX))
            }
            _ => break,
        };
        (head, source) = peek(Box::new(Unpacked { inner, left: limit.0, ending }), 256)?;
    }
    Ok(Box::new(DecodeReaderBytes::new(source)))
}

struct Unpacked<'a> {
    inner: Source<'a>,
    left: u64,
    ending: &'a Cell<Ending>,
}

impl Read for Unpacked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.inner.read(buffer) {
            Ok(length) if length as u64 > self.left => {
                self.ending.set(Ending::TooLarge);
                Err(ErrorKind::FileTooLarge.into())
            }
            Ok(length) => {
                self.left -= length as u64;
                Ok(length)
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.ending.set(Ending::CutShort);
                Ok(0)
            }
            Err(error) => Err(error),
        }
    }
}
