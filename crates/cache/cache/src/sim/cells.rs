//! Files as cells, which are far quicker to check than bytes.
//!
//! A block is four cells: its first byte, two uneven halves, and its last byte. Every call starts
//! and ends on a cell, and fills each with one value.

use std::ops::Range;

pub const PER_BLOCK: usize = 4;

#[derive(Clone, Copy)]
pub struct Grid {
    pub block: u64,
    /// No file has more cells than this.
    pub cells: usize,
}

impl Grid {
    pub fn offset(self, cell: usize) -> u64 {
        let within = [0, 1, self.block / 2 + 3, self.block - 1];
        (cell / PER_BLOCK) as u64 * self.block + within[cell % PER_BLOCK]
    }

    pub fn cell(self, offset: u64) -> usize {
        let first = (offset / self.block) as usize * PER_BLOCK;
        (first..first + PER_BLOCK)
            .find(|&cell| self.offset(cell) == offset)
            .unwrap_or_else(|| panic!("no call began or ended at byte {offset}"))
    }

    pub fn bytes(self, cells: &Range<usize>) -> Range<u64> {
        self.offset(cells.start)..self.offset(cells.end)
    }

    pub fn encode(self, cells: Range<usize>, value: impl Fn(usize) -> u8) -> Vec<u8> {
        let size = |cell| (self.offset(cell + 1) - self.offset(cell)) as usize;
        cells.map(|cell| vec![value(cell); size(cell)]).collect::<Vec<_>>().concat()
    }

    pub fn decode(self, offset: u64, data: &[u8]) -> Vec<(usize, u8)> {
        let at = |cell| (self.offset(cell) - offset) as usize;
        let decode = |cell| {
            let bytes = &data[at(cell)..at(cell + 1)];
            assert!(bytes[1..] == bytes[..bytes.len() - 1], "cell {cell} is a mixture");
            (cell, bytes[0])
        };
        (self.cell(offset)..self.cell(offset + data.len() as u64)).map(decode).collect()
    }
}

/// What write number `stamp` puts in a cell. It is never zero, and shows a misplaced block.
pub fn value(stamp: u8, cell: usize) -> u8 {
    ((usize::from(stamp) + cell) % 255 + 1) as u8
}

/// The cells of one file.
#[derive(Clone, Default)]
pub struct Image(pub Vec<u8>);

impl Image {
    pub fn get(&self, cell: usize) -> u8 {
        self.0.get(cell).copied().unwrap_or(0)
    }

    pub fn fill(&mut self, cells: Range<usize>, value: u8) {
        self.0.resize(self.0.len().max(cells.end), 0);
        self.0[cells].fill(value);
    }
}
