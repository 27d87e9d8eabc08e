//! RPC's record marking (RFC 5531, section 11), over a stream that may have holes.
//!
//! The head of each record is collected, and the rest is counted off. Where the place is lost, the
//! stream is searched for the next thing that looks like a message.

use super::Seen;
use super::rpc::{self, Message};

/// Enough for the largest credentials and verifier, and the arguments of a WRITE.
const HEAD_MAX: usize = 1024;
/// Servers take 1 MiB or 4 MiB at a time.
const FRAGMENT_MAX: usize = 8 << 20;
const LAST_FRAGMENT: u32 = 1 << 31;

type Tell<'a> = dyn FnMut(Seen, Message) + 'a;

#[derive(Default)]
pub struct Records {
    is_lost: bool,
    /// The bytes so far of the mark before a fragment.
    mark: Vec<u8>,
    /// What remains of the fragment.
    left: usize,
    is_last: bool,
    head: Vec<u8>,
    /// Where the head began.
    seen: Seen,
    /// Whether this record's head has been dealt with.
    is_told: bool,
}

impl Records {
    /// For a stream that is seen from its start, or not.
    pub fn new(is_at_start: bool) -> Self {
        Self { is_lost: !is_at_start, ..Self::default() }
    }

    /// How many of the next bytes are of no interest.
    pub fn unwanted(&self) -> usize {
        if self.is_told { self.left } else { 0 }
    }

    pub fn feed(&mut self, seen: Seen, mut data: &[u8], tell: &mut Tell) {
        while !data.is_empty() {
            if self.is_lost {
                let Some(start) = search(data) else { return };
                (self.is_lost, data) = (false, &data[start..]);
            }
            let wanted = if self.left == 0 { 4 - self.mark.len() } else { self.left };
            let (piece, rest) = data.split_at(wanted.min(data.len()));
            data = rest;
            if self.left == 0 {
                self.read_mark(piece, tell);
                continue;
            }
            if !self.is_told {
                if self.head.is_empty() {
                    self.seen = seen;
                }
                self.head.extend(&piece[..piece.len().min(HEAD_MAX - self.head.len())]);
            }
            self.advance(piece.len(), self.head.len() == HEAD_MAX, tell);
        }
    }

    /// The next `length` bytes are not in the capture.
    pub fn skip(&mut self, length: usize, tell: &mut Tell) {
        if length == 0 || self.is_lost {
            return;
        }
        let is_mark_missed = length > self.left;
        self.advance(length.min(self.left), true, tell);
        if is_mark_missed {
            *self = Self::new(false);
        }
    }

    fn read_mark(&mut self, piece: &[u8], tell: &mut Tell) {
        self.mark.extend(piece);
        let Some(mark) = self.mark.first_chunk().copied().map(u32::from_be_bytes) else { return };
        self.mark.clear();
        (self.left, self.is_last) = ((mark & !LAST_FRAGMENT) as usize, mark & LAST_FRAGMENT != 0);
        if self.left > FRAGMENT_MAX || mark == 0 {
            *self = Self::new(false);
        } else if self.left == 0 {
            self.advance(0, false, tell);
        }
    }

    /// Moves on within the fragment, and tells the head if no more of it will come.
    fn advance(&mut self, length: usize, is_head_over: bool, tell: &mut Tell) {
        self.left -= length;
        let is_record_over = self.left == 0 && self.is_last;
        if !self.is_told && (is_head_over || is_record_over) {
            match rpc::decode(&self.head) {
                Some(message) => tell(self.seen, message),
                // Too little was captured to tell, so the mark is still believed.
                None if !is_record_over && self.head.len() < rpc::HEAD_MIN => {}
                None if self.head.is_empty() => {}
                None => return *self = Self::new(false),
            }
            self.head.clear();
            self.is_told = true;
        }
        self.is_told &= !is_record_over;
    }
}

/// Where a record of one fragment starts in `data`.
fn search(data: &[u8]) -> Option<usize> {
    memchr::memchr_iter(0x80, data).find(|at| {
        data[*at..].split_first_chunk().is_some_and(|(mark, rest)| {
            let length = (u32::from_be_bytes(*mark) & !LAST_FRAGMENT) as usize;
            length <= FRAGMENT_MAX && rpc::is_convincing(&rest[..length.min(rest.len())])
        })
    })
}
