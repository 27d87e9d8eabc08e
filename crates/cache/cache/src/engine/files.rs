//! What is known of each file, and its failure.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::commit::tickets_of;
use super::slots::{SlotId, State};
use super::{Engine, Key, Step};
use crate::backend::FileId;
use crate::job::Work;

/// An error that is given to every later caller.
#[derive(Clone, Debug)]
pub struct Failure(Arc<io::Error>);

impl Failure {
    pub fn new(error: io::Error) -> Self {
        Self(Arc::new(error))
    }

    pub fn error(&self) -> io::Error {
        io::Error::new(self.0.kind(), Arc::clone(&self.0))
    }
}

#[derive(Default)]
pub struct File {
    /// Unknown until the backend has been asked.
    pub len: Option<u64>,
    pub blocks: BTreeMap<u64, SlotId>,
    /// Calls to the backend in progress.
    pub jobs: usize,
    /// A reshape has the file, or waits for its jobs to end. No others start.
    pub barred: bool,
    /// The syncs in progress, and how many changes the last to begin covers.
    pub syncs: usize,
    pub covered: u64,
    /// How many held blocks are later than that.
    pub uncovered: usize,
    /// How many blocks were in flight when it began.
    pub writing_at_sync: usize,
    /// An overlapping sync has found something amiss, so the next one runs alone to learn what.
    pub is_in_doubt: bool,
    /// How many changes the backend has taken, and how many of them are durable.
    pub changes: u64,
    pub synced: u64,
    pub unsynced_since: Option<Duration>,
    /// The change and the number of each held block.
    pub held: BTreeSet<(u64, u64)>,
    /// How many blocks are backlog, how many of those age, and since when some have.
    pub backlog: usize,
    pub aging: usize,
    pub aging_since: Duration,
    /// How many expiries in a row have left its rewritten blocks out.
    pub reprieves: u32,
    pub failure: Option<Failure>,
}

impl File {
    /// Whether a checkpoint has anything to do or to report here.
    pub fn is_pending(&self) -> bool {
        self.backlog > 0 || self.changes > self.synced || self.failure.is_some()
    }

    fn is_idle(&self) -> bool {
        !self.is_pending() && self.blocks.is_empty() && self.jobs == 0 && !self.barred
    }
}

#[derive(Default)]
pub struct Files {
    files: BTreeMap<FileId, File>,
    /// The count at which idle files are next forgotten.
    crowded: usize,
}

impl Files {
    pub fn get(&self, file: FileId) -> Option<&File> {
        self.files.get(&file)
    }

    pub fn entry(&mut self, file: FileId) -> &mut File {
        self.files.entry(file).or_default()
    }

    pub fn slot(&self, key: Key) -> Option<SlotId> {
        self.get(key.file)?.blocks.get(&key.block).copied()
    }

    pub fn is_barred(&self, file: FileId) -> bool {
        self.get(file).is_some_and(|file| file.barred)
    }

    #[cfg(test)]
    pub fn all(&self) -> &BTreeMap<FileId, File> {
        &self.files
    }

    pub fn pending(&self) -> Vec<FileId> {
        self.files.iter().filter(|(_, file)| file.is_pending()).map(|(id, _)| *id).collect()
    }
}

impl Engine {
    /// The length of a file that is ready for use, or else the step towards that.
    pub(super) fn enter<T>(
        &mut self,
        id: FileId,
        now: Duration,
    ) -> io::Result<Result<u64, Step<T>>> {
        self.check_shortage(id)?;
        // A file that the caller has just found ready must stay so.
        if self.files.get(id).is_none() {
            self.forget_idle_files();
        }
        let file = self.files.entry(id);
        if let Some(failure) = &file.failure {
            return Err(failure.error());
        }
        Ok(match file.len {
            _ if file.barred => Err(Step::WAIT),
            Some(len) => Ok(len),
            None if file.jobs > 0 => Err(Step::WAIT),
            None => Err(Step::Run(self.job(id, Work::Open { len: 0 }, now))),
        })
    }

    /// Keeps the table within twice the files in use, at a constant cost for each file added.
    pub(super) fn forget_idle_files(&mut self) {
        let Self { files: Files { files, crowded }, tickets, .. } = self;
        if files.len() > *crowded {
            let committing: BTreeSet<FileId> = tickets.keys().map(|(file, _)| *file).collect();
            files.retain(|id, file| !file.is_idle() || committing.contains(id));
            *crowded = 2 * files.len() + 2;
        }
    }

    pub(super) fn finish_open(&mut self, file: FileId, len: io::Result<u64>) -> io::Result<()> {
        self.files.entry(file).len = Some(len?);
        Ok(())
    }

    /// Refuses a file that would end past the backend's limit.
    pub(super) fn check_end(&self, offset: u64, len: u64) -> io::Result<()> {
        let most = self.config.len_max;
        if offset.checked_add(len).is_some_and(|end| end <= most) {
            return Ok(());
        }
        let message = format!("{len} bytes at {offset} would end past the limit of {most}");
        Err(io::Error::new(io::ErrorKind::StorageFull, message))
    }

    /// Fails a file for good, and frees its memory for the others.
    pub(super) fn fail(&mut self, id: FileId, error: io::Error, now: Duration) -> Failure {
        let file = self.files.entry(id);
        if let Some(first) = &file.failure {
            return first.clone();
        }
        let failure = file.failure.insert(Failure::new(error)).clone();
        file.synced = file.changes;
        let slots: Vec<SlotId> = file.blocks.values().copied().collect();
        self.stats.failures += 1;
        self.fail_tickets(tickets_of(id), &failure);
        self.renew_sync_request(id, now);
        for slot in slots {
            // The others are freed when their jobs end.
            if !matches!(self.slots[slot].state, State::Loading | State::Writing { .. }) {
                self.free(slot);
            }
        }
        failure
    }
}
