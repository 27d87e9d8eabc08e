//! The frame around each block: what it holds, how long it is, and whether it is intact.

/// Not UTF-8, so that no stored name can imitate it.
pub const MAGIC: &[u8; 8] = b"\xF5unstall";
pub const VERSION: u8 = 1;
pub const HEADER: usize = 26;
/// The most that a block holds, compressed or not.
pub const CONTENT_MAX: usize = 4 << 20;

pub const MACHINE: u8 = b'M';
pub const SAMPLES: u8 = b'S';

#[derive(Clone, Copy)]
pub struct Header {
    pub version: u8,
    pub kind: u8,
    pub stored: usize,
    plain: usize,
    checksum: u32,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes: &[u8; HEADER] = bytes.first_chunk()?;
        let word = |at| u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]));
        let (stored, plain) = (word(10) as usize, word(14) as usize);
        (word(22) == crc32fast::hash(&bytes[..22]) && stored.max(plain) <= CONTENT_MAX)
            .then(|| Self { version: bytes[8], kind: bytes[9], stored, plain, checksum: word(18) })
    }

    /// The first intact header, and where it starts.
    pub fn find(bytes: &[u8]) -> Option<(usize, Self)> {
        memchr::memchr_iter(MAGIC[0], bytes)
            .filter(|&at| bytes[at..].starts_with(MAGIC))
            .find_map(|at| Some((at, Self::parse(&bytes[at..])?)))
    }

    pub fn matches(&self, stored: &[u8]) -> bool {
        stored.len() == self.stored && crc32fast::hash(stored) == self.checksum
    }

    /// Decompresses into `plain`, and says whether that worked.
    pub fn unpack(&self, stored: &[u8], plain: &mut Vec<u8>) -> bool {
        // LZ4 cannot expand by more, so a small block cannot ask for much work.
        plain.resize(self.plain.min(stored.len() * 255), 0);
        lz4_flex::block::decompress_into(stored, plain).is_ok_and(|size| size == self.plain)
    }
}

/// A whole block; `None` if it would be too large.
pub fn pack(kind: u8, plain: &[u8]) -> Option<Vec<u8>> {
    let stored = lz4_flex::block::compress(plain);
    if stored.len().max(plain.len()) > CONTENT_MAX {
        return None;
    }
    let mut block = Vec::with_capacity(HEADER + stored.len());
    block.extend(MAGIC);
    block.extend([VERSION, kind]);
    for word in [stored.len() as u32, plain.len() as u32, crc32fast::hash(&stored)] {
        block.extend(word.to_le_bytes());
    }
    block.extend(crc32fast::hash(&block).to_le_bytes());
    block.extend(stored);
    Some(block)
}

/// Whether a file that starts like this is a recording.
///
/// Eight bytes tell for an intact one. Give some kilobytes to recognise one whose start is damaged.
pub fn is_recording(first_bytes: &[u8]) -> bool {
    first_bytes.starts_with(MAGIC) || Header::find(first_bytes).is_some()
}
