//! Creating, recognising and removing scratch folders.
//!
//! A scratch folder holds a marker file, which its janitor keeps locked. The marker is locked
//! before it is filled and removed after everything else, so a full marker that can be locked
//! means that the run is dead.
//!
//! The owner of the folder above can swap it for a link at any time. So it is opened once, and all
//! that is in it is reached through that descriptor.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use unstall_core::Bytes;
use unstall_host::Root;
use unstall_host::mounts::Mounts;
use unstall_text::printable;

use crate::noise::Noise;

const PREFIX: &str = "unstall-bench-";
const MARKER: &str = "README";
const MARKER_TEXT: &str = "Scratch files of `unstall bench`. Safe to delete once it has ended.\n";

/// A scratch folder that this process answers for.
pub(crate) struct Claim {
    pub(crate) path: PathBuf,
    pub(crate) folder: Held,
    marker: File,
}

/// An open folder.
pub(crate) struct Held(pub(crate) File);

impl Held {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let flags = (OFlags::DIRECTORY | OFlags::NOFOLLOW).bits() as i32;
        File::options().read(true).custom_flags(flags).open(path).map(Self)
    }

    /// A path that leads this process to `name` in it, wherever it has been moved.
    pub(crate) fn join(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd()).into()
    }

    pub(crate) fn id(&self) -> io::Result<(u64, u64)> {
        self.0.metadata().map(|status| (status.dev(), status.ino()))
    }
}

pub(crate) fn swapped() -> io::Error {
    io::Error::other("somebody has replaced the new folder")
}

impl Claim {
    pub(crate) fn create(parent: &Path) -> io::Result<Self> {
        let path = parent.join(format!("{PREFIX}{:08x}", Noise::new().below(1 << 32)));
        DirBuilder::new().mode(0o700).create(&path)?;
        let folder = Held::open(&path)?;
        if fs::read_dir(folder.join(""))?.next().is_some() {
            return Err(swapped());
        }
        let mark = || {
            let mut marker = File::create_new(folder.join(MARKER))?;
            // On FAT and NFS, what we create need not belong to us.
            if marker.metadata()?.uid() != folder.0.metadata()?.uid() {
                return Err(swapped());
            }
            // Where locks do not work, a sweep cannot take one either, and leaves the folder.
            let _ = marker.lock();
            marker.write_all(MARKER_TEXT.as_bytes())?;
            Ok(marker)
        };
        let marker = mark().inspect_err(|_| {
            let _ = fs::remove_file(folder.join(MARKER));
            let _ = fs::remove_dir(&path);
        })?;
        Ok(Self { path, folder, marker })
    }

    /// Takes over `path` if it is this user's scratch folder and its run is dead.
    pub(crate) fn abandoned(path: PathBuf) -> Option<Self> {
        path.file_name()?.as_bytes().strip_prefix(PREFIX.as_bytes())?;
        let folder = Held::open(&path).ok()?;
        if folder.0.metadata().ok()?.uid() != rustix::process::geteuid().as_raw() {
            return None;
        }
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        let marker = File::options().read(true).write(true).custom_flags(flags).clone();
        let marker = marker.open(folder.join(MARKER)).ok()?;
        marker.try_lock().ok()?;
        let mut text = String::new();
        (&marker).take(1024).read_to_string(&mut text).ok()?;
        (text == MARKER_TEXT).then_some(Self { path, folder, marker })
    }

    pub(crate) fn remove(self) -> io::Result<()> {
        for entry in fs::read_dir(self.folder.join(""))? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                remove_tree(&entry.path())?;
            } else if entry.file_name() != MARKER {
                fs::remove_file(entry.path())?;
            }
        }
        // NFS and FUSE keep an open file under another name, which would keep the folder too.
        drop(self.marker);
        let unmarked = fs::remove_file(self.folder.join(MARKER));
        drop(self.folder);
        match fs::remove_dir(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => unmarked.and(Err(error)),
            _ => Ok(()),
        }
    }
}

/// Removes the scratch folders of dead runs from `parent`, and returns their paths.
pub(crate) fn sweep(parent: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .filter(|path| Claim::abandoned(path.clone()).is_some_and(|c| c.remove().is_ok()))
        .collect()
}

/// Removes a folder, read-only parts included, unless something is mounted in it.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    let mounts = Mounts::read(&Root::live())?;
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    if let Some(mount) = mounts.iter().find(|mount| mount.point.starts_with(&real)) {
        return Err(io::Error::other(format!("{} is still mounted", printable(&mount.point))));
    }
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            walk(path, |path, metadata| {
                if metadata.is_dir() {
                    let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
                }
            });
            fs::remove_dir_all(path)
        }
        result => result,
    }
}

/// The data in the files under `folder`. Holes do not count.
pub(crate) fn file_bytes(folder: &Path) -> Bytes {
    let mut total = Bytes::ZERO;
    walk(folder, |_, metadata| {
        if metadata.is_file() {
            total += Bytes(metadata.len().min(metadata.blocks().saturating_mul(512)));
        }
    });
    total
}

/// Visits a tree, each folder before it is listed, without following links.
fn walk(top: &Path, mut visit: impl FnMut(&Path, &fs::Metadata)) {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        visit(&path, &metadata);
        if metadata.is_dir() {
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|e| e.path()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_sweep_takes_dead_runs_and_nothing_else() {
        let (parent, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let parent = parent.path();
        let live = Claim::create(parent).unwrap();
        let dead = Claim::create(parent).unwrap().path;
        let lookalike = parent.join("unstall-bench-results");
        fs::create_dir(&lookalike).unwrap();
        fs::write(lookalike.join(MARKER), "My results").unwrap();
        let renamed = parent.join("kept");
        fs::rename(Claim::create(parent).unwrap().path, &renamed).unwrap();
        let linked = Claim::create(elsewhere.path()).unwrap().path;
        symlink(&linked, parent.join("unstall-bench-link")).unwrap();
        symlink(&linked, dead.join("link")).unwrap();

        assert_eq!(sweep(parent), std::slice::from_ref(&dead));
        assert!(!dead.exists());
        for kept in [&live.path, &lookalike, &renamed, &linked] {
            assert!(kept.join(MARKER).exists(), "{kept:?}");
        }
    }

    #[test]
    fn a_folder_that_was_swapped_for_a_link_costs_no_other_file() {
        let (parent, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (claim, moved) = (Claim::create(parent.path()).unwrap(), parent.path().join("moved"));
        fs::write(claim.path.join("data"), "").unwrap();
        fs::write(elsewhere.path().join("data"), "").unwrap();
        fs::rename(&claim.path, &moved).unwrap();
        symlink(elsewhere.path(), &claim.path).unwrap();
        assert!(claim.remove().is_err());
        assert!(elsewhere.path().join("data").exists() && !moved.join("data").exists());
    }

    #[test]
    fn read_only_folders_are_removed_too() {
        let parent = tempfile::tempdir().unwrap();
        let claim = Claim::create(parent.path()).unwrap();
        fs::create_dir_all(claim.path.join("a/b/c")).unwrap();
        fs::set_permissions(claim.path.join("a/b"), Permissions::from_mode(0o000)).unwrap();
        claim.remove().unwrap();
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}
