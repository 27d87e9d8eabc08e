//! Chooses what to sync in the background, and takes in what each sync found.

use std::time::Duration;
use std::{io, mem};

use super::files::File;
use super::flow::LOW;
use super::queue::Class;
use super::slots::{SlotId, State};
use super::{Engine, Key, Seq};
use crate::backend::{FileId, Synced};
use crate::job::{Job, Scope, Work};

/// Older than any commit, so that all of them wait for data that is sent again.
const RESENT: Seq = Seq(0);

impl Engine {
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

    pub(super) fn may_sync(&self, file: &File) -> bool {
        !file.barred && file.syncs < if file.is_in_doubt { 1 } else { self.flow.overlap.allowed() }
    }

    /// The file to sync in the background, and when.
    pub(super) fn next_sync(&self) -> Option<(Duration, FileId)> {
        let is_crowded = self.sync_requests.len() > self.config.sync_requests_max / 2;
        if !is_crowded && !self.config.may_lose_writes {
            return None;
        }
        let census = self.slots.census();
        let step = self.flow.high_mark(census).scale(self.flow.overlap.step());
        let (since, id, file) = self.sync_requests.iter().find_map(|&(since, id)| {
            let file = self.files.get(id).filter(|file| self.may_sync(file))?;
            let new = self.config.block.scale(file.uncovered as f64);
            (file.syncs == 0 || new > step).then_some((since, id, file))
        })?;
        let held = self.config.block.scale(census.held as f64);
        let unsent = self.config.block.scale((census.backlog - census.held) as f64);
        let is_ripe = (held >= self.flow.high_mark(census).scale(LOW / 4.0) || self.level() > LOW)
            && !self.flow.is_worth_awaiting(unsent, held);
        let is_due =
            is_crowded || file.syncs > 0 || file.is_in_doubt || (census.held > 0 && is_ripe);
        Some((if is_due { Duration::ZERO } else { since.saturating_add(self.config.backlog) }, id))
    }

    pub(super) fn take_sync(&mut self, now: Duration) -> Option<Job> {
        let (_, file) = self.next_sync().filter(|(due, _)| *due <= now)?;
        self.stats.background_syncs += 1;
        Some(self.start_sync(file, now))
    }

    pub(super) fn start_sync(&mut self, id: FileId, now: Duration) -> Job {
        let whole = Key { file: id, block: 0 }..=Key { file: id, block: u64::MAX };
        let writing = self.queue.writing.range(whole).count();
        let file = self.files.entry(id);
        let taken_along = mem::replace(&mut file.writing_at_sync, writing);
        let mut scope = Scope {
            covers: file.changes,
            held: file.held.len(),
            work: [file.uncovered.saturating_sub(taken_along), file.held.len() + writing],
            overlaps: self.config.syncs_in_flight > 1 && !file.is_in_doubt,
            joined: file.syncs > 0,
        };
        (file.syncs, file.covered, file.uncovered) = (file.syncs + 1, file.changes, 0);
        if self.flow.overlap.pays() {
            let files = self.sync_requests.iter().filter_map(|(_, file)| self.files.get(*file));
            scope.held = files.map(|file| file.held.len() - file.uncovered).sum();
        }
        let work = Work::Sync { scope, found: Synced::Lost };
        self.flow.sync_started(now);
        self.job(id, work, now)
    }

    pub(super) fn finish_sync(
        &mut self,
        id: FileId,
        scope: Scope,
        found: Option<io::Result<Synced>>,
        took: Duration,
        now: Duration,
    ) {
        let Scope { covers, overlaps, .. } = scope;
        self.stats.syncs += u64::from(found.is_some());
        self.stats.sync_time += took;
        self.stats.sync_time_max = self.stats.sync_time_max.max(took);
        let file = self.files.entry(id);
        file.syncs -= 1;
        file.is_in_doubt &= overlaps || found.is_none();
        let mut released = Vec::new();
        match found {
            None => {}
            Some(Ok(Synced::Durable)) => {
                file.synced = file.synced.max(covers);
                let held = file.held.range(..=(covers, u64::MAX));
                released.extend(held.filter_map(|(_, block)| file.blocks.get(block).copied()));
            }
            Some(Ok(Synced::Lost)) if overlaps => file.is_in_doubt = true,
            Some(Ok(Synced::Lost)) if self.config.may_lose_writes => self.resend(id, now),
            Some(Ok(Synced::Lost)) => {
                _ = self.fail(id, io::Error::other("the backend lost writes"), now)
            }
            Some(Err(error)) => _ = self.fail(id, error, now),
        }
        self.flow.sync_ended(scope, released.len(), took, now);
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
