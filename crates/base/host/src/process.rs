//! Other processes, as /proc shows them: their children, their I/O and their open files.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{fs, io};

use unstall_core::Bytes;

use crate::Root;
use crate::root::field;

/// This process's id in the namespace of /proc, which need not be its own.
pub fn own_id(root: &Root) -> Option<u32> {
    fs::read_link(root.join("proc/self")).ok()?.to_str()?.parse().ok()
}

fn numbers(root: &Root, folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The id of every process.
pub fn ids(root: &Root) -> impl Iterator<Item = u32> + use<> {
    numbers(root, "proc")
}

/// The id of each thread of `pid`.
pub fn threads(root: &Root, pid: u32) -> impl Iterator<Item = u32> + use<> {
    numbers(root, &format!("proc/{pid}/task"))
}

/// The process's short name.
pub fn name(root: &Root, pid: u32) -> Option<String> {
    Some(root.text(format!("proc/{pid}/comm")).ok()?.trim_end_matches('\n').to_owned())
}

/// Whether the process exists and is not just waiting to be reaped.
pub fn is_alive(root: &Root, pid: u32) -> bool {
    let status = root.text(format!("proc/{pid}/status")).unwrap_or_default();
    let has_threads = field::<u32>(&status, "Threads").is_some_and(|threads| threads > 1);
    field(&status, "State").is_some_and(|state: char| has_threads || !matches!(state, 'Z' | 'X'))
}

/// Lists the descendants of a process.
#[derive(Debug)]
pub struct Family {
    ancestor: u32,
    /// Without the kernel's lists of children, every process on the machine has to be read.
    has_lists: bool,
}

impl Family {
    /// Of process `ancestor`.
    pub fn of(root: &Root, ancestor: u32) -> Self {
        let list = format!("proc/{ancestor}/task/{ancestor}/children");
        Self { ancestor, has_lists: root.join(list).exists() }
    }

    /// The ancestor, then its descendants as they are now.
    pub fn members(&self, root: &Root) -> Vec<u32> {
        let mut by_parent: HashMap<u32, Vec<u32>> = HashMap::new();
        if !self.has_lists {
            for pid in numbers(root, "proc") {
                let stat = root.text(format!("proc/{pid}/stat")).unwrap_or_default();
                let parent = stat.rsplit(") ").next().and_then(|rest| rest.split(' ').nth(1));
                by_parent
                    .entry(parent.and_then(|p| p.parse().ok()).unwrap_or(0))
                    .or_default()
                    .push(pid);
            }
        }
        let mut members = vec![self.ancestor];
        let mut known = HashSet::from([self.ancestor]);
        let mut next = 0;
        while let Some(&pid) = members.get(next) {
            next += 1;
            let children = match self.has_lists {
                true => listed_children(root, pid),
                false => by_parent.remove(&pid).unwrap_or_default(),
            };
            members.extend(children.into_iter().filter(|&child| known.insert(child)));
        }
        members
    }
}

fn listed_children(root: &Root, pid: u32) -> Vec<u32> {
    let mut children = Vec::new();
    for thread in numbers(root, &format!("proc/{pid}/task")) {
        let list = root.text(format!("proc/{pid}/task/{thread}/children")).unwrap_or_default();
        children.extend(list.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
    }
    children
}

/// What a process and its reaped children have done to storage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Io {
    /// Read from devices.
    pub read: Bytes,
    /// Dirtied in the page cache, or written directly.
    pub dirtied: Bytes,
    /// Dirty data that it truncated or deleted before it was written.
    pub cancelled: Bytes,
    /// Passed to `write` and its like, whether for a file, a pipe or a socket.
    pub output: Bytes,
}

impl Io {
    /// Fails with `PermissionDenied` for another user's process or a setuid one.
    pub fn read(root: &Root, pid: u32) -> io::Result<Self> {
        Self::parse(&root.text(format!("proc/{pid}/io"))?)
    }

    /// Of one thread of `pid`, without any children.
    #[doc(hidden)]
    pub fn of_thread(root: &Root, pid: u32, thread: u32) -> io::Result<Self> {
        Self::parse(&root.text(format!("proc/{pid}/task/{thread}/io"))?)
    }

    fn parse(text: &str) -> io::Result<Self> {
        let size = |key| field(text, key).map(Bytes).ok_or(io::ErrorKind::InvalidData);
        Ok(Self {
            read: size("read_bytes")?,
            dirtied: size("write_bytes")?,
            cancelled: size("cancelled_write_bytes")?,
            output: size("wchar")?,
        })
    }

    /// What has been added since `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            read: self.read - earlier.read,
            dirtied: self.dirtied - earlier.dirtied,
            cancelled: self.cancelled - earlier.cancelled,
            output: self.output - earlier.output,
        }
    }
}

/// A file descriptor in some process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// The process.
    pub pid: u32,
    /// The number there.
    pub fd: u32,
}

/// The state of an open file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DescriptorState {
    /// The file offset.
    pub position: u64,
    /// Whether its writes bypass the page cache.
    pub direct: bool,
    /// Whether it holds a lease, which anyone else's `open` would break.
    pub leased: bool,
    /// Whether it holds a lock or a lease.
    pub locked: bool,
}

impl Descriptor {
    /// Those that `pid` has open.
    pub fn all(root: &Root, pid: u32) -> Vec<Self> {
        numbers(root, &format!("proc/{pid}/fd")).map(|fd| Self { pid, fd }).collect()
    }

