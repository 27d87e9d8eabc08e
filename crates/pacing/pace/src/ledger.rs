//! Which parts of one file are dirty, and which to write next.
//!
//! Since Linux 6.5 the kernel can be asked. Before that, and on overlayfs, the ledger guesses from
//! how the file's size and its writer's offset move.

use std::ops::Range;

use unstall_core::Bytes;
use unstall_host::file::FLUSH_RANGE_MAX;

/// Ranges are multiples of this, which direct I/O accepts everywhere.
const BLOCK: u64 = 4096;
/// More separate guesses than this are merged into one.
const GUESSES_MAX: usize = 32;
/// A wrong guess of thin dirt then makes a window at most this many times too large.
const DENSITY_MIN: f64 = 1.0 / 64.0;
/// Rewriting a header or a tail does not make a file a rewritten one.
const REWRITE_MIN: Bytes = Bytes::mib(1);

/// A larger file is not swept on the mere chance that some of it is dirty.
const SWEEP_MAX: Bytes = Bytes::mib(4096);

/// Counts the dirty bytes in a range, or gives `None` where the kernel cannot.
pub trait Count: Fn(Range<u64>) -> Option<Bytes> {}
impl<F: Fn(Range<u64>) -> Option<Bytes>> Count for F {}

#[derive(Debug, Default)]
pub struct Ledger {
    size: u64,
    position: u64,
    /// Where the sweep goes on.
    cursor: u64,
    dirty: Bytes,
    /// Bytes seen dirtied that no rewrite accounts for. More than the size means another rewrite.
    fresh: Bytes,
    /// Whether the file has grown past the offset, which moves only when a write returns.
    is_lagging: bool,
    /// Whether the last move was that offset catching up, over data that has been seen already.
    is_echo: bool,
    guesses: Vec<Range<u64>>,
    /// The part of the guessed ranges that turns out not to be dirty.
    thinness: f64,
    scattered: bool,
}

