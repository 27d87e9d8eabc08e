//! Chooses what to write next.
//!
//! In order: the rest of an erase block that was begun, what a commit waits for, what has expired,
//! what a checkpoint is late with, and whatever keeps the backlog over the low mark. Within each,
//! it sweeps upwards from where the last write ended.

use std::io;
use std::time::Duration;

use unstall_core::Bytes;

use super::flow::LOW;
use super::queue::Class;
use super::slots::State;
use super::{Engine, Key};
use crate::backend::{FileId, Lsn};
use crate::buffer::Buffer;
use crate::config::Mechanism;
use crate::job::{Cause, Job, Work};

#[derive(Default)]
pub struct Flusher {
    /// Where the last write ended.
    cursor: Key,
    /// Why the erase block at the cursor was begun, while it is unfinished.
    erasing: Option<Cause>,
    spare: Vec<Buffer>,
}

impl Engine {
    pub(super) fn write_due(&self) -> Option<Duration> {
        if self.urgent().or_else(|| self.relief()).is_some() {
            return Some(Duration::ZERO);
        }
        let expiry = self.next_expiry().map(|(due, _)| due);
        expiry.into_iter().chain(self.paced().map(|(due, _)| due)).min()
    }

    pub(super) fn take_write(&mut self, now: Duration) -> Option<Job> {
        if let Some((_, file)) = self.next_expiry().filter(|(due, _)| *due <= now) {
            self.expire(file, now);
        }
        let paced = || self.paced().filter(|(due, _)| *due <= now);
        let (first, cause) = self
            .urgent()
            .or_else(|| paced().map(|(_, key)| (key, Cause::Checkpoint)))
            .or_else(|| self.relief())?;
        Some(self.gather(self.rewind(first), cause, now))
    }

    fn sweep(&self, class: Class) -> Option<Key> {
        if self.queue.len(class) == 0 {
            return None;
        }
        let mut from = self.flusher.cursor;
        if !self.config.has(Mechanism::SortedWrites) {
            from = self.slots.any_key(self.stats.write_requests);
        }
        self.queue.next(class, from, |file| self.files.is_barred(file))
    }

    fn urgent(&self) -> Option<(Key, Cause)> {
        // Every other write may serve a small commit out of turn, so that it passes a large one.
        let small = || self.stats.write_requests.is_multiple_of(2).then(|| self.small_commit())?;
        self.rest_of_erase_block()
            .or_else(|| Some((small().or_else(|| self.sweep(Class::Due))?, Cause::Commit)))
            .or_else(|| Some((self.sweep(Class::Old)?, Cause::Age)))
    }

    fn paced(&self) -> Option<(Duration, Key)> {
        let census = self.slots.census();
        let is_reading = census.free + census.clean + census.backlog < self.config.blocks();
        let left = self.queue.len(Class::Checkpoint);
        let due = self.checkpoint.as_ref()?.write_due(left, is_reading);
        Some((due, self.sweep(Class::Checkpoint)?))
    }

    /// What to write for the backlog's sake: hot blocks only if they are the greater burden.
    fn relief(&self) -> Option<(Key, Cause)> {
        let cold = self.queue.len(Class::Cold);
        // Where only a sync retires data, a full cluster gains nothing by waiting.
        let is_eager =
            self.config.may_lose_writes && cold as u64 >= self.flow.cluster(self.slots.census());
        let order: &[Class] = if self.level() <= LOW {
            if is_eager { &[Class::Cold] } else { &[] }
        } else if self.queue.len(Class::Hot) as f64 * self.config.hot_weight() > cold as f64 {
            &[Class::Checkpoint, Class::Hot, Class::Cold]
        } else {
            &[Class::Checkpoint, Class::Cold, Class::Hot]
        };
        Some((order.iter().find_map(|&class| self.sweep(class))?, Cause::Backlog))
    }

    fn next_expiry(&self) -> Option<(Duration, FileId)> {
        let &(since, file) =
            self.queue.aging.iter().find(|(_, file)| !self.files.is_barred(*file))?;
        Some((since.saturating_add(self.config.expiry()), file))
    }

    /// A whole file expires at once, so that its blocks still go out in order. On flash, those that
    /// were rewritten since the last expiry may stay, as long as there is other data to write.
    fn expire(&mut self, file: FileId, now: Duration) {
        let whole = Key { file, block: 0 }..=Key { file, block: u64::MAX };
        let (since, reprieves) = {
            let file = self.files.entry(file);
            (file.aging_since, file.reprieves)
        };
        let may_reprieve = reprieves < self.config.reprieves()
            && self.queue.range(Class::Cold, whole.clone()).next().is_some();
        for class in Class::ALL.into_iter().filter(|class| class.ages()) {
            for key in self.queue.range(class, whole.clone()).collect::<Vec<_>>() {
                let is_fresh = |id| self.slots[id].written_at >= since;
                if !(may_reprieve
                    && class == Class::Hot
                    && self.files.slot(key).is_some_and(is_fresh))
                {
                    self.reclass(key, Class::Old, now);
                }
            }
        }
        if self.queue.aging.remove(&(since, file)) {
            // Counted from when it was due, so that delays do not add up.
            let renewed = since.saturating_add(self.config.expiry());
            self.queue.aging.insert((renewed, file));
            let file = self.files.entry(file);
            (file.aging_since, file.reprieves) = (renewed, reprieves + 1);
        }
        self.news = true;
    }

