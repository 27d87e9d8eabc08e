//! One device's backlog, file by file, and which part of it goes next.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use unstall_core::Bytes;
use unstall_host::file::page;

use crate::handle::{Fault, Handle};
use crate::ranges::Ranges;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(u64);

/// A range on its way to the device.
#[derive(Debug)]
pub struct Piece {
    pub id: Id,
    pub handle: Arc<Handle>,
    pub range: Range<u64>,
}

impl Piece {
    pub fn size(&self) -> Bytes {
        Bytes(self.range.end - self.range.start)
    }

    pub fn start(&self) {
        self.handle.start(self.range.clone());
    }

    pub fn wait(&self) {
        self.handle.wait(self.range.clone());
    }
}

#[derive(Debug)]
struct Entry {
    /// `None` while the file is being closed.
    handle: Option<Arc<Handle>>,
    group: Arc<Fault>,
    queued: Ranges,
    /// Everything that was ever queued, and how much of that the device has taken.
    added: Bytes,
    retired: Bytes,
    is_dropped: bool,
}

/// A point in one file's writes, to wait for.
#[derive(Clone, Copy, Debug)]
pub struct Mark(Id, Bytes);

#[derive(Debug, Default)]
pub struct Ledger {
    entries: HashMap<Id, Entry>,
    /// The files with something queued, in the order of their turns.
    turns: VecDeque<Id>,
    /// The file that had the last turn, if it was left with more to send.
    served: Option<Id>,
    last_id: u64,
    /// Whether the file that was written last is written here and there.
    pub is_scattered: bool,
    /// Written and not yet sent.
    pub queued: Bytes,
    /// That, and what the device has in hand.
    pub backlog: Bytes,
    /// Files that are open only because they have a backlog.
    pub dropped: usize,
}

impl Ledger {
    pub fn open(&mut self, handle: Arc<Handle>) -> Id {
        self.last_id += 1;
        let (group, handle) = (handle.group.clone(), Some(handle));
        let (queued, added, retired, is_dropped) = Default::default();
        let entry = Entry { handle, group, queued, added, retired, is_dropped };
        self.entries.insert(Id(self.last_id), entry);
        Id(self.last_id)
    }

    /// Notes a write to `range`, which must not be empty. The cache writes whole pages.
    /// Says whether it only replaced data that was still queued.
    pub fn add(&mut self, id: Id, range: Range<u64>) -> bool {
        let Some(entry) = self.entries.get_mut(&id) else { return false };
        if entry.queued.total() == Bytes::ZERO {
            self.turns.push_back(id);
        }
        let new =
            entry.queued.add(range.start / page() * page()..range.end.next_multiple_of(page()));
        self.is_scattered = entry.queued.is_scattered();
        entry.added += new;
        self.queued += new;
        self.backlog += new;
        new == Bytes::ZERO && range.end - range.start >= page()
    }

    /// Takes about `wanted` out of the queue. If `ends_turn`, a file that was just served goes last.
    pub fn take(&mut self, mut wanted: Bytes, grain: Bytes, ends_turn: bool) -> Vec<Piece> {
        let mut pieces = Vec::new();
        if ends_turn && self.turns.front().is_some_and(|&id| Some(id) == self.served) {
            self.turns.rotate_left(1);
        }
        while wanted > Bytes::ZERO
            && let Some(&id) = self.turns.front()
            && let Some(entry) = self.entries.get_mut(&id)
            && let Some(handle) = entry.handle.clone()
            && let Some(range) = entry.queued.take(wanted, grain)
        {
            self.served = Some(id);
            if entry.queued.total() == Bytes::ZERO {
                self.served = None;
                self.turns.pop_front();
            }
            let piece = Piece { id, handle, range };
            wanted -= piece.size();
            self.queued -= piece.size();
            pieces.push(piece);
        }
        pieces
    }

    /// Notes that the device has taken `piece`. Returns its file, if that is now to be closed.
    pub fn retire(&mut self, piece: Piece) -> Option<(Id, Arc<Handle>)> {
        self.backlog -= piece.size();
        let entry = self.entries.get_mut(&piece.id)?;
        entry.retired += piece.size();
        let is_done = entry.is_dropped && entry.retired == entry.added;
        Some((piece.id, entry.handle.take_if(|_| is_done)?))
    }

    /// Notes that a file from `retire` is closed.
    pub fn closed(&mut self, id: Id) {
        self.entries.remove(&id);
        self.dropped -= 1;
    }

    /// Notes that the owner has dropped the file.
    pub fn release(&mut self, id: Id) {
        match self.entries.get_mut(&id) {
            Some(entry) if entry.retired < entry.added => {
                entry.is_dropped = true;
                self.dropped += 1;
            }
            _ => drop(self.entries.remove(&id)),
        }
    }

    pub fn queued_of(&self, id: Id) -> Bytes {
        self.entries.get(&id).map_or(Bytes::ZERO, |entry| entry.queued.total())
    }

    pub fn backlog_of(&self, id: Id) -> Bytes {
        self.entries.get(&id).map_or(Bytes::ZERO, |entry| entry.added - entry.retired)
    }

    /// The end of what was written to the file so far.
    pub fn mark(&self, id: Id) -> Mark {
        Mark(id, self.entries.get(&id).map_or(Bytes::ZERO, |entry| entry.added))
    }

    /// A mark for each file of `group`.
    pub fn marks(&self, group: &Arc<Fault>) -> Vec<Mark> {
        let ours = self.entries.iter().filter(|(_, entry)| Arc::ptr_eq(&entry.group, group));
        ours.map(|(&id, entry)| Mark(id, entry.added)).collect()
    }

    /// Whether the device has taken as much as was written before the mark, and a dropped file is
    /// closed. Later writes cannot put that off.
    pub fn has_passed(&self, Mark(id, added): Mark) -> bool {
        self.entries.get(&id).is_none_or(|entry| !entry.is_dropped && entry.retired >= added)
    }
}
