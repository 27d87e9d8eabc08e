//! When a backing device's account can be trusted, and when it is too costly to read.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use unstall_host::Root;
use unstall_host::backing::{self, Account};
use unstall_timeline::raw;

/// A reading keeps a device's writers waiting while it walks their inodes. For each so many of
/// those, one later reading is left out.
const INODES_PER_READING: u64 = 50_000;
/// For how long the answer to whether there are cgroups is reused: one sample's devices share it.
const FRESH: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Accounts {
    root: Root,
    /// Whether this kernel has been seen to add in what is charged to cgroups.
    sums_cgroups: bool,
    has_cgroups: Option<(Instant, bool)>,
    /// The readings still to be left out, by device.
    resting: HashMap<String, u64>,
}

impl Accounts {
    pub fn open(root: &Root) -> Option<Self> {
        backing::is_readable(root).then(|| Self {
            root: root.clone(),
            sums_cgroups: false,
            has_cgroups: None,
            resting: HashMap::new(),
        })
    }

    pub fn read(&mut self, bdi: &str) -> Option<raw::Backing> {
        if let Some(left) = self.resting.remove(bdi) {
            self.rest(bdi, left - 1);
            return None;
        }
        if !self.is_complete(bdi) {
            return None;
        }
        let Account { dirty, writeback, limit, cleaned, inodes } = Account::read(&self.root, bdi)?;
        self.rest(bdi, inodes / INODES_PER_READING);
        Some(raw::Backing { dirty, writeback, limit, cleaned })
    }

    fn rest(&mut self, bdi: &str, readings: u64) {
        if readings > 0 {
            self.resting.insert(bdi.to_owned(), readings);
        }
    }

    fn is_complete(&mut self, bdi: &str) -> bool {
        self.sums_cgroups = self.sums_cgroups || backing::sums_cgroups(&self.root, bdi);
        // NFS and FUSE, which are named like this, charge no write-back to cgroups.
        if self.sums_cgroups || bdi.starts_with("0:") || bdi.ends_with("-fuseblk") {
            return true;
        }
        self.has_cgroups.take_if(|(asked, _)| asked.elapsed() > FRESH);
        let ask = || (Instant::now(), backing::has_memory_cgroups(&self.root));
        !self.has_cgroups.get_or_insert_with(ask).1
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use unstall_core::Bytes;

    use super::*;

    fn machine(bdi: &str, inodes: u64, cgroups: u32, sums: bool) -> (tempfile::TempDir, Accounts) {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::at(folder.path());
        let device = root.join("sys/kernel/debug/bdi").join(bdi);
        fs::create_dir_all(&device).unwrap();
        fs::create_dir(root.join("proc")).unwrap();
        let sizes = "BdiWriteback: 1 kB\nBdiReclaimable: 2 kB\nBdiDirtyThresh: 3\nBdiWritten: 4";
        fs::write(device.join("stats"), format!("{sizes}\nb_dirty: {inodes}\n")).unwrap();
        fs::write(root.join("proc/cgroups"), format!("memory\t0\t{cgroups}\t1\n")).unwrap();
        if sums {
            fs::write(device.join("wb_stats"), "").unwrap();
        }
        (folder, Accounts::open(&root).unwrap())
    }

    #[test]
    fn an_account_that_leaves_out_cgroups_is_not_used() {
        let [writeback, dirty, limit, cleaned] = [1, 2, 3, 4].map(Bytes::kib);
        let whole = Some(raw::Backing { dirty, writeback, limit, cleaned });
        for (bdi, cgroups, sums, expected) in [
            ("8:0", 1, false, whole),
            ("8:0", 57, false, None),
            ("btrfs-1", 57, false, None),
            ("8:0", 57, true, whole),
            ("0:52", 57, false, whole),
        ] {
            let (_keep, mut accounts) = machine(bdi, 9, cgroups, sums);
            assert_eq!(accounts.read(bdi), expected, "{bdi} {cgroups} {sums}");
        }
    }

    #[test]
    fn a_device_with_many_dirty_files_is_read_less_often() {
        let (_keep, mut accounts) = machine("8:0", 2 * INODES_PER_READING, 1, true);
        let read = [(); 4].map(|()| accounts.read("8:0").is_some());
        assert_eq!(read, [true, false, false, true]);
    }
}