impl Ledger {
    pub fn dirty(&self) -> Bytes {
        self.dirty
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether it has been written here and there, in place.
    pub fn is_scattered(&self) -> bool {
        self.scattered
    }

    /// Notes the file's size and its writer's offset. Returns the range that must be new.
    pub fn moved(&mut self, size: u64, position: Option<u64>) -> Range<u64> {
        let (old_size, old_position) = (self.size, self.position);
        self.size = size;
        self.position = position.unwrap_or(old_position);
        self.dirty = self.dirty.min(Bytes(self.end()));
        let is_still = size == old_size && self.position == old_position;
        self.is_echo = self.is_lagging && size == old_size && self.position == size;
        self.is_lagging =
            (size > old_size && self.position < size) || (self.is_lagging && is_still);
        let range = if size > old_size {
            old_size..size
        } else if size < old_size {
            self.guesses.clear();
            self.dirty = Bytes::ZERO;
            0..size
        } else if self.position >= old_position {
            old_position..self.position.min(size)
        } else {
            0..self.position.min(size)
        };
        // A page that was partly filled has been counted already, unless it was written since.
        let start = match self.dirty {
            Bytes::ZERO if !range.is_empty() => range.start / BLOCK * BLOCK,
            _ => range.start.next_multiple_of(BLOCK),
        };
        start..range.end.next_multiple_of(BLOCK)
    }

    /// Adds what is dirty in a range from [`Ledger::moved`], and returns how much that is.
    pub fn add(&mut self, range: Range<u64>, count: impl Count) -> Bytes {
        let dirty = match count(range.clone()) {
            Some(more) => self.dirty + more,
            None => self.guess(range),
        };
        let added = self.set_dirty(dirty);
        if self.is_echo {
            self.fresh -= added;
        }
        added
    }

    /// Counts the whole file again, and returns what that adds. `stirred` if the file was written
    /// without its size or offset moving.
    pub fn recount(&mut self, stirred: bool, count: impl Count) -> Bytes {
        let dirty = count(0..self.end()).unwrap_or_else(|| {
            if stirred && self.guesses.is_empty() {
                self.scattered |= Bytes(self.size) > REWRITE_MIN;
                if Bytes(self.size) <= SWEEP_MAX {
                    self.guess(0..self.end());
                }
            }
            self.guessed(0..self.end())
        });
        self.set_dirty(dirty)
    }

    fn set_dirty(&mut self, dirty: Bytes) -> Bytes {
        let dirty = dirty.min(Bytes(self.end()));
        let added = dirty - std::mem::replace(&mut self.dirty, dirty);
        self.fresh += added;
        added
    }

    /// Whether a good deal more has been dirtied than the file holds, since this last said so.
    pub fn take_rewrite(&mut self) -> bool {
        let rewritten = self.fresh > Bytes(self.size).scale(1.01) + REWRITE_MIN;
        if rewritten {
            self.fresh = Bytes(self.size);
        }
        rewritten
    }

    /// Takes the next range in file order that holds about `window` of dirty data off the ledger.
    pub fn next(&mut self, window: Bytes, count: impl Count) -> Option<(Range<u64>, Bytes)> {
        let count = |range: Range<u64>| count(range.clone()).unwrap_or_else(|| self.guessed(range));
        let found = gather(self.cursor..self.end(), window, count)
            .or_else(|| gather(0..self.cursor.min(self.end()), window, count));
        let Some((range, dirty)) = found else {
            self.forget();
            return None;
        };
        self.scattered |= dirty >= window.scale(0.5) && dirty.0 < (range.end - range.start) * 2 / 5;
        self.cursor = range.end;
        self.dirty -= dirty;
        let outside = |guess: &Range<u64>| {
            [guess.start..guess.end.min(range.start), guess.start.max(range.end)..guess.end]
        };
        self.guesses = self.guesses.iter().flat_map(outside).filter(|r| !r.is_empty()).collect();
        Some((range, dirty))
    }

    /// Notes that `bytes` beyond a range from [`Ledger::next`] went out with it.
    pub fn cleaned(&mut self, bytes: Bytes) {
        self.dirty -= bytes;
    }

    /// Notes that writing `range` really retired `retired`, which corrects the other guesses.
    pub fn written(&mut self, range: Range<u64>, retired: Bytes) {
        if self.guesses.is_empty() {
            return;
        }
        let density = retired.0 as f64 / (range.end - range.start).max(1) as f64;
        // Dirt that turns out thick is believed at once, and thin only by degrees.
        self.thinness = 1.0 - density.max((1.0 - self.thinness) / 2.0).clamp(DENSITY_MIN, 1.0);
        self.dirty = self.guessed(0..self.end());
    }

    /// Gives up on whatever is dirty.
    pub fn forget(&mut self) {
        self.dirty = Bytes::ZERO;
        self.guesses.clear();
    }

    fn end(&self) -> u64 {
        self.size.next_multiple_of(BLOCK)
    }

    /// Adds a guess, and returns the new total.
    fn guess(&mut self, mut range: Range<u64>) -> Bytes {
        if !range.is_empty() {
            if self.guesses.is_empty() {
                self.thinness = 0.0;
            }
            let merge_all = self.guesses.len() >= GUESSES_MAX;
            self.guesses.retain(|other| {
                let joins = merge_all || (other.start <= range.end && range.start <= other.end);
                if joins {
                    range = range.start.min(other.start)..range.end.max(other.end);
                }
                !joins
            });
            self.guesses.push(range);
        }
        self.guessed(0..self.end())
    }

    fn guessed(&self, range: Range<u64>) -> Bytes {
        let overlap = |guess: &Range<u64>| {
            Bytes(guess.end.min(range.end)) - Bytes(guess.start.max(range.start))
        };
        self.guesses.iter().map(overlap).sum::<Bytes>().scale(1.0 - self.thinness)
    }
}

/// The part of `range` that a writer can have filled, who has `dirtied` that much in all and has
/// got to `position`.
pub fn plausible(range: Range<u64>, position: Option<u64>, dirtied: Bytes) -> Range<u64> {
    let reached = position.map(|position| position.next_multiple_of(BLOCK));
    let end = reached.filter(|&at| at > range.start).map_or(range.end, |at| at.min(range.end));
    range.start.max(end.saturating_sub(dirtied.0) / BLOCK * BLOCK)..end
}

/// The first stretch of `within` that holds about `window` of dirty data. The stride doubles over
/// clean parts and halves over dense ones, so a gap costs a number of counts logarithmic in its size.
///
/// The usual gap is the rest of a folio that went out with the last window. All after it is dirty,
/// so the first count that meets dirt tells where the gap ends, and one more confirms it.
pub fn gather(
    within: Range<u64>,
    window: Bytes,
    count: impl Fn(Range<u64>) -> Bytes,
) -> Option<(Range<u64>, Bytes)> {
    let unit = window.0.next_multiple_of(BLOCK).max(BLOCK);
    let (mut range, mut found, mut stride) = (within.start..within.start, Bytes::ZERO, unit);
    let mut may_leap = true;
    while range.end < within.end && found < window.scale(0.75) {
        let end = range.end.saturating_add(stride).min(within.end);
        let dirty = count(range.end..end);
        let too_long = end - range.start > FLUSH_RANGE_MAX.0;
        let edge = end.saturating_sub(dirty.0) / BLOCK * BLOCK;
        if dirty == Bytes::ZERO && found == Bytes::ZERO {
            (range, stride) = (end..end, stride.saturating_mul(2));
        } else if found == Bytes::ZERO
            && edge > range.end
            && std::mem::take(&mut may_leap)
            && count(range.end..edge) == Bytes::ZERO
        {
            (range, stride) = (edge..edge, unit);
        } else if too_long && found > Bytes::ZERO {
            break;
        } else if stride > BLOCK
            && (too_long
                || found + dirty > Bytes(unit).scale(1.25)
                || (found == Bytes::ZERO && dirty.0 < end - range.end))
        {
            stride = (stride / 2).next_multiple_of(BLOCK);
        } else {
            (range.end, found) = (end, found + dirty);
            stride = stride.saturating_mul(2);
        }
    }
    (found > Bytes::ZERO).then_some((range, found))
}

#[cfg(test)]
mod tests;
