//! The kernel's write-back account of each backing device. It is in debugfs, so it takes root.

use unstall_core::Bytes;

use crate::Root;
use crate::root::field;

const FOLDER: &str = "sys/kernel/debug/bdi";

/// One backing device. Each processor may hold back a few dozen pages of each figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Account {
    /// Waiting to be sent to the device.
    pub dirty: Bytes,
    /// Sent, and not finished.
    pub writeback: Bytes,
    /// Its share of the host's limit.
    pub limit: Bytes,
    /// Written back so far.
    pub cleaned: Bytes,
    /// The dirty inodes, which the kernel walks under a lock for each reading.
    pub inodes: u64,
}

impl Account {
    /// Of the backing device `name`, such as `8:0` or `btrfs-1`. See [`sums_cgroups`] for whether
    /// it is complete.
    pub fn read(root: &Root, name: &str) -> Option<Self> {
        Self::parse(&root.text(format!("{FOLDER}/{name}/stats")).ok()?)
    }

    fn parse(text: &str) -> Option<Self> {
        let size = |key| field::<u64>(text, key)?.checked_mul(1024).map(Bytes);
        let lists = ["b_dirty", "b_io", "b_more_io", "b_dirty_time"];
        Some(Self {
            dirty: size("BdiReclaimable")?,
            writeback: size("BdiWriteback")?,
            limit: size("BdiDirtyThresh")?,
            cleaned: size("BdiWritten")?,
            inodes: lists.iter().filter_map(|key| field(text, key)).fold(0, u64::saturating_add),
        })
    }

    /// Dirty plus writeback.
    pub fn backlog(&self) -> Bytes {
        self.dirty + self.writeback
    }
}

/// Whether debugfs is mounted, and this process may read it.
pub fn is_readable(root: &Root) -> bool {
    root.join(FOLDER).is_dir()
}

/// Whether the account of `name` includes what is charged to cgroups. It does since the kernel has
/// had `wb_stats`; before that, it is complete only without [`has_memory_cgroups`].
pub fn sums_cgroups(root: &Root, name: &str) -> bool {
    root.join(format!("{FOLDER}/{name}/wb_stats")).exists()
}

/// Whether write-back may be charged to a cgroup other than the root.
pub fn has_memory_cgroups(root: &Root) -> bool {
    let table = root.text("proc/cgroups").unwrap_or_default();
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.any(|row| matches!(row[..], ["memory", "0", groups, "1"] if groups != "1"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::root::tests::tree;

    #[test]
    fn an_account_is_read_whole_or_not_at_all() {
        let text = "BdiWriteback:   4 kB\nBdiReclaimable:   8 kB\nBdiDirtyThresh:  64 kB\n\
            DirtyThresh: 900 kB\nBdiWritten: 32 kB\nb_dirty: 1\nb_io: 2\nb_dirty_time: 4\n";
        let [writeback, dirty, limit, cleaned] = [4, 8, 64, 32].map(Bytes::kib);
        let account = Account { dirty, writeback, limit, cleaned, inodes: 7 };
        assert_eq!(Account::parse(text), Some(account));
        assert_eq!(Account::parse(&text[..30]), None);
        assert_eq!(Account::parse(&text.replace("64", &u64::MAX.to_string())), None);
    }

    #[test]
    fn only_version_2_memory_cgroups_divide_write_back() {
        for (row, divides) in
            [("0\t57\t1", true), ("0\t1\t1", false), ("4\t57\t1", false), ("0\t57\t0", false)]
        {
            let (_keep, root) = tree(&[("proc/cgroups", &format!("memory\t{row}\n"))]);
            assert_eq!(has_memory_cgroups(&root), divides, "{row}");
        }
    }
}
