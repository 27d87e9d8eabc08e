//! What to flush, device by device.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use unstall_host::block::{Disk, is_removable};
use unstall_host::mounts::{Mount, Mounts};
use unstall_host::storage::Storage;
use unstall_host::{DeviceNumber, Root, process};

use crate::step::{Action, Step};
use crate::topology::{self, Node, Stack};

/// What a target is. Targets are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A USB disk, an SD card or another removable medium.
    Removable,
    /// Any other local disk or file system.
    Fixed,
    /// One that depends on a server, and may never answer.
    Remote,
    /// A file system that is never written to a device.
    Memory,
    /// All that only `sync` reaches: mounts that are hidden, forbidden or in other namespaces.
    Rest,
}

/// A disk, or a file system whose disk cannot be seen.
#[derive(Clone, Debug)]
pub struct Target {
    /// The disk's name, or else the file system's type.
    pub name: String,
    /// What it is.
    pub kind: Kind,
    /// Where the file systems to flush are mounted.
    pub points: Vec<PathBuf>,
    /// Whether to find out if it can be unplugged.
    pub(crate) may_be_unplugged: bool,
    pub(crate) stack: Stack,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) steps: Vec<Step>,
}

impl Target {
    fn new(name: &str, kind: Kind) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            points: Vec::new(),
            may_be_unplugged: kind == Kind::Removable,
            stack: Stack::default(),
            mounts: Vec::new(),
            steps: Vec::new(),
        }
    }

    fn disk(root: &Root, name: &str) -> Self {
        let stack = Stack::on(root, name);
        let kind = match ["nbd", "rbd", "drbd"].iter().any(|driver| name.starts_with(driver)) {
            true => Kind::Remote,
            false if is_removable(root, name) => Kind::Removable,
            false => Kind::Fixed,
        };
        Self { stack, ..Self::new(name, kind) }
    }

    fn diskless(mount: &Mount) -> Self {
        let kind = match Storage::of(mount) {
            Storage::Memory => Kind::Memory,
            storage if storage.is_local() => Kind::Fixed,
            _ => Kind::Remote,
        };
        Self::new(&mount.fs_type, kind)
    }

    /// Takes on `mounts`, with one step for each file system among them.
    fn cover(&mut self, table: &Mounts, mounts: &[&Mount]) {
        let mut seen = HashSet::new();
        let is_visible = |mount: &Mount| table.containing(&mount.point) == Some(mount);
        let (visible, hidden): (Vec<&Mount>, Vec<_>) = mounts.iter().partition(|m| is_visible(m));
        for (list, action) in [(visible, Action::FileSystem), (hidden, Action::Hidden)] {
            for mount in list.into_iter().filter(|mount| seen.insert(mount.device)) {
                self.points.push(mount.point.clone());
                self.steps.push(Step { action, path: mount.point.clone() });
            }
        }
        self.mounts = mounts.iter().copied().cloned().collect();
    }

    /// Adds a step for each of the disk's nodes. A forbidden one matters only if no file system
    /// stands in for it.
    fn cover_nodes(&mut self, path_of: impl Fn(&Node) -> PathBuf) {
        let is_mounted = !self.mounts.is_empty();
        for node in &self.stack.nodes {
            let path = path_of(node);
            let is_required = !is_mounted && node.name == self.name;
            if is_required || is_readable(&path) {
                self.steps.push(Step { action: Action::Device(node.number), path });
            }
        }
    }
}

/// The targets of one drain.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) targets: Vec<Target>,
}

impl Plan {
    /// Every device, removable ones first. No mount is touched in finding them.
    pub fn everything(root: &Root) -> io::Result<Self> {
        let table = Mounts::read(root)?;
        let mut disks = root.names("sys/block");
        disks.retain(|name| topology::has_medium(root, name));
        let mut disks: Vec<_> = disks.iter().map(|name| Target::disk(root, name)).collect();
        // What is built on a disk is drained with that disk.
        let upper: HashSet<_> = disks.iter().flat_map(|d| d.stack.disks[1..].to_vec()).collect();
        disks.retain(|disk| !upper.contains(&disk.name));

        let (mut targets, mut covered) = (Vec::new(), HashSet::new());
        for mut disk in disks {
            let mounts = disk.stack.mounts(root, &table);
            covered.extend(mounts.iter().map(|mount| mount.device));
            let is_wanted = match mounts.is_empty() {
                true => disk.stack.nodes.last().is_some_and(|node| is_readable(&node.path())),
                false => mounts.iter().any(|mount| is_writable(mount)),
            };
            if is_wanted || disk.kind == Kind::Removable {
                disk.cover(&table, &mounts);
                disk.cover_nodes(Node::path);
                targets.push(disk);
            }
        }
        for mount in table.iter().filter(|mount| !mount.is_memory() && is_writable(mount)) {
            if covered.insert(mount.device) {
                let mut target = Target::diskless(mount);
                target.cover(&table, &siblings(&table, mount));
                targets.push(target);
            }
        }
        targets.push(Self::rest());
        targets.sort_by_key(|target| target.kind);
        Ok(Self { targets })
    }

