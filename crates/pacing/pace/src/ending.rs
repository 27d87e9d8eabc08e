//! The closing sync: carrying out [`plan`], and answering for each file system.
//!
//! 1. What the job was seen writing to is synced, however long that takes.
//! 2. Whatever else it could have changed is synced by helpers, which are not waited for long.
//! 3. Where one of those did not succeed and evidence ties it to the job, it is waited for after all.

mod account;
mod calls;
mod places;
mod plan;
mod targets;
mod wait;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{io, mem};

use unstall_core::Bytes;
use unstall_host::block::Disk;
use unstall_host::file;
use unstall_host::memory::Unwritten;
use unstall_host::mounts::Mounts;
use unstall_host::storage::Storage;

pub use self::account::Account;
use self::account::Traces;
use self::calls::{Call, Log, Reply};
pub use self::places::Places;
use self::places::Search;
pub use self::plan::{Answer, Obstacle};
use self::plan::{Candidate, Change, ERROR_PATIENCE, Patience, Reach, Role, SEARCH_PATIENCE};
pub use self::targets::Start;
use self::targets::{Form, Target};
use crate::context::Context;
use crate::presence::Fate;
use crate::router::DriverOutcome;
use crate::session::Outcome;
use crate::{Failure, Unpaced};

/// Files that get a whole `fsync`. XFS flushes the drive's cache for it even if its log is clean.
const FSYNCS_MAX: usize = 8;
/// The files of one file system that are named as having failed. More would only bury the first.
const FAILURES_MAX: usize = 16;

/// The closing sync's result for one file system or raw device.
#[derive(Clone, Debug)]
pub struct FileSystem {
    /// Its mount point or node.
    pub path: PathBuf,
    /// Whether the job's result depends on it. Otherwise it was synced only in case.
    pub is_owed: bool,
    /// What became of it.
    pub answer: Answer,
    /// Whether the kernel could have kept a write error there to itself.
    pub may_hide_errors: bool,
}

pub fn syncfs_reports_errors() -> bool {
    static DOES: LazyLock<bool> = LazyLock::new(|| {
        plan::syncfs_reports_errors(&rustix::system::uname().release().to_string_lossy())
    });
    *DOES
}

/// A target, and what has been learned about it.
struct Entry {
    target: Target,
    result: FileSystem,
    failures: Vec<Failure>,
    /// Whether its names have been committed, although its data has not.
    has_durable_names: bool,
}

impl Entry {
    fn new(target: Target) -> Self {
        let (path, is_owed) = (target.path.clone(), target.role == Role::Written);
        let answer = Answer::NotSynced(Obstacle::NoAnswer);
        let result = FileSystem { path, is_owed, answer, may_hide_errors: false };
        Self { target, result, failures: Vec::new(), has_durable_names: false }
    }

    fn is_synced(&self) -> bool {
        self.result.answer == Answer::Synced
    }

    fn fail(&mut self, path: PathBuf, error: io::Error) {
        self.result.answer = Answer::Failed;
        if self.failures.len() < FAILURES_MAX && !self.failures.iter().any(|it| it.path == path) {
            self.failures.push(Failure { path, error });
        }
    }

    /// The kernel reports an error once, so no later success undoes it.
    fn note(&mut self, reply: Reply, reach: Reach) {
        self.has_durable_names |= reply == Reply::Done && self.target.log() != Log::Other;
        self.result.answer = match reply {
            _ if self.result.answer == Answer::Failed => return,
            Reply::Failed(errno) => return self.fail(self.target.path.clone(), errno.into()),
            Reply::Closed if reach == Reach::Whole => Answer::NotSynced(Obstacle::Closed),
            _ if reach == Reach::Names => Answer::NotSynced(Obstacle::Backlog),
            Reply::Done => Answer::Synced,
            Reply::Closed | Reply::Pending => Answer::NotSynced(Obstacle::NoAnswer),
        };
    }
}

struct Ending<'a> {
    context: &'a Context,
    start: &'a Start,
    mounts: Mounts,
    entries: Vec<Entry>,
    account: Account,
}

