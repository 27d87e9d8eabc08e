//! Reading and writing.

use std::io;
use std::ops::Range;
use std::time::Duration;

use super::flow::{CHUNK_MAX, LOW};
use super::queue::Class;
use super::slots::{SlotId, State};
use super::{Engine, Key, Op, Step};
use crate::backend::{FileId, Lsn};
use crate::buffer::Buffer;
use crate::config::Mechanism;
use crate::job::Work;

/// A shorter pause costs more than it is worth.
const PAUSE_MIN: Duration = Duration::from_micros(20);
/// A long pause is looked at again this often, as the backlog may have fallen.
const PAUSE_SLICE: Duration = Duration::from_millis(20);

pub struct Len(pub FileId);

impl Op for Len {
    type Output = u64;

    fn step(&mut self, engine: &mut Engine, now: Duration) -> io::Result<Step<u64>> {
        Ok(engine.enter(self.0, now)?.map_or_else(|step| step, Step::Done))
    }
}

pub struct Read<B> {
    file: FileId,
    offset: u64,
    pub buffer: B,
    done: usize,
}

impl<B> Read<B> {
    pub fn new(file: FileId, offset: u64, buffer: B) -> Self {
        Self { file, offset, buffer, done: 0 }
    }
}

impl<B: AsMut<[u8]>> Op for Read<B> {
    type Output = usize;

    fn step(&mut self, engine: &mut Engine, now: Duration) -> io::Result<Step<usize>> {
        let len = match engine.enter(self.file, now)? {
            Ok(len) => len,
            Err(step) => return Ok(step),
        };
        let buffer = self.buffer.as_mut();
        let end = self.offset.saturating_add(buffer.len() as u64).min(len);
        let rest_at = self.done + CHUNK_MAX.0 as usize;
        while self.offset + (self.done as u64) < end {
            if self.done >= rest_at {
                return Ok(Step::Sleep(now));
            }
            let (key, part) = engine.locate(self.file, self.offset + self.done as u64..end);
            let Some(id) = engine.files.slot(key) else { return Ok(engine.load(key, end, now)) };
            if engine.slots[id].state == State::Loading {
                return Ok(Step::WAIT);
            }
            buffer[self.done..][..part.len()].copy_from_slice(&engine.slots.data(id)[part.clone()]);
            engine.slots.touch(id, part.start, part.end);
            engine.stats.accesses += 1;
            self.done += part.len();
        }
        Ok(Step::Done(self.done))
    }
}

pub struct Write<B> {
    file: FileId,
    offset: u64,
    data: B,
    lsn: Lsn,
    done: usize,
    /// The blocks last added to the backlog, and when. They have yet to be paid for with a pause.
    debt: Option<(u64, Duration)>,
    walled: bool,
}

impl<B> Write<B> {
    pub fn new(file: FileId, offset: u64, data: B, lsn: Lsn) -> Self {
        Self { file, offset, data, lsn, done: 0, debt: None, walled: false }
    }

    fn pause<T>(&mut self, engine: &mut Engine, now: Duration) -> Option<Step<T>> {
        let (blocks, since) = self.debt?;
        let level = engine.level();
        if engine.config.has(Mechanism::SmoothPause) {
            let until = since.saturating_add(engine.flow.pause(blocks, level));
            if until > now + PAUSE_MIN {
                return Some(Step::Sleep(until.min(now + PAUSE_SLICE)));
            }
        } else if level >= 1.0 || (self.walled && level > LOW) {
            self.walled = true;
            return Some(Step::WAIT);
        }
        engine.stats.pause_time += now.saturating_sub(since);
        (self.debt, self.walled) = (None, false);
        None
    }
}

impl<B: AsRef<[u8]>> Op for Write<B> {
    type Output = ();

