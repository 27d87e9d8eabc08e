//! Making a finished job's data durable, and finding out whether it is.
//!
//! `syncfs` covers everything, names and small files included, but also flushes and waits for other
//! programs' backlog. So it is skipped where that is large and `fsync` provably covers the job.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use unstall_core::Bytes;
use unstall_host::block::Disk;
use unstall_host::memory::Unwritten;
use unstall_host::mounts::{Mount, Mounts};
use unstall_host::{DeviceNumber, file};

use crate::files::History;
use crate::hub::Hub;
use crate::lane::Outcome;
use crate::scout::Findings;
use crate::volume::Kind;
use crate::{Failure, Report};

/// Others' backlog up to this is written along with the job's.
const OTHERS_MAX: Bytes = Bytes::mib(32);
/// Less than this going unseen is not worth waiting for every disk of the machine.
const SEARCH_MIN: Bytes = Bytes::mib(16);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// The files that were seen, and their folders.
    Files,
    /// The file systems that they are on.
    Volumes,
    /// Also those that the command line mentions.
    Hints,
    /// Every local file system.
    Machine,
}

/// What the job dirtied beyond `seen` is from `least` to `most`. `others` is the machine's backlog
/// after the drain.
fn reach(
    seen: Bytes,
    (least, most): (Option<Bytes>, Option<Bytes>),
    has_unnamed: bool,
    others: Option<Bytes>,
) -> Reach {
    match most {
        // Some file systems charge their own bookkeeping to the writer.
        _ if least > Some(seen.scale(0.05).max(SEARCH_MIN)) => Reach::Machine,
        Some(Bytes::ZERO) if !has_unnamed && others > Some(OTHERS_MAX) => Reach::Files,
        Some(Bytes::ZERO) => Reach::Volumes,
        _ => Reach::Hints,
    }
}

pub fn make_durable(
    hub: &Hub,
    findings: &Findings,
    lanes: &[Outcome],
    hints: &[PathBuf],
    report: &mut Report,
) {
    let unaccounted = findings.unaccounted(lanes);
    if lanes.is_empty() && unaccounted == Some(Bytes::ZERO) {
        return;
    }
    let histories = || lanes.iter().map(|lane| &lane.files);
    let mut reach = reach(
        histories().map(|history| history.seen).sum(),
        (findings.unseen(lanes), unaccounted),
        histories().any(|history| history.has_unnamed),
        Unwritten::read(&hub.root).ok().map(Unwritten::backlog),
    );
    // A daemon hears of `fsync` but not of `syncfs`, and may keep its files on any disk.
    // Its files are not tracked, so where several were seen, more may have been missed.
    let is_many = |history: &&History| history.has_unnamed || history.named.len() > 1;
    if histories().filter(is_many).flat_map(|history| &history.volumes).any(|v| v.is_fuse()) {
        reach = Reach::Machine;
    }
    let mut failures = Vec::new();
    let mut check = |path: &Path, result: io::Result<()>| {
        let error =
            result.err().filter(|error| file::is_write_failure(error) || is_read_only(error));
        failures.extend(error.map(|error| Failure { path: path.to_owned(), error }));
    };

    let mut folders = HashSet::new();
    for history in histories() {
        for (&id, (path, is_device)) in &history.named {
            if history.has_unnamed && !is_device && history.named.len() > 8 {
                continue;
            }
            match (!hub.is_leased(id)).then(|| file::reopen(path, id)) {
                Some(Ok(file)) => check(path, file.sync_all()),
                // A disk that the kernel has given up on is still listed, but cannot be opened.
                Some(Err(error))
                    if *is_device
                        && file::is_write_failure(&error)
                        && is_hardware(hub, id.device) =>
                {
                    check(path, Err(error));
                }
                _ if reach == Reach::Files => reach = Reach::Volumes,
                _ => {}
            }
            folders.extend(path.parent().filter(|_| !is_device));
        }
    }
    if reach == Reach::Files {
        let sync = |path| open(path, OFlags::DIRECTORY)?.sync_all();
        folders.into_iter().for_each(|path| check(path, sync(path)));
        return report.failures.extend(failures);
    }

    let volumes = histories().flat_map(|history| &history.volumes);
    let mut written: HashSet<_> = volumes.filter_map(|v| Some(v.mount.as_ref()?.device)).collect();
    let mounts = Mounts::read(&hub.root).unwrap_or_default();
    if reach >= Reach::Hints {
        let existing = |path: &PathBuf| path.ancestors().find_map(|path| path.canonicalize().ok());
        let hinted = hints.iter().filter_map(|path| mounts.containing(&existing(path)?));
        written.extend(hinted.filter(|mount| is_local(mount)).map(|mount| mount.device));
    }
    let mut synced = HashSet::new();
    // What is flushed from a foreign file system may land in the cache of a local one.
    let (local, foreign): (Vec<_>, Vec<_>) = mounts.iter().partition(|mount| is_local(mount));
    for mount in foreign.into_iter().chain(local) {
        let wanted =
            written.contains(&mount.device) || (reach == Reach::Machine && is_local(mount));
        if wanted
            && !synced.contains(&mount.device)
            && mounts.containing(&mount.point) == Some(mount)
            && let Ok(folder) = open(&mount.point, OFlags::NONBLOCK | OFlags::NOCTTY)
        {
            synced.insert(mount.device);
            check(&mount.point, rustix::fs::syncfs(&folder).map_err(io::Error::from));
            // Without a journal, as on FAT, `syncfs` can leave its last writes in the drive's cache.
            check(&mount.point, folder.sync_all());
        }
    }
    // An error that is already known by its file is not repeated for the mount.
    let known = histories().flat_map(|history| &history.failures);
    let files: Vec<_> = known.chain(&failures).map(|failure| failure.path.clone()).collect();
    let explains = |file: &Path, point: &Path| {
        file != point && mounts.containing(file).is_some_and(|mount| mount.point == point)
    };
    failures.retain(|failure| !files.iter().any(|file| explains(file, &failure.path)));
    for failure in failures {
        let mount = mounts.iter().filter(|mount| mount.point == failure.path).last();
        match mount.is_none_or(|mount| written.contains(&mount.device)) {
            true => report.failures.push(failure),
            false => report.other_failures.push(failure),
        }
    }
}

/// The job may have put a pipe there since, which a plain open would wait for.
fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// A file system that has shut itself down after an error answers so.
fn is_read_only(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::ReadOnlyFilesystem
}

fn is_hardware(hub: &Hub, device: DeviceNumber) -> bool {
    Disk::numbered(&hub.root, device).is_some_and(|disk| disk.medium().is_some())
}

fn is_local(mount: &Mount) -> bool {
    Kind::of(mount).is_some_and(|kind| matches!(kind, Kind::Local | Kind::Overlay))
        && !mount.options.contains(&"ro".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_are_spared_only_when_every_byte_of_the_job_is_accounted_for() {
        let (seen, none, much) = (Bytes::mib(100), Some(Bytes::ZERO), Some(Bytes::mib(900)));
        assert_eq!(reach(seen, (none, none), false, much), Reach::Files);
        assert_eq!(reach(seen, (none, none), false, none), Reach::Volumes);
        assert_eq!(reach(seen, (none, none), true, much), Reach::Volumes);
        assert_eq!(reach(seen, (None, None), false, much), Reach::Hints);
        assert_eq!(reach(Bytes::ZERO, (none, Some(Bytes(4096))), false, much), Reach::Hints);
        assert_eq!(reach(seen, (much, much), false, much), Reach::Machine);
    }
}