/// Makes all that the job may have changed durable, and adds the results to `outcome`.
pub fn sync(
    context: &Context,
    (start, places): (&Start, &Places),
    account: Account,
    drivers: &mut [DriverOutcome],
    outcome: &mut Outcome,
) {
    let mounts = Mounts::read(&context.root).unwrap_or_default();
    if mounts.iter().next().is_none() {
        Call::Machine.make();
        let (path, answer) = ("/".into(), Answer::Synced);
        outcome.file_systems.push(FileSystem {
            path,
            is_owed: true,
            answer,
            may_hide_errors: true,
        });
        return;
    }
    let targets = targets::list(&context.root, (start, &mounts), places, drivers);
    let entries = targets.into_iter().map(Entry::new).collect();
    let mut ending = Ending { context, start, mounts, entries, account };

    // What is flushed through a daemon may land in the cache of a local file system.
    let written = ending.select(|entry| entry.target.role == Role::Written);
    let (local, other): (Vec<_>, Vec<_>) =
        written.into_iter().partition(|&at| ending.entries[at].target.storage.is_local());
    other.into_iter().chain(local).for_each(|at| ending.sync_here(at));
    ending.take_precautions();
    ending.insist_on_changed_places();
    ending.ask_for_errors();
    ending.search_for_remainder();
    let on_devices = ending.taken(|entry| entry.target.driver.is_some());
    let traces =
        Traces { taken_by_own: Some(on_devices), taken_nearby: on_devices, ..Traces::default() };
    outcome.is_located = !account.has_remainder(traces);
    ending.conclude(drivers, outcome);
}

