//! What stands between a disk and being pulled out.

use std::path::{Path, PathBuf};

use unstall_host::Root;
use unstall_host::block::usb_plug;
use unstall_host::mounts::Mounts;

use crate::topology::Stack;
use crate::{Process, Target};

/// A reason not to call a disk safe to unplug.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// A file system on it is mounted here.
    Mounted(PathBuf),
    /// This device mapper, RAID or loop device is built on it.
    Holder(String),
    /// This part of it is swap.
    Swap(PathBuf),
    /// This program has it, or a file on it, open for writing.
    Open(Process),
    /// The kernel has given it to somebody unseen, such as a mount in another namespace.
    Claimed,
    /// A flush failed, or could not be asked for.
    NotFlushed,
    /// Some processes, or the kernel's tables, cannot be seen from here.
    Unseen,
}

/// The uses that the kernel lists of the disk and of others on its plug, in the order in which to end them.
pub fn listed_uses(root: &Root, target: &Target) -> Vec<Obstacle> {
    let Ok(table) = Mounts::read(root) else { return vec![Obstacle::Unseen] };
    // Read afresh: a long drain leaves time to unmount, and to mount.
    let plug = usb_plug(root, &target.name);
    let mut disks = root.names("sys/block");
    disks.retain(|disk| *disk != target.name && plug.is_some() && usb_plug(root, disk) == plug);
    disks.insert(0, target.name.clone());
    disks.iter().flat_map(|disk| uses_of(root, &table, disk)).collect()
}

fn uses_of(root: &Root, table: &Mounts, disk: &str) -> Vec<Obstacle> {
    let stack = Stack::on(root, disk);
    let mounts = stack.mounts(root, table);
    let swaps = root.text("proc/swaps").unwrap_or_default();
    let swaps = swaps.lines().filter_map(|line| line.split_whitespace().next()).map(Path::new);
    let swaps = swaps.filter(|&path| stack.nodes.iter().any(|node| node.path() == path));
    (mounts.iter().rev().map(|mount| Obstacle::Mounted(mount.point.clone())))
        .chain(swaps.map(|path| Obstacle::Swap(path.to_owned())))
        .chain(stack.disks[1..].iter().rev().cloned().map(Obstacle::Holder))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Plan;
    use crate::fixture::machine;

    #[test]
    fn every_use_of_every_partition_is_an_obstacle() {
        let (_keep, root) = machine(&[
            ("proc/swaps", "Filename Type\n/dev/sdb1 partition\n/dev/sdb11 partition\n"),
            ("sys/block/loop3/loop/backing_file", "/dev/sdb\n"),
        ]);
        let stick = &Plan::everything(&root).unwrap().targets[0];
        let expected = [
            Obstacle::Mounted("/media/secret".into()),
            Obstacle::Mounted("/media/stick".into()),
            Obstacle::Swap("/dev/sdb1".into()),
            Obstacle::Holder("loop3".into()),
            Obstacle::Holder("dm-0".into()),
        ];
        assert_eq!(listed_uses(&root, stick), expected);
    }

    #[test]
    fn an_idle_card_cannot_be_unplugged_while_the_readers_other_slot_is_in_use() {
        let (_keep, root) = machine(&[
            ("sys/devices/usb1/sdc/dev", "8:32"),
            ("sys/devices/usb1/sdc/size", "100"),
            ("sys/block/sdc", "->../devices/usb1/sdc"),
        ]);
        let plan = Plan::everything(&root).unwrap();
        let card = plan.targets.iter().find(|target| target.name == "sdc").unwrap();
        assert!(listed_uses(&root, card).contains(&Obstacle::Mounted("/media/stick".into())));
    }
}
