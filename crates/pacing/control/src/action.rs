//! What the controller tells a driver.

use std::time::Duration;

use unstall_core::Bytes;

use crate::JobId;

/// What the device is to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Write a window, or read it if its job reads. Wait, and answer with `Observation::Written`.
    Write(Window),
    /// Leave the device to others for this long, and answer with `Observation::Queue`.
    Pause(Duration),
    /// Send nothing for this long, to keep to the rate.
    Rest(Duration),
    /// Start sending this much of a job to the NFS server, without waiting.
    Send(JobId, Bytes),
    /// The NFS server has enough on its way. Look again soon.
    AwaitAnswers,
    /// Wait until the NFS server has committed everything, and answer with `Observation::Committed`.
    Commit,
    /// Nothing is due until a backlog changes.
    Idle,
}

/// One window to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Whose data goes out.
    pub job: JobId,
    /// How much, with the lead.
    pub size: Bytes,
    /// The end of it that is not waited for, and so keeps the device busy until the next window.
    pub lead: Bytes,
    /// What the job's writers are to feel of it.
    pub hold: Hold,
    /// Whether the next window should be of another open file, so that each writer meets the hold.
    pub rotates_files: bool,
    /// Whether the disk's cache is to be flushed after it. It then has no lead.
    pub flushes: bool,
    /// Whether it is the job's whole backlog instead, sent by a sync of the file system. Only that
    /// merges tiny files into large requests.
    pub syncs: bool,
}

/// How the kernel hold is applied during a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Not at all, as there is room in the backlog, unless the window takes longer than this.
    Loose(Duration),
    /// The writer may be made to wait, which saves polling for the window's end.
    Firm,
    /// The writer must wait, from the window's first moment to its last.
    Tight,
}

/// When the writers of one job are to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The job's backlog, as the controller counts it.
    pub backlog: Bytes,
    /// A write waits while the backlog is over this.
    pub allowed: Bytes,
    /// A sync waits while the backlog is over this, as it would send all of it at once.
    pub allowed_at_sync: Bytes,
}

impl Limit {
    /// An allowance under which nobody waits.
    pub const NONE: Bytes = Bytes(u64::MAX);

    /// How far the backlog is over what is allowed.
    pub fn excess(self) -> Bytes {
        self.backlog - self.allowed
    }
}

/// Why a backlog went far over its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// No hold stopped the writer.
    NotHeld,
    /// The writes were scattered, and were left to merge.
    Scattered,
}
