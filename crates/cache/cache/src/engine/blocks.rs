//! Moves a block from state to state. Every index and count follows from that, here alone.

use std::time::Duration;

use super::queue::Class;
use super::slots::{Slot, SlotId, State};
use super::{Engine, Key, Seq};

impl Engine {
    /// Takes a slot for a block that is absent. Its contents are arbitrary.
    pub(super) fn claim(&mut self, key: Key) -> Option<SlotId> {
        let id = self.slots.victim()?;
        if self.slots[id].state != State::Free {
            self.stats.blocks_evicted += 1;
            self.free(id);
        }
        self.slots
            .update(id, |slot| *slot = Slot { key, state: State::Loading, ..Slot::default() });
        self.files.entry(key.file).blocks.insert(key.block, id);
        Some(id)
    }

    pub(super) fn free(&mut self, id: SlotId) {
        let key = self.slots[id].key;
        self.set_state(id, State::Free, Duration::ZERO);
        self.files.entry(key.file).blocks.remove(&key.block);
        self.slots.update(id, |slot| *slot = Slot::default());
    }

    /// The state of a block that has waited since `since`, and has no reason yet to go out.
    pub(super) fn waiting(&self, id: SlotId, since: Seq) -> State {
        State::Dirty { since, class: if self.slots[id].hot { Class::Hot } else { Class::Cold } }
    }

    /// Gives a dirty block another reason to go out.
    pub(super) fn reclass(&mut self, key: Key, class: Class, now: Duration) {
        if let Some(id) = self.files.slot(key)
            && let State::Dirty { since, .. } = self.slots[id].state
        {
            self.set_state(id, State::Dirty { since, class }, now);
        }
    }

    /// A block that turns dirty begins a run, extends one or joins two. Its end undoes that.
    fn recount_runs(&mut self, key: Key, is_dirty: bool) {
        let neighbours = [key.block.checked_sub(1), key.block.checked_add(1)].into_iter().flatten();
        let slots = neighbours.filter_map(|block| self.files.slot(Key { block, ..key }));
        let more = 1 - slots.filter(|&id| self.slots[id].state.is_dirty()).count() as isize;
        self.queue.runs = self.queue.runs.wrapping_add_signed(if is_dirty { more } else { -more });
    }

    pub(super) fn set_state(&mut self, id: SlotId, mut new: State, now: Duration) {
        let Slot { key, state: old, .. } = self.slots[id];
        if self.recount_tickets(key, old, new)
            && let State::Dirty { class, .. } = &mut new
        {
            *class = Class::Due;
        }
        if new == old {
            return;
        }
        self.slots.update(id, |slot| slot.state = new);
        if self.config.bounds_commit_time && old.is_dirty() != new.is_dirty() {
            self.recount_runs(key, new.is_dirty());
        }

        let file = self.files.entry(key.file);
        let was_aging = file.aging > 0;
        file.backlog = file.backlog + usize::from(new.is_backlog()) - usize::from(old.is_backlog());
        match old {
            State::Dirty { class, .. } => {
                self.queue.remove(class, key);
                file.aging -= usize::from(class.ages());
            }
            State::Writing { .. } => _ = self.queue.writing.remove(&key),
            State::Held { change } => {
                file.held.remove(&(change, key.block));
                file.uncovered -= usize::from(change > file.covered);
            }
            _ => {}
        }
        match new {
            State::Dirty { class, .. } => {
                self.queue.insert(class, key);
                file.aging += usize::from(class.ages());
            }
            State::Writing { .. } => _ = self.queue.writing.insert(key),
            State::Held { change } => {
                file.held.insert((change, key.block));
                file.uncovered += usize::from(change > file.covered);
            }
            _ => {}
        }
        if was_aging && file.aging == 0 {
            self.queue.aging.remove(&(file.aging_since, key.file));
        } else if !was_aging && file.aging > 0 {
            (file.aging_since, file.reprieves) = (now, 0);
            self.queue.aging.insert((now, key.file));
        }
    }
}
