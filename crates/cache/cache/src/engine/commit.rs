//! Commits and syncs.
//!
//! A commit holds a ticket, which counts the blocks that still owe the backend a change from before
//! it. At zero it needs one sync that began after the last of them was written. Its caller runs that
//! sync, unless somebody else's will do.

use std::io;
use std::ops::{Range, RangeBounds, RangeInclusive};
use std::time::Duration;

use super::files::Failure;
use super::flow::LOW;
use super::queue::Class;
use super::slots::{SlotId, State};
use super::{Engine, Key, Op, Seq, Step};
use crate::backend::{FileId, Synced};
use crate::config::Mechanism;
use crate::job::{Job, Work};

/// Older than any commit, so that all of them wait for data that is sent again.
const RESENT: Seq = Seq(0);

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
        let file = engine.files.entry(self.file);
        if let Some(Ticket { failure: None, owing, needs, .. }) = engine.tickets.get(&id) {
            if *owing > 0 || (file.synced < *needs && (file.syncing || file.barred)) {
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

    /// Notes that the backend took a change, and returns its number.
    pub(super) fn note_change(&mut self, id: FileId, now: Duration) -> u64 {
        let file = self.files.entry(id);
        file.changes += 1;
        self.sync_requests.insert((*file.unsynced_since.get_or_insert(now), id));
        file.changes
    }

    /// Drops a file's request, and files a new one if some of its changes are still not durable.
    pub(super) fn renew_sync_request(&mut self, id: FileId, now: Duration) {
        let file = self.files.entry(id);
        if let Some(since) = file.unsynced_since.take() {
            self.sync_requests.remove(&(since, id));
        }
        if file.changes > file.synced {
            self.sync_requests.insert((*file.unsynced_since.insert(now), id));
        }
    }

    /// Whether a change to this file has to wait until the syncer has made room for its request.
    pub(super) fn lacks_sync_room(&self, file: FileId) -> bool {
        self.sync_requests.len() >= self.config.sync_requests_max
            && !self.files.get(file).is_some_and(|file| file.is_pending())
    }

    /// The file to sync in the background, and when.
    pub(super) fn next_sync(&self) -> Option<(Duration, FileId)> {
        let is_crowded = self.sync_requests.len() > self.config.sync_requests_max / 2;
        if !is_crowded && !self.config.may_lose_writes {
            return None;
        }
        let is_free = |file| self.files.get(file).is_some_and(|file| !file.syncing && !file.barred);
        let &(since, file) = self.sync_requests.iter().find(|(_, file)| is_free(*file))?;
        let census = self.slots.census();
        let held = self.config.block.scale(census.held as f64);
        let is_ripe = if self.config.has(Mechanism::BackgroundCommit) {
            held >= self.flow.high_mark(census).scale(LOW / 4.0) || self.level() > LOW
        } else {
            self.level() > LOW && census.held == census.backlog
        };
        let is_due = is_crowded || (census.held > 0 && is_ripe);
        Some((
            if is_due { Duration::ZERO } else { since.saturating_add(self.config.backlog) },
            file,
        ))
    }

    pub(super) fn take_sync(&mut self, now: Duration) -> Option<Job> {
        let (_, file) = self.next_sync().filter(|(due, _)| *due <= now)?;
        self.stats.background_syncs += 1;
        Some(self.start_sync(file, now))
    }

    fn start_sync(&mut self, id: FileId, now: Duration) -> Job {
        let file = self.files.entry(id);
        file.syncing = true;
        let work = Work::Sync { covers: file.changes, found: Synced::Lost };
        self.flow.sync_started(now);
        self.job(id, work, now)
    }

    pub(super) fn finish_sync(
        &mut self,
        id: FileId,
        covers: u64,
        found: Option<io::Result<Synced>>,
        took: Duration,
        now: Duration,
    ) {
        self.stats.syncs += u64::from(found.is_some());
        self.stats.sync_time += took;
        self.stats.sync_time_max = self.stats.sync_time_max.max(took);
        let file = self.files.entry(id);
        file.syncing = false;
        let mut released = Vec::new();
        match found {
            None => {}
            Some(Ok(Synced::Durable)) => {
                file.synced = file.synced.max(covers);
                let held = file.held.range(..=(covers, u64::MAX));
                released.extend(held.filter_map(|(_, block)| file.blocks.get(block).copied()));
            }
            Some(Ok(Synced::Lost)) if self.config.may_lose_writes => self.resend(id, now),
            Some(Ok(Synced::Lost)) => {
                _ = self.fail(id, io::Error::other("the backend lost writes"), now)
            }
            Some(Err(error)) => _ = self.fail(id, error, now),
        }
        self.flow.sync_ended(self.config.block.scale(released.len() as f64), took, now);
        released.into_iter().for_each(|slot| self.set_state(slot, State::Clean, now));
        self.renew_sync_request(id, now);
    }

    /// Any write that no sync covered may be gone: one in flight too, or an older version of a
    /// block that is dirty again.
    fn resend(&mut self, file: FileId, now: Duration) {
        self.stats.losses += 1;
        for id in self.files.entry(file).blocks.values().copied().collect::<Vec<SlotId>>() {
            let state = match self.slots[id].state {
                State::Held { .. } => State::Dirty { since: RESENT, class: Class::Old },
                State::Dirty { class, .. } => State::Dirty { since: RESENT, class },
                State::Writing { since, .. } => State::Writing { since, again: Some(RESENT) },
                State::Free | State::Loading | State::Clean => continue,
            };
            self.set_state(id, state, now);
        }
    }
}
