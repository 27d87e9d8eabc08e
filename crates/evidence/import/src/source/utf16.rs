//! UTF-16, as Windows saves a paste.

use std::io::{self, Cursor, Read};

/// Makes a code unit of two bytes.
pub type Order = fn([u8; 2]) -> u16;

/// The byte order, if `head` has a mark or reads as mostly ASCII in one of them.
pub fn detect(head: &[u8]) -> Option<Order> {
    let units = head.as_chunks().0;
    [u16::from_le_bytes as Order, u16::from_be_bytes].into_iter().find(|order| {
        let ascii = units.iter().filter(|unit| matches!(order(**unit), 9..=13 | 32..=126)).count();
        units.first().is_some_and(|unit| order(*unit) == 0xfeff) || ascii * 10 > units.len() * 9
    })
}

/// Gives UTF-8. Surrogates become replacement characters: no format has any in what it reads.
pub struct Decoder<R> {
    source: R,
    order: Order,
    ready: Cursor<String>,
}

impl<R> Decoder<R> {
    pub fn new(source: R, order: Order) -> Self {
        Self { source, order, ready: Cursor::default() }
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.position() == self.ready.get_ref().len() as u64 {
            let mut bytes = Vec::new();
            self.source.by_ref().take(64 << 10).read_to_end(&mut bytes)?;
            let units = bytes.as_chunks().0.iter().map(|unit| u32::from((self.order)(*unit)));
            let text = units.map(|unit| char::from_u32(unit).unwrap_or('\u{fffd}'));
            self.ready = Cursor::new(text.collect());
        }
        self.ready.read(buffer)
    }
}
