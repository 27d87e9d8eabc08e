//! What a cache reports about itself.

use std::time::Duration;

use unstall_core::{Bytes, Rate};

use crate::backend::FileId;

/// The state of a cache, and its counters since it started.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Data that is accepted but not yet written, or kept until it is synced.
    pub backlog: Bytes,
    /// The backlog above which the flusher works and writers begin to slow down.
    pub low_mark: Bytes,
    /// The backlog at which a writer is slowest.
    pub high_mark: Bytes,
    /// The backend's speed, once it is known.
    pub speed: Option<Rate>,
    /// Blocks that callers read or wrote.
    pub accesses: u64,
    /// Blocks read from the backend.
    pub blocks_read: u64,
    /// Blocks that made room for others.
    pub blocks_evicted: u64,
    /// Writes to a block that was still waiting, and so cost nothing.
    pub writes_absorbed: u64,
    /// Writes sent to the backend.
    pub write_requests: u64,
    /// Data written because the backlog was over the low mark.
    pub written_by_backlog: Bytes,
    /// Data written because of its age.
    pub written_by_age: Bytes,
    /// Data written for a commit.
    pub written_by_commit: Bytes,
    /// Data written at a checkpoint's pace.
    pub written_by_checkpoint: Bytes,
    /// Time that the backend spent on writes.
    pub write_time: Duration,
    /// Times that a flusher was called and found nothing to write.
    pub fruitless_rounds: u64,
    /// Time for which writers were slowed down, all together.
    pub pause_time: Duration,
    /// Times that a caller had to wait for memory, or for room among the sync requests.
    pub waits_for_room: u64,
    /// Files that await a sync.
    pub sync_requests: usize,
    /// Syncs sent to the backend.
    pub syncs: u64,
    /// Those of them that no commit or checkpoint asked for.
    pub background_syncs: u64,
    /// Time that the backend spent on syncs.
    pub sync_time: Duration,
    /// The longest sync.
    pub sync_time_max: Duration,
    /// Times that the backend lost writes, which were then sent again.
    pub losses: u64,
    /// Writes and syncs that were put off, because their file could not be opened just then.
    pub retries: u64,
    /// Checkpoints that succeeded.
    pub checkpoints: u64,
    /// Times that a file failed for good.
    pub failures: u64,
}

/// What a checkpoint did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The data that was waiting when it began.
    pub written: Bytes,
    /// How long the writes were spread over.
    pub write_time: Duration,
    /// Each file, in order, and how long it then took to make it durable.
    pub syncs: Vec<(FileId, Duration)>,
    /// The whole time, with the pauses between syncs.
    pub total_time: Duration,
}