    fn step(&mut self, engine: &mut Engine, now: Duration) -> io::Result<Step<()>> {
        let size = self.data.as_ref().len();
        if let Some(step) = self.pause(engine, now) {
            return Ok(step);
        } else if self.done == size && size > 0 {
            return Ok(Step::Done(()));
        }
        engine.check_end(self.offset, size as u64)?;
        if let Err(step) = engine.enter(self.file, now)? {
            return Ok(step);
        } else if engine.lacks_sync_room(self.file) {
            return Ok(engine.wait_for_room());
        }
        let (mut added, mut blocked) = (0, None);
        for _ in 0..engine.flow.chunk(engine.slots.census()) {
            let data = &self.data.as_ref()[self.done..];
            if data.is_empty() {
                break;
            }
            match engine.put(self.file, self.offset + self.done as u64, data, self.lsn, now) {
                Ok((taken, is_new)) => {
                    self.done += taken;
                    added += u64::from(is_new);
                }
                Err(step) => {
                    blocked = Some(step);
                    break;
                }
            }
        }
        self.debt = (added > 0).then_some((added, now));
        let next = if self.done == size { Step::Done(()) } else { Step::Sleep(now) };
        Ok(blocked.or_else(|| self.pause(engine, now)).unwrap_or(next))
    }
}

impl Engine {
    pub fn try_read(
        &mut self,
        file: FileId,
        offset: u64,
        buffer: &mut [u8],
        now: Duration,
    ) -> Option<usize> {
        let mut states = self.states(file, offset, buffer.len())?;
        if !states.all(|state| !matches!(state, State::Free | State::Loading)) {
            return None;
        }
        drop(states);
        match Read::new(file, offset, buffer).step(self, now) {
            Ok(Step::Done(read)) => Some(read),
            _ => None,
        }
    }

    pub fn try_write(&mut self, file: FileId, offset: u64, data: &[u8], now: Duration) -> bool {
        let (block, len, census) = (self.config.block.0, data.len() as u64, self.slots.census());
        let is_free = len / block <= self.flow.chunk(census)
            && len / block <= (census.free + census.clean) as u64
            && self.level() <= LOW;
        let fits = (offset | len).is_multiple_of(block)
            && self.check_end(offset, len).is_ok()
            && !self.lacks_sync_room(file)
            && self.states(file, offset, data.len()).is_some_and(|mut states| {
                states.all(|state| match state {
                    State::Dirty { .. } => true,
                    State::Loading => false,
                    _ => is_free,
                })
            });
        // A whole block needs no load, so with a slot for each, none has to wait.
        fits && data
            .chunks(block as usize)
            .zip((offset..).step_by(block as usize))
            .all(|(data, offset)| self.put::<()>(file, offset, data, Lsn(0), now).is_ok())
    }

    /// The states of the blocks of a small range, if the file is ready. An absent one is `Free`.
    fn states(&self, file: FileId, offset: u64, len: usize) -> Option<impl Iterator<Item = State>> {
        let file = self.files.get(file)?;
        let ready = file.len.is_some() && !file.barred && file.failure.is_none();
        let blocks = self.blocks_of(offset..offset.checked_add(len as u64)?);
        (ready && len as u64 <= CHUNK_MAX.0).then(|| {
            blocks.map(|block| {
                file.blocks.get(&block).map_or(State::Free, |&id| self.slots[id].state)
            })
        })
    }

    /// The blocks that a range of bytes touches.
    pub(super) fn blocks_of(&self, bytes: Range<u64>) -> Range<u64> {
        let first = bytes.start / self.config.block.0;
        first..if bytes.is_empty() { first } else { bytes.end.div_ceil(self.config.block.0) }
    }

    /// The first block of a range of bytes, and the part of it that the range covers.
    fn locate(&self, file: FileId, bytes: Range<u64>) -> (Key, Range<usize>) {
        let block = self.config.block.0;
        let start = bytes.start % block;
        let end = (bytes.end - bytes.start).min(block - start) + start;
        (Key { file, block: bytes.start / block }, start as usize..end as usize)
    }