    /// The file system that holds a file or a folder, or all of the disk that a device is part of.
    pub fn of(root: &Root, path: &Path) -> io::Result<Self> {
        let path = fs::canonicalize(path)?;
        let (table, status) = (Mounts::read(root)?, fs::metadata(&path)?);
        if status.file_type().is_block_device() {
            let number = DeviceNumber::from_raw(status.rdev());
            let disk = Disk::numbered(root, number).filter(|disk| {
                root.value::<u64>(format!("sys/block/{}/size", disk.name)) > Some(0)
            });
            let disk = disk.ok_or_else(|| io::Error::other("no disk is behind this device"))?;
            // What gets unplugged is the disk below a device mapper or RAID device.
            let may_be_unplugged = root.names(format!("sys/block/{}/slaves", disk.name)).is_empty();
            let mut target = Target { may_be_unplugged, ..Target::disk(root, &disk.name) };
            target.cover(&table, &target.stack.mounts(root, &table));
            target
                .cover_nodes(|node| if node.number == number { path.clone() } else { node.path() });
            // Another partition's file system does not stand in for the one that was asked about.
            let action = Action::Device(number);
            let is_whole = target
                .stack
                .nodes
                .iter()
                .any(|node| node.number == number && node.name == target.name);
            let is_mounted =
                target.mounts.iter().any(|mount| mount.device == number || mount.source == path);
            if !is_whole && !is_mounted && !target.steps.iter().any(|step| step.action == action) {
                target.steps.push(Step { action, path });
                target.points.clear();
            }
            return Ok(Self { targets: vec![target] });
        }
        if !status.is_dir() && !status.is_file() {
            return Err(io::Error::other("not a file, a folder or a block device"));
        }
        let mount = table.containing(&path);
        let mount = mount.ok_or_else(|| io::Error::other("it is on no mount that is listed"))?;
        let mut target = match Disk::under(root, &table, mount) {
            Some(disk) => Target::disk(root, &disk.name),
            None => Target::diskless(mount),
        };
        target.points = vec![mount.point.clone()];
        target.mounts = siblings(&table, mount).into_iter().cloned().collect();
        if target.kind == Kind::Memory {
            return Ok(Self { targets: vec![target] });
        }
        // Opening a file would break a lease on it, and its folder serves as well.
        let is_leased = status.is_file() && process::leased_inodes(root).contains(&status.ino());
        let ways = path.ancestors().take_while(|way| way.starts_with(&mount.point));
        let way = ways.skip(is_leased.into()).find(|way| is_readable(way));
        target.steps.push(match way {
            Some(way) => Step { action: Action::FileSystem, path: way.to_owned() },
            None => Step { action: Action::Hidden, path },
        });
        if Storage::of(mount) == Storage::FuseBlock {
            // Its server writes to the page cache of the device.
            target.cover_nodes(Node::path);
        }
        Ok(Self { targets: vec![target] })
    }

    pub(crate) fn rest() -> Target {
        let steps = vec![Step { action: Action::Machine, path: "/".into() }];
        Target { steps, ..Target::new("sync", Kind::Rest) }
    }
}

fn siblings<'a>(table: &'a Mounts, mount: &Mount) -> Vec<&'a Mount> {
    table.iter().filter(|other| other.device == mount.device).collect()
}

/// Also true of a read-only view of a file system that is written through another.
fn is_writable(mount: &Mount) -> bool {
    mount.options.iter().any(|option| option == "rw")
}

fn is_readable(path: &Path) -> bool {
    rustix::fs::access(path, Access::READ_OK).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::machine;

    #[test]
    fn each_file_system_is_listed_once_under_its_disk_and_removable_disks_come_first() {
        let (_keep, root) = machine(&[]);
        let targets = Plan::everything(&root).unwrap().targets;
        let lines: Vec<_> =
            targets.iter().map(|t| format!("{} {:?} {:?}", t.name, t.kind, t.points)).collect();
        let expected = [
            r#"sdb Removable ["/media/stick", "/media/secret"]"#,
            r#"sda Fixed ["/"]"#,
            r#"nfs Remote ["/net"]"#,
            "sync Rest []",
        ];
        assert_eq!(lines, expected);
        let nodes: Vec<_> = targets[0].stack.nodes.iter().map(|node| &node.name).collect();
        assert_eq!(nodes, ["sdb1", "dm-0", "sdb2", "sdb"]);
    }

    #[test]
    fn a_covered_mount_is_not_mistaken_for_the_one_on_top() {
        let table = "1 0 8:0 / /a rw - ext4 /dev/sda rw\n2 1 0:9 / /a rw - tmpfs none rw\n";
        let (_keep, root) = machine(&[("proc/self/mountinfo", table)]);
        let targets = Plan::everything(&root).unwrap().targets;
        assert_eq!(targets[1].steps[0].action, Action::Hidden);
    }
}