impl Ending<'_> {
    fn select(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<usize> {
        (0..self.entries.len()).filter(|&at| is_wanted(&self.entries[at])).collect()
    }

    fn disk(&self, entry: &Entry) -> Option<Disk> {
        entry.target.disk(&self.context.root, &self.mounts)
    }

    /// What the disks of some entries have taken since the job started.
    fn taken(&self, counts: impl Fn(&Entry) -> bool) -> Bytes {
        let disks = self.entries.iter().filter(|it| counts(it)).filter_map(|it| self.disk(it));
        let by_name: HashMap<_, _> = disks.map(|disk| (disk.name.clone(), disk)).collect();
        by_name.values().filter_map(|disk| self.start.taken_by(disk)).sum()
    }

    /// Whether its disk has been sent anything since the job started, or may have been.
    fn has_taken_writes(&self, entry: &Entry) -> bool {
        self.disk(entry).and_then(|disk| self.start.taken_by(&disk)) != Some(Bytes::ZERO)
    }

    fn traces(&self) -> Traces {
        let is_own = |entry: &Entry| entry.target.role == Role::Written;
        let elsewhere = self.entries.iter().filter(|entry| entry.is_synced() && !is_own(entry));
        let growth = |entry: &Entry| self.start.growth_of(&self.mounts, &entry.target);
        Traces {
            taken_by_own: self.entries.iter().any(is_own).then(|| self.taken(is_own)),
            taken_nearby: self.taken(|it| it.is_synced() && it.target.role != Role::Reachable),
            growth_elsewhere: elsewhere.filter_map(growth).sum(),
        }
    }

    /// Syncs one of the job's own file systems in this thread, and asks its files for errors.
    fn sync_here(&mut self, at: usize) {
        let (root, entry) = (&self.context.root, &mut self.entries[at]);
        let Target { form, has_unnamed, .. } = &entry.target;
        let mut reply = match form {
            // The job has unmounted it, which synced it.
            Form::Unlisted if !entry.target.is_mounted_elsewhere(root) => Reply::Done,
            Form::Unlisted => Reply::Closed,
            // Its `fsync` is among those of the files.
            Form::Raw if !entry.target.files.is_empty() => Reply::Done,
            _ => entry.target.call(&self.mounts, Reach::Whole).make(),
        };
        // An unmount reports no errors, and leaves no file to ask.
        let is_unlisted = *form == Form::Unlisted;
        let is_told = reply != Reply::Closed
            && !is_unlisted
            && (syncfs_reports_errors() || *form == Form::Raw);
        let is_all_named = !has_unnamed && !self.account.has_unseen() && !is_unlisted;
        entry.result.may_hide_errors = !is_told && !is_all_named;
        if reply == Reply::Closed {
            reply = wait::make_all(&[Call::Machine], SEARCH_PATIENCE, &[])[0];
        }
        entry.note(reply, Reach::Whole);
        self.check_files(at);
    }

    /// Gives an error the name of its file, and finds those that `syncfs` does not report.
    fn check_files(&mut self, at: usize) {
        let (context, entry) = (self.context, &mut self.entries[at]);
        let Target { storage, form, device, .. } = &entry.target;
        // A daemon hears only of `fsync`, and an overlay passes nothing else on to its pages.
        let needs_fsync =
            storage.is_fuse() || (*storage == Storage::Overlay && !syncfs_reports_errors());
        // A disk that the kernel has given up on is still listed, but cannot be opened.
        let is_hardware = *form == Form::Raw
            && Disk::numbered(&context.root, *device).is_some_and(|disk| disk.medium().is_some());
        for (count, (id, path)) in mem::take(&mut entry.target.files).into_iter().enumerate() {
            let result = match (!context.is_leased(id)).then(|| file::reopen(&path, id)) {
                Some(Ok(file)) if needs_fsync || count < FSYNCS_MAX => file.sync_all(),
                Some(Ok(file)) => calls::take_error(&file),
                Some(Err(error)) if is_hardware => Err(error),
                // It is leased, deleted or not this user's to read.
                Some(Err(_)) | None => Ok(()),
            };
            // A file system that has shut itself down after an error says that it is read-only.
            if let Err(error) = result
                && (file::is_write_failure(&error)
                    || error.kind() == io::ErrorKind::ReadOnlyFilesystem)
            {
                entry.fail(path, error);
            }
        }
    }

    /// Has helpers sync each of `orders`, and with one `sync` of the machine each of `rest`.
    fn sync_in_helpers(&mut self, orders: &[(usize, Reach)], rest: &[usize], patience: Patience) {
        let call =
            |&(at, reach): &(usize, Reach)| self.entries[at].target.call(&self.mounts, reach);
        let machine = (!rest.is_empty()).then_some(Call::Machine);
        let calls: Vec<_> = orders.iter().map(call).chain(machine).collect();
        let disks: Vec<_> = match patience {
            Patience::WhileDisksWork(_) => {
                orders.iter().map(|it| self.disk(&self.entries[it.0])).collect()
            }
            _ => Vec::new(),
        };
        let replies = wait::make_all(&calls, patience, &disks);
        for (&(at, reach), &reply) in orders.iter().zip(&replies) {
            self.entries[at].note(reply, reach);
        }
        if let Some(&reply) = replies.get(orders.len()) {
            rest.iter().for_each(|&at| self.entries[at].note(reply, Reach::Whole));
        }
    }

    fn take_precautions(&mut self) {
        let root = &self.context.root;
        let backlog = Unwritten::read(root).ok().map(Unwritten::backlog);
        for is_local in [false, true] {
            let wave = self.select(|Entry { target, .. }| {
                target.role != Role::Written && target.storage.is_local() == is_local
            });
            let candidate = |&at: &usize| {
                let target = &self.entries[at].target;
                let is_needed = plan::is_large(backlog);
                let own = if is_needed { target.backlog(root, &self.mounts) } else { None };
                // A server's mount has no names to commit, and the job was pointed at it.
                Candidate {
                    role: target.role,
                    backlog: if is_local { own } else { Some(Bytes::ZERO) },
                }
            };
            let plan = plan::precautions(&Vec::from_iter(wave.iter().map(candidate)), backlog);
            let each = || wave.iter().copied().zip(plan.each.iter().copied());
            let orders: Vec<_> = each().filter_map(|(at, reach)| Some((at, reach?))).collect();
            let rest: Vec<_> = each().filter(|(_, reach)| reach.is_none()).map(|it| it.0).collect();
            self.sync_in_helpers(&orders, &rest, plan.patience);
            // One dead mount stops a `sync` of the machine, so the others then get one each.
            let stopped = rest.into_iter().filter(|&at| !self.entries[at].is_synced());
            let orders: Vec<_> = stopped.map(|at| (at, Reach::Whole)).collect();
            self.sync_in_helpers(&orders, &[], plan.patience);
        }
    }

    fn change(&self, entry: &Entry) -> Change {
        match &entry.target.form {
            Form::Mounted(mount) if places::can_search(mount) => {
                let is_for_mapped_writes = self.account.is_silent() && entry.has_durable_names;
                let search =
                    Search { mounts: &self.mounts, since: self.start.time, is_for_mapped_writes };
                search.find_change(&entry.target.places)
            }
            Form::Raw if self.has_taken_writes(entry) => Change::Unknown,
            // A server or a daemon has had each name at once, and each file when it was closed.
            _ => Change::None,
        }
    }

    /// Waits after all for each file system that shows a change where the job was pointed.
    fn insist_on_changed_places(&mut self) {
        for at in self.select(|entry| entry.target.role == Role::Mentioned) {
            let entry = &self.entries[at];
            if entry.is_synced() {
                self.check_files(at);
                let entry = &mut self.entries[at];
                entry.result.is_owed = !entry.is_synced();
                entry.result.may_hide_errors =
                    !syncfs_reports_errors() && self.account.has_unseen();
            } else if self.change(entry) != Change::None {
                self.entries[at].result.is_owed = true;
                self.sync_here(at);
            }
        }
    }

    /// A `sync` of the machine reports no errors, so each disk that may have unseen data is asked.
    fn ask_for_errors(&mut self) {
        if !self.account.has_unseen() {
            return;
        }
        let active = self.select(|entry| {
            entry.target.role == Role::Reachable
                && entry.is_synced()
                && self.has_taken_writes(entry)
        });
        let call = |&at: &usize| self.entries[at].target.call(&self.mounts, Reach::Whole);
        let replies = wait::make_all(&Vec::from_iter(active.iter().map(call)), ERROR_PATIENCE, &[]);
        for (at, reply) in active.into_iter().zip(replies) {
            // It has been synced, which only an error can take back.
            if let Reply::Failed(_) = reply {
                self.entries[at].note(reply, Reach::Whole);
            }
        }
    }

    /// Waits for every local file system, if some of the job's data has not been found on any other.
    fn search_for_remainder(&mut self) {
        let open =
            self.select(|it| it.target.storage.is_local() && !it.result.is_owed && !it.is_synced());
        // A daemon may keep the files that were not seen on any disk.
        let has_unseen_fuse = self.entries.iter().any(|Entry { target, .. }| {
            (target.role, target.storage) == (Role::Written, Storage::Fuse)
                && (target.has_unnamed || self.account.has_unseen())
        });
        if open.is_empty() {
            return;
        }
        if has_unseen_fuse || self.account.has_remainder(self.traces()) {
            let orders: Vec<_> = open.iter().map(|&at| (at, Reach::Whole)).collect();
            self.sync_in_helpers(&orders, &[], SEARCH_PATIENCE);
            let closed = self.select(|it| it.result.answer == Answer::NotSynced(Obstacle::Closed));
            self.sync_in_helpers(&[], &closed, SEARCH_PATIENCE);
        }
        let traces = self.traces();
        let has_remainder = has_unseen_fuse || self.account.has_remainder(traces);
        for at in open {
            let was_written_to = self.has_taken_writes(&self.entries[at]);
            let FileSystem { answer, is_owed, .. } = &mut self.entries[at].result;
            *is_owed = match answer {
                Answer::Synced => false,
                Answer::Failed if was_written_to => {
                    has_remainder || !self.account.is_all_found(traces)
                }
                Answer::Failed | Answer::NotSynced(_) => has_remainder,
            };
        }
    }

    /// Adds what the drivers know, and hands over the results.
    fn conclude(mut self, drivers: &mut [DriverOutcome], outcome: &mut Outcome) {
        for (index, driver) in drivers.iter_mut().enumerate() {
            let own = self.select(|entry| entry.target.driver == Some(index));
            for Failure { path, error } in mem::take(&mut driver.history.failures) {
                let mut holders =
                    own.iter().filter(|&&at| path.starts_with(&self.entries[at].target.path));
                match holders.next_back().or(own.first()) {
                    Some(&at) => self.entries[at].fail(path, error),
                    None => outcome.report.failures.push(Failure { path, error }),
                }
            }
            let fate = driver.presence.look(&self.context.root, false);
            if fate == Fate::Withdrawn {
                outcome.report.devices[index].unpaced = Some(Unpaced::Withdrawn);
            }
            for &at in &own {
                let entry = &mut self.entries[at];
                if fate == Fate::Lost && entry.failures.is_empty() {
                    entry.result.is_owed = true;
                    entry.fail(
                        entry.target.path.clone(),
                        io::Error::from_raw_os_error(libc::ENODEV),
                    );
                } else if driver.has_panicked && entry.is_synced() {
                    entry.result.answer = Answer::NotSynced(Obstacle::Panic);
                }
            }
        }
        for Entry { result, mut failures, .. } in self.entries {
            // An error that is known by its file is not repeated for the mount.
            if failures.iter().any(|failure| failure.path != result.path) {
                failures.retain(|failure| failure.path != result.path);
            }
            failures.sort_by(|a, b| a.path.cmp(&b.path));
            let report = &mut outcome.report;
            let list =
                if result.is_owed { &mut report.failures } else { &mut report.other_failures };
            list.extend(failures);
            outcome.file_systems.push(result);
        }
    }
}
