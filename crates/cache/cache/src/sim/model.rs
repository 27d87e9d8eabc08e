//! What one file may hold, going by the calls alone. It knows nothing of the engine.
//!
//! A cell may show any change to it, except one that had returned before a settled one began. For a
//! read, a change is settled if it returned before the read began. After a crash, it is settled if
//! it returned before a successful commit began.

use std::ops::Range;

use super::cells::{Image, PER_BLOCK, value};
use crate::backend::Lsn;

/// Orders the starts and ends of calls.
pub type Tick = u64;

#[derive(Debug)]
pub enum Edit {
    Write {
        cells: Range<usize>,
        stamp: u8,
        lsn: Lsn,
    },
    Punch(Range<usize>),
    /// The cells may then hold anything.
    Discard(Range<usize>),
    Truncate(usize),
}

impl Edit {
    fn value(&self, cell: usize) -> Option<u8> {
        match self {
            Self::Write { cells, stamp, .. } => cells.contains(&cell).then(|| value(*stamp, cell)),
            Self::Punch(cells) => cells.contains(&cell).then_some(0),
            Self::Truncate(len) => (cell >= *len).then_some(0),
            Self::Discard(_) => None,
        }
    }

    /// Whether it puts a cell inside the file or outside.
    fn inside(&self, cell: usize) -> Option<bool> {
        match self {
            Self::Write { cells, .. } | Self::Punch(cells) => {
                (cell < cells.end && !cells.is_empty()).then_some(true)
            }
            Self::Truncate(len) => Some(cell < *len),
            Self::Discard(_) => None,
        }
    }
}

#[derive(Debug)]
struct Entry {
    edit: Edit,
    began: Tick,
    ended: Tick,
    /// A call that failed may have had any part of its effect.
    succeeded: bool,
}

pub struct Model {
    initial: Image,
    history: Vec<Entry>,
    /// What returned before this is durable: for each cell, and for the length.
    committed: Vec<Tick>,
    len_committed: Tick,
    /// When the last successful deletion began. It is durable at once.
    deleted: Tick,
}

impl Model {
    pub fn new(initial: Image, cells: usize) -> Self {
        Self { initial, history: vec![], committed: vec![0; cells], len_committed: 0, deleted: 0 }
    }

    pub fn begin(&mut self, edit: Edit, began: Tick) {
        self.history.push(Entry { edit, began, ended: Tick::MAX, succeeded: false });
    }

    pub fn end(&mut self, began: Tick, ended: Tick, succeeded: bool) {
        if let Some(entry) = self.history.iter_mut().rfind(|entry| entry.began == began) {
            (entry.ended, entry.succeeded) = (ended, succeeded);
        }
    }

    /// A call that was refused must have changed nothing.
    pub fn refuse(&mut self, began: Tick) {
        self.history.retain(|entry| entry.began != began);
    }

    pub fn delete(&mut self, began: Tick) {
        self.deleted = self.deleted.max(began);
    }

    /// `None` stands for the whole file.
    pub fn commit(&mut self, cells: Option<Range<usize>>, began: Tick) {
        if cells.is_none() {
            self.len_committed = self.len_committed.max(began);
        }
        let cells = cells.unwrap_or(0..usize::MAX);
        for tick in self.committed.iter_mut().take(cells.end).skip(cells.start) {
            *tick = began.max(*tick);
        }
    }

    fn allows<T: PartialEq>(
        &self,
        found: T,
        initial: T,
        effect: impl Fn(&Edit) -> Option<T>,
        is_settled: impl Fn(&Entry) -> bool,
    ) -> bool {
        let settles = |e: &&Entry| e.succeeded && is_settled(e) && effect(&e.edit).is_some();
        let floor = self.history.iter().rfind(settles).map(|entry| entry.began);
        let mut live = self.history.iter().rev().filter(|entry| Some(entry.ended) > floor);
        (floor.is_none() && found == initial)
            || live.any(|entry| effect(&entry.edit).as_ref() == Some(&found))
    }

    fn check_value(&self, cell: usize, found: u8, is_settled: impl Fn(&Entry) -> bool, by: &str) {
        let effect = |edit: &Edit| match edit {
            Edit::Discard(cells) => cells.contains(&cell).then_some(found),
            _ => edit.value(cell),
        };
        let allowed = self.allows(found, self.initial.get(cell), effect, is_settled);
        assert!(allowed, "{by} shows {found} in cell {cell}, after {:?}", self.history);
    }

    fn check_inside(
        &self,
        cell: usize,
        found: bool,
        is_settled: impl Fn(&Entry) -> bool,
        by: &str,
    ) {
        let initial = cell < self.initial.0.len();
        let allowed = self.allows(found, initial, |edit| edit.inside(cell), is_settled);
        assert!(allowed, "{by} shows a wrong length at cell {cell}, after {:?}", self.history);
    }

    fn check_end(&self, len: usize, is_settled: impl Fn(&Entry) -> bool, by: &str) {
        self.check_inside(len, false, &is_settled, by);
        if let Some(last) = len.checked_sub(1) {
            self.check_inside(last, true, &is_settled, by);
        }
    }

    pub fn check_len(&self, len: usize, began: Tick) {
        self.check_end(len, |entry| entry.ended < began, "a call");
    }

    pub fn check_read(&self, asked: Range<usize>, found: &[(usize, u8)], began: Tick) {
        let is_settled = |entry: &Entry| entry.ended < began;
        found.iter().for_each(|&(cell, value)| self.check_value(cell, value, is_settled, "a read"));
        if let Some(&(last, _)) = found.last() {
            self.check_inside(last, true, is_settled, "a read");
        }
        if found.len() < asked.len() {
            self.check_inside(asked.start + found.len(), false, is_settled, "a read");
        }
    }

    pub fn check_crash(&self, image: &Image) {
        let before = |tick| move |entry: &Entry| entry.ended < tick || entry.began == self.deleted;
        for (cell, &tick) in self.committed.iter().enumerate() {
            self.check_value(cell, image.get(cell), before(tick), "a crash");
        }
        self.check_end(image.0.len(), before(self.len_committed), "a crash");
    }

    /// Everything has been written out.
    pub fn check_drained(&self, image: &Image) {
        for cell in 0..self.committed.len() {
            self.check_value(cell, image.get(cell), |_| true, "the idle disk");
        }
        self.check_end(image.0.len(), |_| true, "the idle disk");
    }

    /// How far the log must be durable before these cells go out: as far as every write that shows
    /// in them, and every finished write to their blocks that no reshape can have dropped.
    pub fn lsn_needed(&self, found: &[(usize, u8)]) -> Lsn {
        let reshapes = self.history.iter().filter(|e| !matches!(e.edit, Edit::Write { .. }));
        let reshaped = reshapes.map(|entry| entry.ended).max().unwrap_or(0);
        let needs = |entry: &Entry| {
            let Edit::Write { cells, lsn, .. } = &entry.edit else { return None };
            let is_kept = entry.succeeded && entry.began > reshaped && !cells.is_empty();
            let blocks = cells.start / PER_BLOCK..cells.end.div_ceil(PER_BLOCK);
            let matters = |&(cell, value): &(usize, u8)| {
                entry.edit.value(cell) == Some(value)
                    || (is_kept && blocks.contains(&(cell / PER_BLOCK)))
            };
            (*lsn > Lsn(0) && found.iter().any(matters)).then_some(*lsn)
        };
        self.history.iter().filter_map(needs).max().unwrap_or_default()
    }
}
