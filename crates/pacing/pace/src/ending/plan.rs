//! What the closing sync has to do. Pure.
//!
//! A job can change a file system without a trace that unstall could see: a rename, a reflink, a
//! write to a page that was dirty already. So every file system that it could have changed is
//! synced. Evidence decides only how long each is waited for, and whose failure is the job's.

use std::time::Duration;

use unstall_core::Bytes;

/// Others' backlog up to this is written along with the job's.
const SMALL_BACKLOG: Bytes = Bytes::mib(32);
/// How long a sync is waited for, or may stand still, when nothing ties it to the job.
const GRACE: Duration = Duration::from_secs(1);
/// How long a disk may stand still when it may hold the job's data. Cheap flash pauses for seconds.
const STANDSTILL_MAX: Duration = Duration::from_secs(10);
/// Less than this in a job's open files may be somebody else's, as in a log that it inherited.
pub const WRITTEN_MIN: Bytes = Bytes::mib(1);

/// What ties a file system to the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It is local and writable, and that is all.
    Reachable,
    /// It holds the working folder, a path on the command line, or a file that the job had open.
    Mentioned,
    /// The job was seen writing to it.
    Written,
}

/// What became of one file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// All that it held is durable.
    Synced,
    /// It reported an error.
    Failed,
    /// Neither is known.
    NotSynced(Obstacle),
}

/// Why a file system was not synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    /// Syncing it could have sent somebody else's large backlog to its disk at once.
    #[error("it may hold somebody else's large backlog")]
    Backlog,
    /// Its sync was started, and not waited for to the end.
    #[error("it did not answer in time")]
    NoAnswer,
    /// This user can open no folder of it.
    #[error("no folder of it can be opened")]
    Closed,
    /// Its driver panicked, and may have known of an error.
    #[error("pacing stopped on an internal error, which may have hidden a write error")]
    Panic,
}

/// Whether the places where the job was pointed show a change since it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Found,
    /// A named place could not be searched to the end.
    Unknown,
    None,
}

/// How much of a file system to sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Whole,
    /// Its names and attributes, and no data. Only ext4, XFS and btrfs can commit all of them so.
    Names,
}

/// When to stop waiting for a sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// After this long.
    For(Duration),
    /// When the machine's backlog has not shrunk for this long.
    WhileBacklogShrinks(Duration),
    /// When the disks have finished no request for this long.
    WhileDisksWork(Duration),
}

/// A file system that the job was not seen writing to.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub role: Role,
    /// Its backlog, if that can be read.
    pub backlog: Option<Bytes>,
}

/// How to sync the candidates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Precautions {
    /// For each candidate. Those without are left to one `sync` of the whole machine, which keeps no
    /// mount busy and takes no error away from anybody.
    pub each: Vec<Option<Reach>>,
    pub patience: Patience,
}

pub fn is_large(backlog: Option<Bytes>) -> bool {
    backlog.is_none_or(|backlog| backlog > SMALL_BACKLOG)
}

/// `backlog` is the machine's, after the job's own file systems were synced.
pub fn precautions(candidates: &[Candidate], backlog: Option<Bytes>) -> Precautions {
    let located: Bytes = candidates.iter().filter_map(|candidate| candidate.backlog).sum();
    let unlocated = backlog.map(|backlog| backlog - located);
    let reach = |candidate: &Candidate| match candidate.role {
        Role::Reachable if !is_large(backlog) => None,
        _ if is_large(candidate.backlog.or(unlocated)) => Some(Reach::Names),
        _ => Some(Reach::Whole),
    };
    let patience =
        if is_large(backlog) { Patience::For(GRACE) } else { Patience::WhileBacklogShrinks(GRACE) };
    Precautions { each: candidates.iter().map(reach).collect(), patience }
}

/// The patience for a file system that has just been synced, and is only asked for its errors.
pub const ERROR_PATIENCE: Patience = Patience::For(GRACE);

/// The patience for file systems that may hold data which the job is known to have written.
pub const SEARCH_PATIENCE: Patience = Patience::WhileDisksWork(STANDSTILL_MAX);

/// Whether a kernel's `syncfs` reports failed writes, going by its release: nothing can be probed
/// without a failing disk. An unreadable release counts as an old one.
pub fn syncfs_reports_errors(release: &str) -> bool {
    let mut numbers =
        release.split(|it: char| !it.is_ascii_digit()).map(|it| it.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(5), Some(8))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MUCH: Bytes = Bytes::mib(900);

    /// The last two can have their backlog read.
    fn candidates(backlog: Bytes) -> [Candidate; 4] {
        use Role::{Mentioned, Reachable};
        [
            (Mentioned, None),
            (Reachable, None),
            (Reachable, Some(Bytes::ZERO)),
            (Reachable, Some(backlog)),
        ]
        .map(|(role, backlog)| Candidate { role, backlog })
    }

    #[test]
    fn a_quiet_machine_is_synced_whole_and_mentioned_places_also_for_their_errors() {
        let plan = precautions(&candidates(Bytes::mib(3)), Some(Bytes::mib(5)));
        assert_eq!(plan.each, [Some(Reach::Whole), None, None, None]);
        assert_eq!(plan.patience, Patience::WhileBacklogShrinks(GRACE));
    }

    #[test]
    fn a_large_backlog_is_neither_sent_nor_waited_for_wherever_it_may_be() {
        use Reach::{Names, Whole};
        let located = precautions(&candidates(MUCH), Some(MUCH));
        assert_eq!(located.each, [Whole, Whole, Whole, Names].map(Some));
        assert_eq!(located.patience, Patience::For(GRACE));
        for machine in [Some(MUCH), None] {
            let plan = precautions(&candidates(Bytes::ZERO), machine);
            assert_eq!(plan.each, [Names, Names, Whole, Whole].map(Some));
        }
    }

    #[test]
    fn syncfs_is_believed_from_linux_5_8() {
        let releases =
            ["4.18.0-553.el8", "5.7.19", "", "5.8.0", "5.10.0-8-amd64", "6.1", "7.0-rc1"];
        assert_eq!(
            releases.map(syncfs_reports_errors),
            [false, false, false, true, true, true, true]
        );
    }
}
