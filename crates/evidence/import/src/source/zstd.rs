//! A zstd file, which is any number of frames.

use std::io::{self, BufRead, ErrorKind, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

pub struct Decoder<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Decoder<R> {
    pub fn new(source: R) -> Self {
        Self { source, frame: FrameDecoder::new() }
    }

    /// Decodes a little more, and returns whether there was any.
    fn advance(&mut self) -> io::Result<bool> {
        let damaged = |why: String| io::Error::other(format!("its zstd data is damaged: {why}"));
        let result = if self.frame.is_finished() {
            let stated = self.frame.get_checksum_from_data();
            if stated.is_some() && stated != self.frame.get_calculated_checksum() {
                return Err(damaged("wrong checksum".into()));
            }
            if self.source.fill_buf()?.is_empty() {
                return Ok(false);
            }
            self.frame.reset(&mut self.source)
        } else {
            let one = BlockDecodingStrategy::UptoBlocks(1);
            self.frame.decode_blocks(&mut self.source, one).map(drop)
        };
        match result {
            Ok(()) => {}
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => drop(io::copy(&mut self.source.by_ref().take(length.into()), &mut io::sink())?),
            Err(_) if self.source.fill_buf()?.is_empty() => {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            Err(error) => return Err(damaged(error.to_string())),
        }
        Ok(true)
    }
}

impl<R: BufRead> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.advance()? {
                return Ok(0);
            }
        }
        self.frame.read(buffer)
    }
}