    /// Writes up to the end of one block. Says how much that was, and whether it added to the backlog.
    fn put<T>(
        &mut self,
        file: FileId,
        offset: u64,
        data: &[u8],
        lsn: Lsn,
        now: Duration,
    ) -> Result<(usize, bool), Step<T>> {
        let (key, part) = self.locate(file, offset..offset + data.len() as u64);
        let len = self.files.entry(file).len.unwrap_or(0);
        let is_whole = part.len() as u64 == self.config.block.0;
        let id = match self.files.slot(key) {
            Some(id) if self.slots[id].state == State::Loading => return Err(Step::WAIT),
            Some(id) => id,
            None if !is_whole && key.block * self.config.block.0 < len => {
                return Err(self.load(key, offset + 1, now));
            }
            None => {
                let id = self.claim(key).ok_or_else(|| self.wait_for_room())?;
                if !is_whole {
                    self.slots.data_mut(id).fill(0);
                }
                id
            }
        };
        self.slots.data_mut(id)[part.clone()].copy_from_slice(&data[..part.len()]);
        self.files.entry(file).len = Some(len.max(offset + part.len() as u64));
        self.slots.touch(id, part.start, part.end);
        Ok((part.len(), self.dirty(id, part, lsn, now)))
    }

    fn dirty(&mut self, id: SlotId, part: Range<usize>, lsn: Lsn, now: Duration) -> bool {
        let (expiry, heeds_heat) = (self.config.expiry(), self.config.has(Mechanism::HotBlocks));
        self.slots.update(id, |slot| {
            let recent = slot.state.is_backlog() || now.saturating_sub(slot.written_at) < expiry;
            slot.hot = heeds_heat && recent && (slot.hot || part.start < slot.written_to as usize);
            (slot.written_to, slot.written_at, slot.lsn) =
                (part.end as u32, now, slot.lsn.max(lsn));
        });
        let seq = self.next_seq();
        let (state, is_new) = match self.slots[id].state {
            State::Dirty { since, class: Class::Cold } => (self.waiting(id, since), false),
            State::Writing { since, again: None } => {
                (State::Writing { since, again: Some(seq) }, true)
            }
            state @ (State::Dirty { .. } | State::Writing { .. }) => (state, false),
            _ => (self.waiting(id, seq), true),
        };
        self.set_state(id, state, now);
        self.stats.accesses += 1;
        self.stats.writes_absorbed += u64::from(!is_new);
        is_new
    }

    pub(super) fn wait_for_room<T>(&mut self) -> Step<T> {
        self.stats.waits_for_room += 1;
        Step::WAIT
    }

    /// Starts to read the absent blocks from `first` on, as far as byte `end`.
    fn load<T>(&mut self, first: Key, end: u64, now: Duration) -> Step<T> {
        let size = self.config.block.0;
        let most = (CHUNK_MAX.0 / size).min(self.config.blocks() as u64 / 16);
        let mut next = first;
        while next.block < end.div_ceil(size).min(first.block + most)
            && self.files.slot(next).is_none()
            && self.claim(next).is_some()
        {
            next.block += 1;
        }
        if next == first {
            return self.wait_for_room();
        }
        let range = first.block * size..next.block * size;
        Step::Run(self.job(first.file, Work::Load { range, buffer: Buffer::default() }, now))
    }

    pub(super) fn finish_load(
        &mut self,
        file: FileId,
        range: Range<u64>,
        data: &[u8],
        result: io::Result<()>,
    ) -> io::Result<()> {
        let is_good = result.is_ok() && self.files.entry(file).failure.is_none();
        let mut parts = data.chunks(self.config.block.0 as usize);
        for block in self.blocks_of(range) {
            let Some(id) = self.files.slot(Key { file, block }) else { continue };
            match parts.next() {
                Some(part) if is_good => {
                    self.slots.data_mut(id).copy_from_slice(part);
                    self.set_state(id, State::Clean, Duration::ZERO);
                    self.stats.blocks_read += 1;
                }
                _ => self.free(id),
            }
        }
        result
    }
}
