//! Truncating, punching, discarding and deleting.
//!
//! These go straight to the backend. The file is barred and its jobs end first, so that no write
//! that was already on its way can land afterwards.

use std::io;
use std::time::Duration;

use super::slots::SlotId;
use super::{Engine, Op, Step};
use crate::backend::{FileId, Shortage};
use crate::job::{Change, Work, whole_units};

pub struct Reshape {
    file: FileId,
    change: Change,
    phase: Phase,
}

#[derive(PartialEq)]
enum Phase {
    Queuing,
    Barring,
    Sent,
}

impl Reshape {
    pub fn new(file: FileId, change: Change) -> Self {
        Self { file, change, phase: Phase::Queuing }
    }
}

impl Op for Reshape {
    type Output = ();

    fn step(&mut self, engine: &mut Engine, now: Duration) -> io::Result<Step<()>> {
        let is_delete = matches!(self.change, Change::Delete);
        if self.phase == Phase::Sent {
            return Ok(Step::Done(()));
        } else if self.phase == Phase::Queuing {
            match &mut self.change {
                Change::Truncate(len) => engine.check_end(0, *len)?,
                Change::Punch(range) if range.is_empty() => {
                    return Ok(engine.enter(self.file, now)?.err().unwrap_or(Step::Done(())));
                }
                Change::Punch(range) => engine.check_end(range.start, range.end - range.start)?,
                Change::Discard(range) => {
                    let len = match engine.enter(self.file, now)? {
                        Ok(len) => len,
                        Err(step) => return Ok(step),
                    };
                    *range = whole_units(range.start..range.end.min(len), engine.config.block.0);
                    if range.is_empty() {
                        return Ok(Step::Done(()));
                    }
                }
                Change::Delete => engine.forget_idle_files(),
            }
            if engine.files.is_barred(self.file) {
                return Ok(Step::WAIT);
            } else if !is_delete && let Err(step) = engine.enter(self.file, now)? {
                return Ok(step);
            } else if !is_delete && engine.lacks_sync_room(self.file) {
                return Ok(engine.wait_for_room());
            }
            engine.files.entry(self.file).barred = true;
            self.phase = Phase::Barring;
        }
        let file = engine.files.entry(self.file);
        if file.jobs > 0 {
            return Ok(Step::WAIT);
        } else if !is_delete && let Some(failure) = &file.failure {
            file.barred = false;
            engine.news = true;
            return Err(failure.error());
        }
        self.phase = Phase::Sent;
        Ok(Step::Run(engine.job(self.file, Work::Reshape(self.change.clone()), now)))
    }
}

impl Engine {
    pub(super) fn finish_reshape(
        &mut self,
        id: FileId,
        change: Change,
        result: io::Result<()>,
        now: Duration,
    ) -> io::Result<()> {
        self.files.entry(id).barred = false;
        match result {
            Err(refusal) if refusal.kind() == io::ErrorKind::Unsupported => return Err(refusal),
            Err(error) if Shortage::caused(&error) => return Err(error),
            // Whatever it left in the range is allowed.
            Err(error) if matches!(change, Change::Discard(_)) => return Err(error),
            Err(error) => return Err(self.fail(id, error, now).error()),
            // Counted first: a commit that waited for a dropped block must now wait for this.
            Ok(()) => self.note_change(id, now),
        };
        let file = self.files.entry(id);
        let (zeroed, len) = match change {
            Change::Truncate(len) => (len..u64::MAX, len),
            Change::Punch(range) | Change::Discard(range) => {
                (range.clone(), file.len.unwrap_or(0).max(range.end))
            }
            Change::Delete => {
                (file.synced, file.failure) = (file.changes, None);
                self.renew_sync_request(id, now);
                (0..u64::MAX, 0)
            }
        };
        let (size, blocks) = (self.config.block.0, self.blocks_of(zeroed.clone()));
        let file = self.files.entry(id);
        file.len = Some(len);
        for slot in file.blocks.range(blocks).map(|(_, slot)| *slot).collect::<Vec<SlotId>>() {
            let start = self.slots[slot].key.block * size;
            let part = zeroed.start.saturating_sub(start) as usize
                ..(zeroed.end - start).min(size) as usize;
            if part.len() as u64 == size {
                self.free(slot);
            } else {
                self.slots.data_mut(slot)[part].fill(0);
            }
        }
        Ok(())
    }
}
