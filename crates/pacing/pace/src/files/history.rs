//! What a driver keeps about the job's files, for the closing sync and the report.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use unstall_core::Bytes;
use unstall_host::file::FileId;
use unstall_host::mounts::Mounts;

use crate::Failure;
use crate::ending::syncfs_reports_errors;
use crate::volume::Volume;

/// Files whose errors are looked up by name at the end, so that a failure can name them.
const NAMED_MAX: usize = 1024;
/// The same where `syncfs` would miss an error, or not reach the files. This bounds memory.
const NAMED_MAX_WITHOUT_SYNCFS: usize = 65_536;
/// More would only bury the first.
const FAILURES_MAX: usize = 16;

#[derive(Debug, Default)]
pub struct History {
    /// Everything that was seen to be dirtied.
    pub seen: Bytes,
    /// What was added to known files and was clean again at the next look, as under `O_DSYNC`.
    pub went_by: Bytes,
    /// The part of those two that is only presumed to be the job's, and so proves nothing.
    pub presumed: Bytes,
    pub volumes: Vec<Arc<Volume>>,
    /// The first files that were written, and every raw device.
    pub named: HashMap<FileId, PathBuf>,
    /// Whether there were more than those.
    pub has_unnamed: bool,
    /// Whether writes went unpaced because their file system was nearly full.
    pub was_short_of_space: bool,
    pub failures: Vec<Failure>,
}

impl History {
    pub fn add_volume(&mut self, volume: &Arc<Volume>) {
        if !self.volumes.iter().any(|known| Arc::ptr_eq(known, volume)) {
            self.volumes.push(Arc::clone(volume));
        }
    }

    pub fn name(&mut self, id: FileId, path: &Path, volume: &Volume) {
        let is_covered = syncfs_reports_errors() && !volume.storage.is_fuse();
        let most = if is_covered { NAMED_MAX } else { NAMED_MAX_WITHOUT_SYNCFS };
        if self.named.len() < most || volume.is_raw {
            self.named.entry(id).or_insert_with(|| path.to_owned());
        } else {
            self.has_unnamed |= !self.named.contains_key(&id);
        }
    }

    pub fn rename(&mut self, id: FileId, path: &Path) {
        if let Some(name) = self.named.get_mut(&id) {
            path.clone_into(name);
        }
    }

    pub fn fail(&mut self, path: &Path, error: io::Error) {
        if self.failures.len() < FAILURES_MAX && !self.failures.iter().any(|it| it.path == path) {
            self.failures.push(Failure { path: path.to_owned(), error });
        }
    }

    /// Notes the failure of a sync of the first volume, which names no file.
    pub fn fail_volume(&mut self, error: io::Error) {
        let mount = self.volumes.first().and_then(|volume| volume.mount.as_ref());
        self.fail(&mount.map(|mount| mount.point.clone()).unwrap_or_default(), error);
    }

    /// The files that are known by name on `volume`.
    pub fn files_on(&self, volume: &Volume) -> impl Iterator<Item = (FileId, &Path)> {
        let device = volume.device;
        self.named
            .iter()
            .filter(move |(id, _)| id.device == device)
            .map(|(&id, path)| (id, &**path))
    }

    pub fn has_raw_device(&self) -> bool {
        self.volumes.iter().any(|volume| volume.is_raw)
    }

    /// Whether any file system that was written to is still mounted.
    pub fn is_mounted(&self, mounts: &Mounts) -> bool {
        let mut own = self.volumes.iter().filter_map(|volume| volume.mount.as_ref());
        own.any(|own| mounts.iter().any(|mount| mount.device == own.device))
    }
}
