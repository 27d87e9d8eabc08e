//! Commits.
//!
//! A commit holds a ticket, which counts the blocks that still owe the backend a change from before
//! it. At zero it needs one sync that began after the last of them was written. Its caller runs that
//! sync, unless somebody else's will do.

use std::io;
use std::ops::{Range, RangeBounds, RangeInclusive};
use std::time::Duration;

use super::files::Failure;
use super::queue::Class;
use super::slots::State;
use super::{Engine, Key, Op, Seq, Step};
use crate::backend::FileId;

pub struct Ticket {
    blocks: Range<u64>,
    covers: Seq,
    owing: usize,
    /// How many of the file's changes must be durable.
    needs: u64,
    failure: Option<Failure>,
}

impl Ticket {
    #[cfg(test)]
    pub fn audit(&self, file: FileId, slots: &[super::slots::Slot]) {
        let own = slots.iter().filter(|slot| slot.key.file == file);
        assert_eq!(self.owing, own.filter(|s| self.waits_for(s.key.block, s.state)).count());
    }

    fn waits_for(&self, block: u64, state: State) -> bool {
        self.blocks.contains(&block) && state.owed_since().is_some_and(|since| since <= self.covers)
    }
}

pub(super) fn tickets_of(file: FileId) -> RangeInclusive<(FileId, Seq)> {
    (file, Seq(0))..=(file, Seq(u64::MAX))
}

pub struct Commit {
    file: FileId,
    bytes: Range<u64>,
    covers: Option<Seq>,
    ticket: Option<Seq>,
}

impl Commit {
    pub fn new(file: FileId, bytes: Range<u64>) -> Self {
        Self { file, bytes, covers: None, ticket: None }
    }

    /// Leaves out what was written after `covers`.
    pub(super) fn up_to(file: FileId, covers: Seq) -> Self {
        Self { covers: Some(covers), ..Self::new(file, 0..u64::MAX) }
    }
}

impl Op for Commit {
    type Output = ();

    fn step(&mut self, engine: &mut Engine, now: Duration) -> io::Result<Step<()>> {
        let issue = || engine.issue_ticket(self.file, self.bytes.clone(), self.covers, now);
        let id = (self.file, *self.ticket.get_or_insert_with(issue));
        let may_sync = engine.files.get(self.file).is_some_and(|file| engine.may_sync(file));
        let file = engine.files.entry(self.file);
        if let Some(Ticket { failure: None, owing, needs, .. }) = engine.tickets.get(&id) {
            let is_under_way = file.syncs > 0 && file.covered >= *needs;
            if *owing > 0 || (file.synced < *needs && (is_under_way || !may_sync)) {
                return Ok(Step::WAIT);
            } else if file.synced < *needs && now < engine.retry.resumes {
                return Ok(Step::Wait(engine.retry.resumes));
            } else if file.synced < *needs {
                return Ok(Step::Run(engine.start_sync(self.file, now)));
            }
        }
        let failure = engine.tickets.remove(&id).and_then(|ticket| ticket.failure);
        failure.map_or(Ok(Step::Done(())), |failure| Err(failure.error()))
    }
}

impl Engine {
    fn issue_ticket(
        &mut self,
        file: FileId,
        bytes: Range<u64>,
        covers: Option<Seq>,
        now: Duration,
    ) -> Seq {
        self.forget_idle_files();
        let (seq, blocks) = (self.next_seq(), self.blocks_of(bytes));
        let keys = Key { file, block: blocks.start }..Key { file, block: blocks.end };
        let entry = self.files.entry(file);
        let (needs, failure) = (entry.changes, entry.failure.clone());
        let mut ticket = Ticket { blocks, covers: covers.unwrap_or(seq), owing: 0, needs, failure };

        let dirty = Class::ALL.into_iter().flat_map(|class| self.queue.range(class, keys.clone()));
        let owing: Vec<Key> = dirty
            .chain(self.queue.writing.range(keys.clone()).copied())
            .filter(|&key| {
                self.files
                    .slot(key)
                    .is_some_and(|id| ticket.waits_for(key.block, self.slots[id].state))
            })
            .collect();
        ticket.owing = owing.len();
        self.tickets.insert((file, seq), ticket);
        owing.into_iter().for_each(|key| self.reclass(key, Class::Due, now));
        // A checkpoint may have been waiting for these blocks to leave its class.
        self.news = true;
        seq
    }

    /// Follows a block's change of state, and says whether any commit now waits for it.
    pub(super) fn recount_tickets(&mut self, key: Key, old: State, new: State) -> bool {
        let mut is_due = false;
        for (_, ticket) in self.tickets.range_mut(tickets_of(key.file)) {
            let (before, after) =
                (ticket.waits_for(key.block, old), ticket.waits_for(key.block, new));
            ticket.owing = ticket.owing + usize::from(after) - usize::from(before);
            if before && !after {
                ticket.needs = self.files.entry(key.file).changes;
            }
            is_due |= after;
        }
        is_due
    }

    pub(super) fn fail_tickets(
        &mut self,
        which: impl RangeBounds<(FileId, Seq)>,
        failure: &Failure,
    ) {
        for (_, ticket) in self.tickets.range_mut(which) {
            ticket.failure.get_or_insert_with(|| failure.clone());
        }
    }

    /// A block of the oldest commit that has no more than one cluster left.
    pub(super) fn small_commit(&self) -> Option<Key> {
        let is_small =
            |ticket: &Ticket| ticket.owing as u64 <= self.flow.cluster(self.slots.census());
        let tickets = self.tickets.iter();
        let blocks =
            tickets.filter(|((file, _), ticket)| is_small(ticket) && !self.files.is_barred(*file));
        let firsts = blocks.filter_map(|(&(file, seq), Ticket { blocks, .. })| {
            let keys = Key { file, block: blocks.start }..Key { file, block: blocks.end };
            Some((seq, self.queue.range(Class::Due, keys).next()?))
        });
        firsts.min().map(|(_, key)| key)
    }
}