    /// Those that `pid` has open for writing.
    pub fn writable(root: &Root, pid: u32) -> Vec<Self> {
        let is_writable = |this: &Self| {
            let link = fs::symlink_metadata(this.link(root));
            link.is_ok_and(|link| link.permissions().mode() & 0o200 != 0)
        };
        Self::all(root, pid).into_iter().filter(is_writable).collect()
    }

    /// The link that leads to the file itself, whatever has become of its name.
    pub fn link(self, root: &Root) -> PathBuf {
        root.join(format!("proc/{}/fd/{}", self.pid, self.fd))
    }

    /// The file's present name.
    pub fn path(self, root: &Root) -> Option<PathBuf> {
        fs::read_link(self.link(root)).ok()
    }

    /// Its state, or `None` if it has been closed.
    pub fn state(self, root: &Root) -> Option<DescriptorState> {
        let info = self.info(root)?;
        Some(DescriptorState {
            position: info.position()?,
            direct: info.flags()? & libc::O_DIRECT != 0,
            leased: info.0.contains(" LEASE "),
            locked: info.0.contains("\nlock:"),
        })
    }

    /// Its file in fdinfo, or `None` if it has been closed.
    #[doc(hidden)]
    pub fn info(self, root: &Root) -> Option<DescriptorInfo> {
        root.text(format!("proc/{}/fdinfo/{}", self.pid, self.fd)).ok().map(DescriptorInfo)
    }
}

/// What fdinfo says of an open file.
#[doc(hidden)]
#[derive(Debug)]
pub struct DescriptorInfo(String);

impl DescriptorInfo {
    /// The file offset.
    pub fn position(&self) -> Option<u64> {
        field(&self.0, "pos")
    }

    /// Those of `open`.
    pub fn flags(&self) -> Option<i32> {
        i32::from_str_radix(&field::<String>(&self.0, "flags")?, 8).ok()
    }

    /// The id of the mount that it was opened through.
    pub fn mount(&self) -> Option<u64> {
        field(&self.0, "mnt_id")
    }
}

/// The files that `pid` has mapped shared and writable.
pub fn mapped_for_writing(root: &Root, pid: u32) -> Vec<PathBuf> {
    let maps = root.bytes(format!("proc/{pid}/maps")).unwrap_or_default();
    let path = |line: &[u8]| {
        let access = line.split(|&byte| byte == b' ').nth(1)?;
        let start = line.iter().position(|&byte| byte == b'/')?;
        matches!(access, [_, b'w', _, b's']).then(|| OsStr::from_bytes(&line[start..]).into())
    };
    let mut paths: Vec<PathBuf> = maps.split(|&byte| byte == b'\n').filter_map(path).collect();
    paths.dedup();
    paths
}

/// The inodes that anyone holds a lease on. This pauses file locking machine-wide: ask rarely.
pub fn leased_inodes(root: &Root) -> HashSet<u64> {
    // Each read finds its place by count, and so skips a lock if an earlier one has gone meanwhile.
    // Whole pages make that rare.
    let locks = std::fs::File::open(root.join("proc/locks")).map(io::BufReader::new);
    let lines = locks.into_iter().flat_map(|locks| io::BufRead::lines(locks).map_while(Result::ok));
    let inode =
        |line: &str| line.split(' ').find_map(|word| word.splitn(3, ':').nth(2)?.parse().ok());
    lines.filter(|line| line.contains(" LEASE ")).filter_map(|line| inode(&line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::root::tests::tree;

    #[test]
    fn descendants_are_found_with_and_without_lists_of_children() {
        let (_keep, lists) = tree(&[
            ("proc/5/task/5/children", "6 "),
            ("proc/6/task/6/children", ""),
            ("proc/6/task/7/children", "8 5 "),
        ]);
        assert_eq!(Family::of(&lists, 5).members(&lists), [5, 6, 8]);
        let (_keep, plain) = tree(&[
            ("proc/6/stat", "6 (a) S 9 b) S 5 0"),
            ("proc/8/stat", "8 (c) R 6 0"),
            ("proc/9/stat", "9 (d) R 1 0"),
        ]);
        assert_eq!(Family::of(&plain, 5).members(&plain), [5, 6, 8]);
    }

    #[test]
    fn leases_and_shared_mappings_are_read() {
        let lease = "1: LEASE  ACTIVE    WRITE 5 08:01:42 0 EOF\n";
        let (_keep, root) = tree(&[
            ("proc/5/fdinfo/3", &format!("pos:\t7\nflags:\t0100001\nlock:\t{lease}")),
            ("proc/locks", &format!("{lease}2: POSIX  ADVISORY  WRITE 5 08:01:43 0 EOF\n")),
            (
                "proc/5/maps",
                "1-2 rw-s 0 08:01 9   /a b\n2-3 rw-p 0 08:01 9  /c\n3-4 rw-s 0 0:0 0\n",
            ),
        ]);
        let state = Descriptor { pid: 5, fd: 3 }.state(&root);
        assert_eq!(
            state,
            Some(DescriptorState { position: 7, direct: false, leased: true, locked: true })
        );
        assert_eq!(leased_inodes(&root), HashSet::from([42]));
        assert_eq!(mapped_for_writing(&root, 5), [PathBuf::from("/a b")]);
    }
}
