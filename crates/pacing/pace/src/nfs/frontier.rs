//! How far a writer has got in a file, judged by the file's size and the writer's offset. Pure.
//!
//! Only data beyond the furthest point counts. What is rewritten behind it is left to merge in the
//! cache, since committing each version would make the job many times slower.

use std::ops::Range;

use unstall_core::Bytes;

/// A longer step may be a seek, a hole or old data, rather than a write.
const JUMP_MIN: u64 = 256 << 10;

#[derive(Debug, Default)]
pub struct Frontier {
    size: u64,
    position: u64,
    reached: u64,
}

impl Frontier {
    pub fn size(&self) -> Bytes {
        Bytes(self.size)
    }

    /// Returns the range that is new. `most` says how much its writer can have written, if known.
    pub fn advance(
        &mut self,
        size: u64,
        position: Option<u64>,
        most: impl FnOnce() -> Option<Bytes>,
    ) -> Range<u64> {
        if size < self.size {
            *self = Self::default();
        }
        let moved_to = position.filter(|&position| position != self.position);
        let grown_to = (size > self.size).then_some(size);
        (self.size, self.position) = (size, position.unwrap_or(self.position));
        let start = self.reached;
        let end = moved_to.or(grown_to).map_or(start, |end| end.min(size).max(start));
        let length = end - start;
        let most = (length > JUMP_MIN).then(most).flatten();
        let length = match most.filter(|most| most.0.saturating_add(JUMP_MIN) < length) {
            // Space that was set aside is yet to be written.
            Some(_) if moved_to.is_none() => return start..start,
            Some(most) => most.0,
            None => length,
        };
        self.reached = end;
        end - length..end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The new MiB at each look, given as size, offset and what the writer has newly dirtied.
    fn found<const N: usize>(looks: [(u64, u64, u64); N]) -> [u64; N] {
        let mut frontier = Frontier::default();
        looks.map(|(size, position, most)| {
            let new = frontier.advance(size << 20, Some(position << 20), || Some(Bytes::mib(most)));
            (new.end - new.start) >> 20
        })
    }

    #[test]
    fn a_stream_is_followed_however_it_is_written() {
        assert_eq!(found([(0, 0, 0), (3, 3, 3), (3, 3, 0), (8, 8, 5)]), [0, 3, 0, 5], "write");
        assert_eq!(found([(3, 0, 3), (8, 0, 5)]), [3, 5], "pwrite");
        assert_eq!(found([(90, 0, 0), (90, 3, 3), (90, 8, 5)]), [0, 3, 5], "set aside first");
        assert_eq!(found([(90, 0, 0), (93, 93, 3), (98, 98, 5)]), [0, 3, 5], "appended");
        assert_eq!(found([(8, 8, 8), (2, 2, 2)]), [8, 2], "truncated");
    }

    #[test]
    fn reads_holes_and_rewrites_are_not_new_data() {
        assert_eq!(found([(90, 0, 0), (90, 50, 0)]), [0, 0]);
        assert_eq!(found([(1, 1, 1), (91, 91, 1)]), [1, 1]);
        assert_eq!(found([(8, 8, 8), (8, 2, 2), (8, 8, 6), (9, 9, 9)]), [8, 0, 0, 1]);
    }
}
