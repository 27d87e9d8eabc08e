//! Seeded traffic, checked against a copy in memory.

use std::io::ErrorKind;
use std::ops::Range;

use unstall_cache::{Backend, Cache, FileId};
use unstall_core::Bytes;

/// Far less than the tests write, so that blocks are evicted and read back.
pub const CACHE: Bytes = Bytes::mib(1);
pub const BLOCK_SIZES: [Bytes; 3] = [Bytes(512), Bytes::kib(4), Bytes::kib(16)];

pub fn start(backend: impl Backend, block: Bytes) -> Cache {
    Cache::builder(CACHE).block_size(block).writes_in_flight(4).start(backend).unwrap()
}

/// A seeded stream of numbers.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }

    /// A range within `len` bytes, of any alignment, and as often tiny as many blocks long.
    pub fn range(&mut self, len: usize) -> Range<usize> {
        let start = self.below(len);
        let longest = [100, 5000, 100_000][self.below(3)];
        start..len.min(start + 1 + self.below(longest))
    }

    /// Bytes that are never zero, and that differ when shifted by whole blocks.
    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        let period: Vec<u8> = (0..251).map(|_| 1 + self.below(255) as u8).collect();
        let mut bytes = period.repeat(len.div_ceil(period.len()));
        bytes.truncate(len);
        bytes
    }
}

/// The part of a file that one thread owns, and what it must hold.
pub struct Region<'a> {
    pub cache: &'a Cache,
    pub file: FileId,
    pub start: u64,
    pub expected: Vec<u8>,
}

impl Region<'_> {
    /// Writes, punches or reads somewhere in the first `len` bytes.
    pub fn step(&mut self, dice: &mut Dice, len: usize) {
        let range = dice.range(len);
        let (cache, file, offset) = (self.cache, self.file, self.start + range.start as u64);
        let data = match dice.below(8) {
            0..3 => return self.check(range),
            3 => {
                let zeros = vec![0; range.len()];
                if let Err(error) = cache.punch(file, offset..offset + range.len() as u64) {
                    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
                    cache.write(file, offset, &zeros).unwrap();
                }
                zeros
            }
            choice => {
                let data = dice.bytes(range.len());
                if choice < 6 || !cache.try_write(file, offset, &data) {
                    cache.write(file, offset, &data).unwrap();
                }
                data
            }
        };
        self.expected.resize(self.expected.len().max(range.end), 0);
        self.expected[range].copy_from_slice(&data);
    }

    fn check(&self, range: Range<usize>) {
        let (offset, len) = (self.start + range.start as u64, self.expected.len());
        let expected = &self.expected[range.start.min(len)..range.end.min(len)];
        let mut read = vec![0xee; range.len()];
        if let Some(count) = self.cache.try_read(self.file, offset, &mut read) {
            assert_same(&read[..count], expected);
        }
        let count = self.cache.read(self.file, offset, &mut read).unwrap();
        assert_same(&read[..count], expected);
    }
}

/// Like `assert_eq`, without printing megabytes.
#[track_caller]
pub fn assert_same(found: &[u8], expected: &[u8]) {
    if found != expected {
        let first = found.iter().zip(expected).position(|(found, expected)| found != expected);
        panic!("{} bytes for {}; first difference: {first:?}", found.len(), expected.len());
    }
}
