//! The folder under test: whether it can be benchmarked, and how much room it has.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use unstall_core::Bytes;
use unstall_host::Root;
use unstall_host::mounts::Mounts;
use unstall_text::printable;

use crate::neighbour::READ_FILE;
use crate::{Workload, leftovers};

/// A folder on a file system that writes back to a device.
#[derive(Clone, Debug)]
pub struct Target {
    path: PathBuf,
    fs_type: Option<String>,
}

impl Target {
    /// Checks `path`. The error gives the reason why it cannot be benchmarked.
    pub fn open(path: &Path) -> Result<Self> {
        let name = printable(path);
        let path = path.canonicalize().with_context(|| format!("cannot use {name}"))?;
        let kind = path.metadata().with_context(|| format!("cannot use {name}"))?.file_type();
        if kind.is_block_device() || kind.is_char_device() {
            bail!(
                "{name} is a device node, and writing to it would destroy what it holds; \
                 name a folder on a mounted disk"
            );
        }
        ensure!(kind.is_dir(), "{name} is not a folder");
        let mounts = Mounts::read(&Root::live())?;
        let mount = mounts.containing(&path);
        if let Some(mount) = mount.filter(|mount| mount.is_memory()) {
            bail!(
                "{name} is on {}, which lives in memory and never writes back to a disk; \
                 name a folder on the disk to test",
                mount.fs_type
            );
        }
        Ok(Self { fs_type: mount.map(|mount| mount.fs_type.clone()), path })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The type of its file system, if the mount table shows it.
    pub fn fs_type(&self) -> Option<&str> {
        self.fs_type.as_deref()
    }

    /// Removes the scratch folders that this user's dead runs left here, and returns their paths.
    pub fn sweep(&self) -> Vec<PathBuf> {
        leftovers::sweep(&self.path)
    }

    /// The room that an ordinary user has here.
    pub fn space(&self) -> Result<Space> {
        let stat = rustix::fs::statvfs(&self.path).context("cannot read the free space")?;
        Ok(Space {
            free: Bytes(stat.f_bavail.saturating_mul(stat.f_frsize)),
            files: (stat.f_files > 0).then_some(stat.f_favail),
            // A network file system reports its transfer size here, not what a file takes.
            block: Bytes(stat.f_frsize).min(Bytes::kib(256)),
        })
    }
}

/// The room on a file system.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    /// Free space.
    pub free: Bytes,
    /// How many more files it can hold, if it has a limit.
    pub files: Option<u64>,
    /// Its unit of allocation.
    pub block: Bytes,
}

impl Space {
    /// Checks that `size` of `workload` and the neighbours' files fit, with a tenth to spare.
    pub fn check(self, workload: Workload, size: Bytes) -> Result<()> {
        let needed = (workload.footprint(size, self.block) + READ_FILE).scale(1.1);
        let what = format!("{size} of the {} workload needs", workload.name());
        ensure!(needed <= self.free, "{what} {needed} of free space, and there is {}", self.free);
        let files = workload.files(size);
        match self.files {
            Some(free) if files > free => bail!("{what} {files} free inodes, and there are {free}"),
            _ => Ok(()),
        }
    }
}
