//! What the cache promises its backend about the jobs in progress, and about their order.

use std::collections::BTreeMap;
use std::ops::Range;

use super::call::Call;
use crate::backend::FileId;
use crate::config::Config;
use crate::engine::Engine;
use crate::job::{Job, Work};

#[derive(Debug)]
enum Claim {
    Length,
    Bytes(Range<u64>),
    Sync { overlaps: bool },
    File,
}

#[derive(Default)]
pub struct Promises {
    /// By thread.
    running: BTreeMap<usize, (FileId, Claim)>,
    /// The file and the blocks of the last write.
    last: Option<(FileId, Range<u64>)>,
    /// The dirty blocks that it left in the rest of its erase block, once it has ended.
    rest: Option<Vec<u64>>,
}

impl Promises {
    pub fn began(&mut self, thread: usize, job: &Job, engine: &Engine, config: &Config) {
        let claim = match &job.work {
            Work::Open { .. } => Claim::Length,
            Work::Load { range, .. } => Claim::Bytes(range.clone()),
            Work::Write { offset, buffer, .. } => {
                let (block, end) = (config.block.0, offset + buffer.len() as u64);
                let is_whole = end.is_multiple_of(block) || engine.len_of(job.file) == Some(end);
                assert!(is_whole, "a write ends inside a block, and not with the file");
                if let Some(erase) = config.erase_block {
                    let blocks = offset / block..end.div_ceil(block);
                    self.check_order(job.file, blocks, erase.0 / block, engine);
                }
                Claim::Bytes(*offset..end)
            }
            Work::Sync { scope, .. } => Claim::Sync { overlaps: scope.overlaps },
            Work::Reshape(_) => Claim::File,
        };
        for (_, other) in self.running.values().filter(|(file, _)| *file == job.file) {
            let clash = match (&claim, other) {
                (Claim::File, _) | (_, Claim::File) => true,
                (Claim::Sync { overlaps: one }, Claim::Sync { overlaps: other }) => {
                    !(*one && *other)
                }
                (Claim::Bytes(a), Claim::Bytes(b)) => a.start < b.end && b.start < a.end,
                _ => false,
            };
            assert!(!clash, "{claim:?} began during {other:?}");
        }
        self.running.insert(thread, (job.file, claim));
    }

    pub fn syncs_of(&self, file: FileId) -> usize {
        let claims = self.running.values().filter(|(own, _)| *own == file);
        claims.filter(|(_, claim)| matches!(claim, Claim::Sync { .. })).count()
    }

    pub fn ended(&mut self, thread: usize) {
        self.running.remove(&thread);
    }

    /// Follows the turn in which a write ended.
    pub fn note_rest(&mut self, engine: &Engine, config: &Config) {
        if let (Some((file, last)), Some(erase)) = (&self.last, config.erase_block) {
            let boundary = last.end.next_multiple_of(erase.0 / config.block.0);
            // A reshape may interrupt an erase block.
            let end = if engine.is_barred(*file) { last.end } else { boundary };
            self.rest = Some(engine.dirty_blocks(*file, last.end..end));
        }
    }

    fn check_order(&mut self, file: FileId, blocks: Range<u64>, erase: u64, engine: &Engine) {
        let mut from = blocks.start - blocks.start % erase;
        assert!(blocks.end <= from + erase, "a write crosses an erase block");
        if let Some((last_file, last)) = self.last.replace((file, blocks.clone())) {
            let rest = self.rest.take().expect("two writes at once with erase blocks");
            if last_file == file && (from..=blocks.start).contains(&last.end) {
                from = last.end;
            } else if !engine.is_barred(last_file) {
                let dirty = engine.dirty_blocks(last_file, last.end..u64::MAX);
                assert!(!rest.iter().any(|b| dirty.contains(b)), "an erase block was left undone");
            }
        }
        let passed = engine.dirty_blocks(file, from..blocks.start);
        assert!(passed.is_empty(), "{passed:?} were passed over in an erase block");
    }
}

/// A write may ask for a length, and read a block that it covers in part. That is all.
pub fn check_job_of(call: &Call, job: &Job, block: u64) {
    let Call::Write { offset, data, .. } = call else { return };
    let is_allowed = match &job.work {
        Work::Open { .. } => true,
        Work::Load { range, .. } => {
            let mut ends = [*offset, offset + data.len() as u64].into_iter();
            range.end - range.start == block && ends.any(|at| range.start < at && at < range.end)
        }
        _ => false,
    };
    assert!(is_allowed, "a write did work that is not its own");
}
