//! Lets the simulation look inside, and recounts everything that the engine keeps count of.

use std::collections::BTreeSet;
use std::ops::Range;

use super::queue::Class;
use super::slots::{Slot, State};
use super::{Engine, Key};
use crate::backend::FileId;

/// Counts of files.
pub struct Table {
    pub files: usize,
    pub in_use: usize,
    pub pending: usize,
    pub sync_requests: usize,
}

impl Engine {
    pub fn len_of(&self, file: FileId) -> Option<u64> {
        self.files.get(file)?.len
    }

    pub fn is_barred(&self, file: FileId) -> bool {
        self.files.is_barred(file)
    }

    pub fn dirty_blocks(&self, file: FileId, blocks: Range<u64>) -> Vec<u64> {
        let slots = self.files.get(file).into_iter().flat_map(|f| f.blocks.range(blocks.clone()));
        let dirty = slots.filter(|(_, id)| matches!(self.slots[**id].state, State::Dirty { .. }));
        dirty.map(|(block, _)| *block).collect()
    }

    pub fn table(&self) -> Table {
        let sync_requests = self.sync_requests.len();
        let mut table = Table { files: 0, in_use: 0, pending: 0, sync_requests };
        for (id, file) in self.files.all() {
            let is_used = file.is_pending() || !file.blocks.is_empty() || file.jobs > 0;
            let is_committing = || self.tickets.keys().any(|(file, _)| file == id);
            table.files += 1;
            table.in_use += usize::from(is_used || file.barred || is_committing());
            table.pending += usize::from(file.is_pending());
        }
        table
    }

    pub fn audit(&self) {
        let mut all: Vec<Slot> = Vec::new();
        let (mut aging, mut requests) = (BTreeSet::new(), BTreeSet::new());
        for (&id, file) in self.files.all() {
            let (mut backlog, mut ages, mut held) = (0, 0, BTreeSet::new());
            for (&block, &slot) in &file.blocks {
                let slot = self.slots[slot];
                assert_eq!(slot.key, Key { file: id, block });
                backlog += usize::from(slot.state.is_backlog());
                match slot.state {
                    State::Free => panic!("a file has a free slot"),
                    State::Loading | State::Writing { .. } => assert!(file.jobs > 0, "no job"),
                    _ if file.failure.is_some() => panic!("a failed file keeps memory"),
                    State::Dirty { class, .. } => ages += usize::from(class.ages()),
                    State::Held { change } => _ = held.insert((change, block)),
                    State::Clean => {}
                }
                all.push(slot);
            }
            assert_eq!((file.backlog, file.aging, &file.held), (backlog, ages, &held));
            assert_eq!(file.uncovered, held.range((file.covered + 1, 0)..).count());
            aging.extend((ages > 0).then_some((file.aging_since, id)));
            assert_eq!(file.unsynced_since.is_some(), file.changes > file.synced);
            requests.extend(file.unsynced_since.map(|since| (since, id)));
        }
        assert_eq!((&self.queue.aging, &self.sync_requests), (&aging, &requests));
        self.audit_indexes(&all);
        self.tickets.iter().for_each(|((file, _), ticket)| ticket.audit(*file, &all));
    }

    fn audit_indexes(&self, all: &[Slot]) {
        let keys = |wanted: &dyn Fn(&Slot) -> bool| -> Vec<Key> {
            all.iter().filter(|slot| wanted(slot)).map(|slot| slot.key).collect()
        };
        for wanted in Class::ALL {
            let dirty = keys(&|s| matches!(s.state, State::Dirty { class, .. } if class == wanted));
            assert_eq!(self.queue.range(wanted, ..).collect::<Vec<_>>(), dirty);
        }
        let dirty = keys(&|slot| self.config.bounds_commit_time && slot.state.is_dirty());
        let runs = dirty.chunk_by(|one, next| *next == Key { block: one.block + 1, ..*one });
        assert_eq!(self.queue.runs, runs.count());
        let writing = keys(&|slot| matches!(slot.state, State::Writing { .. }));
        assert!(self.queue.writing.iter().eq(&writing));

        let census = self.slots.census();
        assert_eq!(census.free, self.config.blocks() - all.len());
        assert_eq!(census.clean, keys(&|slot| slot.state == State::Clean).len());
        assert_eq!(census.warm, keys(&|slot| slot.warm).len());
        assert_eq!(census.backlog, keys(&|slot| slot.state.is_backlog()).len());
        assert_eq!(census.backlog_hot, keys(&|slot| slot.state.is_backlog() && slot.hot).len());
        assert_eq!(census.backlog_bulk, keys(&|slot| slot.state.is_backlog() && !slot.warm).len());
        assert_eq!(census.held, keys(&|slot| matches!(slot.state, State::Held { .. })).len());
        assert_eq!(self.slots.victim().is_some(), census.free + census.clean > 0);
    }
}