    /// The first and the last block of the erase block that holds `key`.
    fn erase_block_of(&self, key: Key) -> Option<(Key, Key)> {
        let blocks = self.config.erase_block?.0 / self.config.block.0;
        let first = key.block - key.block % blocks;
        Some((Key { block: first, ..key }, Key { block: first + blocks - 1, ..key }))
    }

    fn rest_of_erase_block(&self) -> Option<(Key, Cause)> {
        let Flusher { cursor, erasing, .. } = self.flusher;
        let cause = erasing.filter(|_| !self.files.is_barred(cursor.file))?;
        Some((self.queue.first(cursor, self.erase_block_of(cursor)?.1)?, cause))
    }

    /// A new erase block is begun at its start, since writing any of it costs the whole erase.
    fn rewind(&self, key: Key) -> Key {
        let Some((first, _)) = self.erase_block_of(key) else { return key };
        let cursor = self.flusher.cursor;
        let from = if (first..=key).contains(&cursor) { cursor } else { first };
        self.queue.first(from, key).unwrap_or(key)
    }

    /// Copies out the dirty blocks that follow each other from `first` on.
    fn gather(&mut self, first: Key, cause: Cause, now: Duration) -> Job {
        let (size, file) = (self.config.block.0, first.file);
        let boundary = self.erase_block_of(first).map_or(u64::MAX, |(_, last)| last.block + 1);
        let limit = boundary.min(first.block + self.flow.cluster(self.slots.census()));
        let mut run = Vec::new();
        for (&block, &id) in self.files.entry(file).blocks.range(first.block..limit) {
            match self.slots[id].state {
                State::Dirty { since, .. } if block == first.block + run.len() as u64 => {
                    run.push((id, since));
                }
                _ => break,
            }
        }
        let (offset, end) = (first.block * size, first.block + run.len() as u64);
        let len = (end * size).min(self.files.entry(file).len.unwrap_or(0)) - offset;
        let mut buffer = self.flusher.spare.pop().unwrap_or_default();
        buffer.reset(len as usize);
        let mut lsn = Lsn(0);
        for ((id, since), part) in run.into_iter().zip(buffer.chunks_mut(size as usize)) {
            part.copy_from_slice(&self.slots.data(id)[..part.len()]);
            lsn = lsn.max(self.slots[id].lsn);
            self.set_state(id, State::Writing { since, again: None }, now);
        }

        self.flusher.cursor = Key { file, block: end };
        self.flusher.erasing = self.config.erase_block.filter(|_| end < boundary).map(|_| cause);
        self.flow.write_started(now);
        self.stats.write_requests += 1;
        self.job(file, Work::Write { offset, buffer, lsn, cause }, now)
    }

    pub(super) fn count_write(&mut self, cause: Cause, len: usize) {
        *match cause {
            Cause::Commit => &mut self.stats.written_by_commit,
            Cause::Age => &mut self.stats.written_by_age,
            Cause::Checkpoint => &mut self.stats.written_by_checkpoint,
            Cause::Backlog => &mut self.stats.written_by_backlog,
        } += Bytes(len as u64);
    }

    /// A write with no result was put off, and its blocks wait again.
    pub(super) fn finish_write(
        &mut self,
        file: FileId,
        offset: u64,
        buffer: Buffer,
        result: Option<io::Result<()>>,
        took: Duration,
        now: Duration,
    ) {
        let len = buffer.len() as u64;
        self.flusher.spare.push(buffer);
        let is_put_off = result.is_none();
        if is_put_off {
            self.flow.write_left(now);
        } else {
            if len < self.flow.cluster(self.slots.census()) * self.config.block.0 {
                self.flow.scatter.record(took / self.config.flushers() as u32);
            }
            self.flow.write_ended(Bytes(len), took, now);
        }
        self.stats.write_time += took;
        if let Some(Err(error)) = result {
            self.fail(file, error, now);
        }
        let has_failed = self.files.entry(file).failure.is_some();
        let change = if has_failed || is_put_off { 0 } else { self.note_change(file, now) };
        for block in self.blocks_of(offset..offset + len) {
            let Some(id) = self.files.slot(Key { file, block }) else { continue };
            match self.slots[id].state {
                _ if has_failed => self.free(id),
                state if is_put_off => {
                    let since = state.owed_since().unwrap_or_default();
                    self.set_state(id, State::Dirty { since, class: Class::Old }, now);
                }
                State::Writing { again: Some(since), .. } => {
                    self.set_state(id, self.waiting(id, since), now);
                }
                _ if self.config.may_lose_writes => self.set_state(id, State::Held { change }, now),
                _ => self.set_state(id, State::Clean, now),
            }
        }
        if self.rest_of_erase_block().is_none() {
            self.flusher.erasing = None;
        }
    }
}
