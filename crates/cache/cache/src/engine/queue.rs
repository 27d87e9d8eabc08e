//! The dirty blocks, sorted by place within each reason to write them.
//!
//! The flusher looks up the next block of one class, and so never walks past any that it leaves.

use std::collections::BTreeSet;
use std::ops::RangeBounds;
use std::time::Duration;

use super::Key;
use crate::backend::FileId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A commit waits for it.
    Due,
    /// It has expired.
    Old,
    /// The running checkpoint covers it.
    Checkpoint,
    Cold,
    /// It was rewritten, and is likely to be again.
    Hot,
}

impl Class {
    pub const ALL: [Self; 5] = [Self::Due, Self::Old, Self::Checkpoint, Self::Cold, Self::Hot];

    /// Whether it may wait, and so can expire.
    pub fn ages(self) -> bool {
        !matches!(self, Self::Due | Self::Old)
    }
}

#[derive(Default)]
pub struct Queue {
    classes: [BTreeSet<Key>; 5],
    /// How many stretches of adjacent dirty blocks there are, if a commit's time is bounded.
    pub runs: usize,
    /// The blocks that are with the backend.
    pub writing: BTreeSet<Key>,
    /// Each file with blocks that age, by the time since which it has had some.
    pub aging: BTreeSet<(Duration, FileId)>,
}

impl Queue {
    pub fn insert(&mut self, class: Class, key: Key) {
        self.classes[class as usize].insert(key);
    }

    pub fn remove(&mut self, class: Class, key: Key) {
        self.classes[class as usize].remove(&key);
    }

    pub fn len(&self, class: Class) -> usize {
        self.classes[class as usize].len()
    }

    pub fn range(&self, class: Class, keys: impl RangeBounds<Key>) -> impl Iterator<Item = Key> {
        self.classes[class as usize].range(keys).copied()
    }

    /// The first block of any class in `from..=to`.
    pub fn first(&self, from: Key, to: Key) -> Option<Key> {
        Class::ALL.into_iter().filter_map(|class| self.range(class, from..=to).next()).min()
    }

    /// The next block from `cursor` on, going round, in a file that is not `barred`.
    pub fn next(&self, class: Class, cursor: Key, barred: impl Fn(FileId) -> bool) -> Option<Key> {
        [cursor, Key::default()].into_iter().find_map(|mut from| {
            loop {
                let key = self.range(class, from..).next()?;
                if !barred(key.file) {
                    return Some(key);
                }
                from = Key { file: FileId(key.file.0.checked_add(1)?), block: 0 };
            }
        })
    }
}
