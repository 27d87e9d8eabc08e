//! Where the job was pointed, and whether anything there has changed.

use std::collections::{HashSet, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use unstall_host::mounts::{Mount, Mounts};
use unstall_host::storage::Storage;

use super::plan::Change;

/// The kernel's own limit on the links in one path.
const LINKS_MAX: u32 = 40;
/// How long one file system is searched for a change.
const SEARCH_MAX: Duration = Duration::from_secs(1);
/// A file system that keeps times no finer than this may round them down by the next, as FAT does.
const COARSE_STEP_NS: i64 = 10_000_000;
const COARSE_ERROR_S: i64 = 2;

/// Where a job may write, going by how it was started.
#[derive(Clone, Debug, Default)]
pub struct Places {
    /// Its working folder.
    pub working_folder: Option<PathBuf>,
    /// Absolute paths on its command line, and files that it inherited open.
    pub named: Vec<PathBuf>,
}

/// A time as a file has it: seconds and nanoseconds since 1970.
pub type FileTime = (i64, i64);

/// Whether looking up a path there waits for nothing but a local disk.
pub fn can_search(mount: &Mount) -> bool {
    let storage = Storage::of(mount);
    (storage.is_local() && !storage.is_fuse()) || (mount.is_memory() && mount.fs_type != "autofs")
}

/// `path` without links or `..`, as far as that can be had without asking a server or a daemon.
pub fn resolve(mounts: &Mounts, path: &Path) -> PathBuf {
    let owned = |path: &Path| -> Vec<PathBuf> {
        path.components().rev().map(|part| part.as_os_str().into()).collect()
    };
    let (mut resolved, mut rest, mut links) = (PathBuf::new(), owned(path), 0);
    while let Some(part) = rest.pop() {
        match part.components().next() {
            Some(Component::ParentDir) => drop(resolved.pop()),
            Some(Component::CurDir) => {}
            _ => resolved.push(part),
        }
        if links < LINKS_MAX
            && mounts.containing(&resolved).is_some_and(can_search)
            && let Ok(target) = fs::read_link(&resolved)
        {
            links += 1;
            resolved.pop();
            rest.extend(owned(&target));
        }
    }
    resolved
}

fn has_round_time(status: &fs::Metadata) -> bool {
    status.ctime_nsec() % COARSE_STEP_NS == 0
}

/// `may_be_coarse` unless another file has shown that the file system keeps fine times.
fn is_since(status: &fs::Metadata, since: FileTime, may_be_coarse: bool) -> bool {
    let error = if may_be_coarse && has_round_time(status) { COARSE_ERROR_S } else { 0 };
    (status.ctime().saturating_add(error), status.ctime_nsec()) >= since
}

/// Searches the resolved `places` of one file system, and all below them, for a change `since`.
///
/// Every write, rename and new attribute moves a change time. A working folder may be a whole disk
/// that the job has nothing to do with, so there only a change among the first
/// `entries_max` counts.
pub fn find_change(
    mounts: &Mounts,
    places: &Places,
    since: FileTime,
    entries_max: usize,
) -> Change {
    let end = Instant::now() + SEARCH_MAX;
    match search(mounts, &places.named, since, (end, usize::MAX)) {
        Change::None => {
            match search(mounts, places.working_folder.as_slice(), since, (end, entries_max)) {
                Change::Found => Change::Found,
                Change::Unknown | Change::None => Change::None,
            }
        }
        change => change,
    }
}

fn search(
    mounts: &Mounts,
    tops: &[PathBuf],
    since: FileTime,
    (end, mut entries_left): (Instant, usize),
) -> Change {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
    let mut folders = VecDeque::new();
    let points: HashSet<&Path> = mounts.iter().map(|mount| &*mount.point).collect();
    let mut search_all = || -> io::Result<Change> {
        for top in tops {
            // A path that is not there may have been deleted, which changes the folder above.
            for path in top.ancestors() {
                match fs::symlink_metadata(path) {
                    Ok(status) if is_since(&status, since, true) => return Ok(Change::Found),
                    Ok(status) if status.is_dir() && path == top => {
                        folders.push_back((top.clone(), has_round_time(&status)))
                    }
                    Ok(_) => {}
                    Err(error) => match error.kind() {
                        NotFound | NotADirectory | InvalidFilename | PermissionDenied => continue,
                        _ => return Err(error),
                    },
                }
                break;
            }
        }
        let mut verdict = Change::None;
        while let Some((folder, may_be_coarse)) = folders.pop_front() {
            let Ok(entries) = fs::read_dir(&folder) else {
                verdict = Change::Unknown;
                continue;
            };
            for entry in entries {
                let path = entry?.path();
                entries_left = entries_left.saturating_sub(1);
                if Instant::now() > end || entries_left == 0 {
                    return Ok(Change::Unknown);
                } else if points.contains(&*path) {
                    continue;
                }
                let status = fs::symlink_metadata(&path)?;
                if is_since(&status, since, may_be_coarse) {
                    return Ok(Change::Found);
                }
                folders.extend(
                    status.is_dir().then_some((path, may_be_coarse && has_round_time(&status))),
                );
            }
        }
        Ok(verdict)
    };
    search_all().unwrap_or(Change::Unknown)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// One local file system, with a server's at `nfs`.
    fn table(nfs: &Path) -> Mounts {
        let lines =
            format!("1 0 8:1 / / rw - ext4 a rw\n2 1 0:9 / {} rw - nfs b rw", nfs.display());
        Mounts::parse(lines.as_bytes())
    }

    #[test]
    fn links_are_followed_up_to_a_server_and_never_on_it() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir(top.join("nfs")).unwrap();
        symlink("./nfs", top.join("link")).unwrap();
        symlink("/elsewhere", top.join("nfs/onward")).unwrap();
        symlink("loop", top.join("loop")).unwrap();
        let resolved = |path: &str| resolve(&table(&top.join("nfs")), &top.join(path));
        assert_eq!(resolved("new/../link/onward/f"), top.join("nfs/onward/f"));
        assert_eq!(resolved("loop"), top.join("loop"));
    }

    #[test]
    fn a_change_is_found_below_a_place_and_above_one_that_has_gone() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        ["busy/deep", "quiet/nfs"].iter().for_each(|it| fs::create_dir_all(top.join(it)).unwrap());
        let changed = |path: &str| {
            let status = fs::metadata(top.join(path)).unwrap();
            (status.ctime(), status.ctime_nsec())
        };
        // The clock of files is coarse, so this goes on until it has moved.
        let before = changed("quiet/nfs");
        while changed("busy/deep") <= before {
            drop(tempfile::NamedTempFile::new_in(top.join("busy/deep")).unwrap());
        }
        let since = changed("busy/deep");
        fs::write(top.join("quiet/nfs/theirs"), "").unwrap();
        let change = |path: &str| {
            let places = Places { named: vec![top.join(path)], working_folder: None };
            find_change(&table(&top.join("quiet/nfs")), &places, since, 0)
        };
        let paths = ["busy", "busy/deep/gone", "quiet", "quiet/gone"];
        assert_eq!(paths.map(change), [Change::Found, Change::Found, Change::None, Change::None]);
    }
}
