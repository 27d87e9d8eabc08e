//! What a driver tells the controller.

use std::time::Duration;

use unstall_core::Bytes;

use crate::JobId;
use crate::tunables::{LOW_SPACE_MAX, LOW_SPACE_MIN, RESERVE_MAX, RESERVE_MIN, RESERVE_PER_BYTE};

/// One piece of news.
#[derive(Clone, Copy, Debug)]
pub enum Observation {
    /// A job's files, as they are now. The first one for a job adds it.
    Backlog(JobId, Backlog),
    /// A job has rewritten data, or deleted some that was still unwritten.
    Rewrite(JobId),
    /// A job has ended.
    Left(JobId),
    /// The result of [`Action::Write`](crate::Action::Write).
    Written(Written),
    /// The result of [`Action::Pause`](crate::Action::Pause).
    Queue {
        /// Whether the device has had nothing to do since the last look.
        is_quiet: bool,
    },
    /// Somebody else has used the device.
    Neighbour,
    /// Other processes that pace jobs on the device, and take turns with this one.
    Peers {
        /// How many.
        count: u64,
        /// Whether one is about to sync, which would send every backlog at once.
        is_syncing: bool,
    },
    /// What an NFS server has been sent and has not answered, if the kernel can tell.
    Unanswered(Option<Bytes>),
    /// The result of [`Action::Commit`](crate::Action::Commit).
    Committed {
        /// What the round held.
        bytes: Bytes,
        /// A failed round says nothing about the server's speed.
        has_failed: bool,
    },
}

/// One job's unwritten data on the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// Found in files, and not sent yet.
    pub queued: Bytes,
    /// Sent, and not finished. On NFS, not committed.
    pub in_flight: Bytes,
    /// Known to have been written, but not found in a file yet.
    pub unplaced: Bytes,
    /// Whether most of it lies here and there in its files.
    pub is_scattered: bool,
    /// Whether it is in tiny files, and a sync of their file system would send little else.
    pub may_sync: bool,
    /// Whether it is not unwritten data at all, but what the job is about to read.
    pub is_read: bool,
    /// Whether the job has a file open that can be paced.
    pub has_open_file: bool,
    /// Whether it keeps the mount busy in some other way, or with files too brief to pace.
    pub is_anchored: bool,
    /// How its writers can be made to wait.
    pub holds: Holds,
    /// Whether it has to go out although it is small.
    pub urgency: Urgency,
    /// The free space beside it.
    pub space: Space,
}

/// The ways in which a job's writers can be made to wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holds {
    /// Only by the lock of a file, while a window of it is written.
    #[default]
    Kernel,
    /// Also by the shim, for those writes that pass through it.
    ShimAndKernel,
    /// The writers ask for their limit, and keep to it.
    Caller,
    /// The driver can keep a file locked for as long as it likes. The writers did not ask for that,
    /// so they wait early only if somebody else uses the device.
    Lock,
}

impl Holds {
    /// Whether the writers can be kept to their limit whatever the size of a window.
    pub(crate) fn is_exact(self) -> bool {
        matches!(self, Self::Caller | Self::Lock)
    }
}

/// Why a backlog of less than a window may have to be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Urgency {
    /// No reason. It may yet be rewritten, deleted or merged with more.
    #[default]
    None,
    /// Somebody is waiting for it, as before a sync.
    Awaited,
    /// It is in more files than the driver can keep track of.
    TooManyFiles,
    /// The job has ended.
    Draining,
}

/// How much it would matter if the job deleted a file while the driver has it open. Its space comes
/// back only when the driver closes it, and the job may need that space at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    /// Not at all: the job cannot use up what is free during one window.
    #[default]
    Ample,
    /// A file may be open only under the kernel hold, which makes a delete wait for the window.
    Low,
    /// Even the moment between that hold and the close could be too long, so no file is opened.
    /// What is free is then the limit of the backlog.
    Short,
}

impl Space {
    /// With `free` on the file system, where the files that would be open have `held` between them.
    pub fn of(free: Bytes, held: Bytes) -> Self {
        if free < (RESERVE_MIN + held.scale(RESERVE_PER_BYTE)).min(RESERVE_MAX) {
            Self::Short
        } else if free < held.clamp(LOW_SPACE_MIN, LOW_SPACE_MAX) {
            Self::Low
        } else {
            Self::Ample
        }
    }
}

/// A window, as it turned out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written {
    /// What it held.
    pub bytes: Bytes,
    /// How that is known.
    pub amount: Amount,
    /// From its start to the device's answer, with the flush.
    pub time: Duration,
    /// The flush's part of that, if one was asked for and could be made.
    pub flush: Option<Duration>,
    /// Whether a sync of the job's ran beside it, so that its time says nothing about its size.
    pub is_disturbed: bool,
    /// What others did with the device, if the driver can see that.
    pub neighbours: Option<Neighbours>,
}

/// How the size of a window is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Amount {
    /// The page cache or the disk counted it.
    #[default]
    Counted,
    /// It is what was asked for. A large folio goes out whole, so it may have been more.
    Assumed,
    /// It is not known: the device reported an error.
    Failed,
}

/// Others' use of the device during a window.
#[derive(Clone, Copy, Debug, Default)]
pub struct Neighbours {
    /// Somebody had a request in the queue at its end.
    pub is_waiting: bool,
    /// Somebody had a request served meanwhile.
    pub was_served: bool,
    /// What the device has written for anybody, since the window before it if that is known.
    pub written: Bytes,
}
