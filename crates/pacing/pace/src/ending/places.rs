//! Where the job was pointed, and whether anything there has changed.

use std::collections::{HashSet, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{fs, io};

use unstall_host::mounts::{Mount, Mounts};
use unstall_host::storage::Storage;

use super::plan::Change;

/// The kernel's own limit on the links in one path.
const LINKS_MAX: u32 = 40;
/// How long one file system is searched for a change.
const SEARCH_MAX: Duration = Duration::from_secs(1);
/// Entries of the working folder to search when the job has written nothing: about a millisecond.
const GLANCE_ENTRIES: usize = 256;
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

/// A search of one file system for a change. Every write, rename and new attribute moves a time.
pub struct Search<'a> {
    pub mounts: &'a Mounts,
    pub since: FileTime,
    /// Whether the job wrote nothing and all names are durable already. Then only a write through
    /// a mapping to a file that was there before can be left.
    pub is_for_mapped_writes: bool,
}

impl Search<'_> {
    /// Searches the resolved `places`, and all below them.
    ///
    /// A working folder may be a whole disk that the job has nothing to do with, so there only a
    /// change that is found counts.
    pub fn find_change(&self, places: &Places) -> Change {
        let end = Instant::now() + SEARCH_MAX;
        let entries_max = if self.is_for_mapped_writes { GLANCE_ENTRIES } else { usize::MAX };
        match self.below(&places.named, end, usize::MAX) {
            Ok(Change::None) => {
                match self.below(places.working_folder.as_slice(), end, entries_max) {
                    Ok(Change::Unknown | Change::None) => Change::None,
                    Ok(Change::Found) => Change::Found,
                    Err(_) => Change::Unknown,
                }
            }
            Ok(change) => change,
            Err(_) => Change::Unknown,
        }
    }

    /// `may_be_coarse` unless a folder above has shown that the file system keeps fine times.
    fn is_changed(&self, status: &fs::Metadata, may_be_coarse: bool) -> bool {
        let error = if may_be_coarse && has_round_time(status) { COARSE_ERROR_S } else { 0 };
        let is_since =
            |seconds: i64, fraction| (seconds.saturating_add(error), fraction) >= self.since;
        if !self.is_for_mapped_writes {
            return is_since(status.ctime(), status.ctime_nsec());
        }
        let born = status.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
        let is_new =
            born.is_some_and(|it| (it.as_secs() as i64, it.subsec_nanos().into()) > self.since);
        status.is_file() && !is_new && is_since(status.ctime(), status.ctime_nsec())
    }

    fn below(&self, tops: &[PathBuf], end: Instant, mut entries_left: usize) -> io::Result<Change> {
        let mut folders = VecDeque::new();
        for top in tops {
            // A path that is not there may have been deleted, which changes the folder above.
            let nearest = top.ancestors().find_map(|it| status_of(it).transpose().map(|s| (it, s)));
            let Some((path, status)) = nearest else { continue };
            let status = status?;
            if self.is_changed(&status, true) {
                return Ok(Change::Found);
            } else if status.is_dir() && path == top {
                folders.push_back((top.clone(), has_round_time(&status)));
            }
        }
        let points: HashSet<&Path> = self.mounts.iter().map(|mount| &*mount.point).collect();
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
                } else if !points.contains(&*path)
                    && let Some(status) = status_of(&path)?
                {
                    if self.is_changed(&status, may_be_coarse) {
                        return Ok(Change::Found);
                    } else if status.is_dir() {
                        folders.push_back((path, may_be_coarse && has_round_time(&status)));
                    }
                }
            }
        }
        Ok(verdict)
    }
}

/// `None` if there is nothing at `path` that this user could have changed.
fn status_of(path: &Path) -> io::Result<Option<fs::Metadata>> {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
    match fs::symlink_metadata(path) {
        Ok(status) => Ok(Some(status)),
        Err(error) => match error.kind() {
            NotFound | NotADirectory | InvalidFilename | PermissionDenied => Ok(None),
            _ => Err(error),
        },
    }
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
        let before = changed("quiet").max(changed("quiet/nfs"));
        while changed("busy/deep") <= before {
            drop(tempfile::NamedTempFile::new_in(top.join("busy/deep")).unwrap());
        }
        let since = changed("busy/deep");
        fs::write(top.join("quiet/nfs/theirs"), "").unwrap();
        let change = |path: &str| {
            let places = Places { named: vec![top.join(path)], working_folder: None };
            let mounts = &table(&top.join("quiet/nfs"));
            Search { mounts, since, is_for_mapped_writes: false }.find_change(&places)
        };
        let paths = ["busy", "busy/deep/gone", "quiet", "quiet/gone"];
        assert_eq!(paths.map(change), [Change::Found, Change::Found, Change::None, Change::None]);
    }
}
