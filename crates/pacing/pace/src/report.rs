//! What pacing did, for the caller to show.

use std::io;
use std::path::PathBuf;

use unstall_core::{Bytes, Rate};

/// The end of a job.
#[derive(Debug, Default)]
pub struct Report {
    /// Each device that it was seen writing to.
    pub devices: Vec<DeviceReport>,
    /// Data that could not be written.
    pub failures: Vec<Failure>,
    /// Errors of file systems that were synced only in case the job had written to them.
    pub other_failures: Vec<Failure>,
    /// What it read from devices, if known.
    pub read: Option<Bytes>,
    /// What it wrote to the files that were seen, with what it flushed itself, if known.
    pub seen: Option<Bytes>,
    /// What it wrote to files that were never seen, if known.
    pub unseen: Option<Bytes>,
    /// What it wrote to anything but files, such as pipes, if known.
    pub streamed: Option<Bytes>,
    /// What processes outside the job dirtied meanwhile, if known.
    pub dirtied_by_others: Option<Bytes>,
    /// The name of a process of the job that could not be looked into.
    pub hidden_process: Option<String>,
}

/// One device, during or after a job.
#[derive(Clone, Debug, Default)]
pub struct DeviceReport {
    /// The disk's name, or the mount point where there is no disk to name.
    pub name: String,
    /// What the device has taken through the window.
    pub written: Bytes,
    /// Its recent speed.
    pub speed: Option<Rate>,
    /// The job's backlog there.
    pub backlog: Bytes,
    /// The largest that was seen.
    pub backlog_max: Bytes,
    /// The window.
    pub window: Bytes,
    /// Set if writes to it were not, or not fully, paced.
    pub unpaced: Option<Unpaced>,
}

/// Why writes were not, or not fully, paced and made durable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unpaced {
    /// Its write-back is not the page cache's on a local disk.
    #[error("{0} does its own write-back, so it was not paced")]
    FileSystem(String),
    /// It accepted the requests to write back, and did nothing.
    #[error("the file system ignores requests to write back, so it was not paced")]
    Ignored,
    /// Neither hold worked.
    #[error("the writer could not be held, so its data was only trickled out")]
    NotHeld,
    /// Holding would have made the job much slower.
    #[error("scattered writes were trickled out but not held, so that they could merge")]
    Scattered,
    /// The disk was no longer there for the closing sync.
    #[error("it was removed before the job ended, so its data could not be checked")]
    Withdrawn,
}

/// Data that could not be written.
#[derive(Debug)]
pub struct Failure {
    /// The file, or the mount point if the kernel does not say which.
    pub path: PathBuf,
    /// What the kernel said.
    pub error: io::Error,
}
