//! A disk, its partitions, and the devices built on them.

use std::path::{Path, PathBuf};

use unstall_host::block::Disk;
use unstall_host::mounts::{Mount, Mounts};
use unstall_host::{DeviceNumber, Root};

/// A block device with a page cache of its own.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub number: DeviceNumber,
}

impl Node {
    pub fn path(&self) -> PathBuf {
        Path::new("/dev").join(self.name.replace('!', "/"))
    }
}

/// Everything whose writes end up on one disk.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// Each before the one it writes to, so the disk comes last.
    pub nodes: Vec<Node>,
    /// The disk, then the device mapper, RAID and loop devices on it.
    pub disks: Vec<String>,
}

impl Stack {
    pub fn on(root: &Root, disk: &str) -> Self {
        let mut stack = Self::default();
        stack.add(root, disk);
        stack
    }

    fn add(&mut self, root: &Root, disk: &str) {
        if self.disks.iter().any(|known| known == disk) {
            return;
        }
        self.disks.push(disk.to_owned());
        let top = Path::new("sys/block").join(disk);
        let partitions = root.names(&top).into_iter().map(|name| (top.join(&name), name));
        let partitions = partitions.filter(|(at, _)| root.join(at).join("partition").exists());
        for (folder, name) in partitions.chain([(top.clone(), disk.to_owned())]) {
            let number = root.text(folder.join("dev")).ok();
            let Some(number) = number.and_then(|text| DeviceNumber::parse(&text)) else { continue };
            let node = Node { name, number };
            for holder in root.names(folder.join("holders")).iter().chain(&loops(root, &node)) {
                self.add(root, holder);
            }
            self.nodes.push(node);
        }
    }

    /// The mounts of any of its nodes.
    pub fn mounts<'a>(&self, root: &Root, mounts: &'a Mounts) -> Vec<&'a Mount> {
        let is_here = |mount: &&Mount| {
            Disk::under(root, mounts, mount).is_some_and(|disk| self.disks.contains(&disk.name))
        };
        mounts.iter().filter(is_here).collect()
    }
}

/// The loop devices that write to `node`. The kernel does not list them as its holders.
fn loops(root: &Root, node: &Node) -> Vec<String> {
    let is_on_node = |name: &String| {
        let backing = root.text(format!("sys/block/{name}/loop/backing_file"));
        backing.is_ok_and(|path| Path::new(path.trim_end()) == node.path())
    };
    root.names("sys/block").into_iter().filter(is_on_node).collect()
}

/// Whether the disk has a medium that keeps data.
pub fn has_medium(root: &Root, disk: &str) -> bool {
    root.value::<u64>(format!("sys/block/{disk}/size")) > Some(0)
        && !["ram", "zram"].iter().any(|kind| disk.starts_with(kind))
}
