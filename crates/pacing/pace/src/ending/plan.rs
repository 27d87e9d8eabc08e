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
/// File systems charge their own bookkeeping to the writer: up to this, and the next.
const BOOKKEEPING_MIN: Bytes = Bytes::mib(1);
const BOOKKEEPING_SHARE: f64 = 0.05;
/// Entries of the working folder to search when the job has written nothing: about a millisecond.
const GLANCE_ENTRIES: usize = 256;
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
    /// Syncing it would have sent somebody else's large backlog to its disk at once.
    #[error("it has a large backlog")]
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
    /// Only its top folder. On ext4 that commits every name and attribute, but no data.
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
    /// The least that its backlog is known to be.
    pub backlog: Bytes,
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
    let reach = |candidate: &Candidate| match candidate.role {
        _ if is_large(Some(candidate.backlog)) => Some(Reach::Names),
        Role::Reachable if !is_large(backlog) => None,
        _ => Some(Reach::Whole),
    };
    let patience =
        if is_large(backlog) { Patience::For(GRACE) } else { Patience::WhileBacklogShrinks(GRACE) };
    Precautions { each: candidates.iter().map(reach).collect(), patience }
}

/// The patience for file systems that may hold data which the job is known to have written.
pub const SEARCH_PATIENCE: Patience = Patience::WhileDisksWork(STANDSTILL_MAX);

/// What the kernel and the drivers have counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    /// What the job wrote and kept, if known.
    pub total: Option<Bytes>,
    /// What it passed to `write` and its like beyond that, as for pages that were dirty already.
    pub streamed: Option<Bytes>,
    /// What the drivers saw of the total.
    pub seen: Bytes,
    /// What some disks have taken from anybody since the job started.
    pub taken: Bytes,
}

impl Account {
    /// How many entries of the working folder are worth searching for a change.
    pub fn search_entries_max(self) -> usize {
        let is_silent = [self.total, self.streamed] == [Some(Bytes::ZERO); 2];
        if is_silent { GLANCE_ENTRIES } else { usize::MAX }
    }

    /// Whether the job has provably written to something other than those disks.
    pub fn has_remainder(self) -> bool {
        let known = self.seen.max(self.taken);
        self.total.is_some_and(|it| it - known > BOOKKEEPING_MIN + it.scale(BOOKKEEPING_SHARE))
    }
}

/// Whether the job's result depends on a file system that did not come out synced.
///
/// `change` costs a search, so it is asked only if needed. `has_remainder` if some of the job's data
/// has not been found on any that did.
pub fn is_owed(role: Role, change: impl FnOnce() -> Change, has_remainder: bool) -> bool {
    match role {
        Role::Written => true,
        Role::Mentioned => has_remainder || change() != Change::None,
        Role::Reachable => has_remainder,
    }
}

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

    fn candidates(backlog: Bytes) -> [Candidate; 3] {
        [(Role::Mentioned, Bytes::ZERO), (Role::Reachable, Bytes::ZERO), (Role::Reachable, backlog)]
            .map(|(role, backlog)| Candidate { role, backlog })
    }

    #[test]
    fn a_quiet_machine_is_synced_whole_and_mentioned_places_also_for_their_errors() {
        let plan = precautions(&candidates(Bytes::mib(3)), Some(Bytes::mib(5)));
        assert_eq!(plan.each, [Some(Reach::Whole), None, None]);
        assert_eq!(plan.patience, Patience::WhileBacklogShrinks(GRACE));
    }

    #[test]
    fn a_large_backlog_is_neither_sent_nor_waited_for_but_the_rest_is_still_synced() {
        for machine in [Some(MUCH), None] {
            let plan = precautions(&candidates(MUCH), machine);
            assert_eq!(plan.each, [Reach::Whole, Reach::Whole, Reach::Names].map(Some));
            assert_eq!(plan.patience, Patience::For(GRACE));
        }
    }

    #[test]
    fn only_evidence_lets_a_file_system_go_unsynced() {
        let owed = |role, has_remainder| {
            [Change::Found, Change::Unknown, Change::None]
                .map(|it| is_owed(role, || it, has_remainder))
        };
        assert_eq!(owed(Role::Written, false), [true; 3]);
        assert_eq!(owed(Role::Mentioned, false), [true, true, false]);
        assert_eq!(owed(Role::Reachable, false), [false; 3]);
        assert_eq!([owed(Role::Mentioned, true), owed(Role::Reachable, true)], [[true; 3]; 2]);
    }

    #[test]
    fn a_remainder_is_data_that_no_driver_saw_and_no_known_disk_took() {
        let has = |total, seen, taken| {
            let [total, seen, taken] = [total, seen, taken].map(Bytes::mib);
            Account { total: Some(total), streamed: None, seen, taken }.has_remainder()
        };
        assert!(has(200, 11, 12) && has(2, 0, 0));
        assert!(!has(200, 11, 201), "unseen, but on the job's own disk");
        assert!(!has(200, 195, 0), "bookkeeping");
        assert!(!Account::default().has_remainder());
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
