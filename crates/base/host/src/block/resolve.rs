//! From a mount to what takes its writes: the disk, and the backing device (bdi) on which the kernel
//! counts its dirty pages.
//!
//! Only [`writable_layer`] looks up a mounted path, which can hang. The rest read /sys and /dev.

use std::path::Path;

use unstall_core::file_system::Family;

use super::Disk;
use crate::Root;
use crate::mounts::{Mount, Mounts};

const BDI_FOLDER: &str = "sys/class/bdi";
const BTRFS_FOLDER: &str = "sys/fs/btrfs";

/// The folder that takes an overlay's writes, as the namespace that mounted it spelled it.
pub fn upper_folder(mount: &Mount) -> Option<&Path> {
    mount.option("upperdir").map(Path::new)
}

/// The mount of an overlay's upper folder, if that can be seen from here, and otherwise `mount`.
/// `None` if the table lacks the folder's mount.
pub fn writable_layer<'a>(root: &Root, mounts: &'a Mounts, mount: &'a Mount) -> Option<&'a Mount> {
    let Some(folder) = upper_folder(mount) else { return Some(mount) };
    let upper = mounts.containing(folder);
    let is_on_server = upper.is_some_and(|upper| upper.family().is_network());
    // An upper folder is local. One that seems to be on a server is another namespace's, and
    // looking for it could hang.
    if is_on_server || !root.join(folder).exists() { Some(mount) } else { upper }
}

/// The disk that `mount` itself is on: by its number, or else by the node that was mounted.
pub fn disk(root: &Root, mount: &Mount) -> Option<Disk> {
    Disk::numbered(root, mount.device).or_else(|| Disk::named(root, &source_name(root, mount)?))
}

/// The disk that is, or has a partition, at the device node `path`.
pub fn disk_of_node(root: &Root, path: &Path) -> Option<Disk> {
    Disk::named(root, &target_name(root, path)?)
}

/// The kernel's name for the node that was mounted: `dm-0` for `/dev/mapper/vg-root`.
fn source_name(root: &Root, mount: &Mount) -> Option<String> {
    if mount.source.starts_with("/dev") { target_name(root, &mount.source) } else { None }
}

fn target_name(root: &Root, link: &Path) -> Option<String> {
    Some(root.resolve(link)?.file_name()?.to_str()?.to_owned())
}

/// The backing device of a file system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bdi {
    /// That of its disk.
    OfDisk(Disk),
    /// One of its own, named as in /sys/class/bdi.
    Own(String),
}

impl Bdi {
    /// That of `mount`; `None` if sysfs does not show it, or shows several [`Self::candidates`].
    pub fn of(root: &Root, mount: &Mount) -> Option<Self> {
        Some(match mount.family() {
            Family::Btrfs => Self::Own(Btrfs::of(root, &Btrfs::all(root), mount)?.bdi.clone()?),
            Family::FuseBlock => Self::Own(format!("{}-fuseblk", mount.device)),
            Family::Network => {
                let [only] = <[String; 1]>::try_from(Self::candidates(root, mount)).ok()?;
                Self::Own(only)
            }
            // By number alone: once a disk is unplugged, its node's name may be another's.
            _ if mount.device.is_block() => Self::OfDisk(Disk::numbered(root, mount.device)?),
            _ => Self::Own(mount.device.to_string()),
        })
    }

    /// Those that may belong to `mount`, if it is SMB, Ceph, 9p or the like.
    ///
    /// The kernel names these by type and a running number, as in `cifs-3`, and links no mount to
    /// them. The order of the mount table is no guide: shares are mounted at the same time during
    /// boot, and a new namespace lists them in another order.
    pub fn candidates(root: &Root, mount: &Mount) -> Vec<String> {
        if mount.family() != Family::Network {
            return Vec::new();
        }
        let is_of_type = |name: &String| {
            name.rsplit_once('-').is_some_and(|(fs_type, _)| fs_type == mount.fs_type)
        };
        let all = root.resolve(BDI_FOLDER).map(|folder| root.names(folder)).unwrap_or_default();
        all.into_iter().filter(is_of_type).collect()
    }
}

/// A btrfs file system, which may span several block devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Btrfs {
    /// The name of its folder in /sys/fs/btrfs.
    pub uuid: String,
    /// Such as `btrfs-2`, if the kernel links to it.
    pub bdi: Option<String>,
    /// Its block devices, which may be partitions.
    pub members: Vec<String>,
}

impl Btrfs {
    /// Every one that is mounted.
    pub fn all(root: &Root) -> Vec<Self> {
        let names = |path: &Path| root.resolve(path).map(|it| root.names(it)).unwrap_or_default();
        let read = |uuid: String| {
            let folder = Path::new(BTRFS_FOLDER).join(&uuid);
            // A missing link resolves to itself.
            let bdi = target_name(root, &folder.join("bdi")).filter(|name| name != "bdi");
            Self { uuid, bdi, members: names(&folder.join("devices")) }
        };
        names(Path::new(BTRFS_FOLDER)).into_iter().map(read).collect()
    }

    /// The one among `all` that `mount` shows.
    pub fn of<'a>(root: &Root, all: &'a [Self], mount: &Mount) -> Option<&'a Self> {
        if mount.family() != Family::Btrfs {
            return None;
        }
        let name = source_name(root, mount)?;
        all.iter().find(|it| it.members.contains(&name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::root::tests::tree;

    #[test]
    fn each_kind_of_mount_has_its_backing_device() {
        let (_keep, root) = tree(&[
            ("sys/block/sda/sda1/partition", "1\n"),
            ("sys/dev/block/8:1", "->../../block/sda/sda1"),
            ("dev/mapper/pool", "->../dm-1"),
            ("sys/fs/btrfs/a/bdi", "->../../../class/bdi/btrfs-1"),
            ("sys/fs/btrfs/a/devices/dm-1", ""),
            ("sys/fs/btrfs/b/devices/sdc", ""),
        ]);
        let mounts = Mounts::parse(
            b"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n\
              2 1 0:30 / /a rw - btrfs /dev/mapper/pool rw\n\
              3 1 0:31 / /b rw - btrfs /dev/sdc rw\n\
              4 1 8:17 / /w rw - fuseblk /dev/sdb1 rw\n\
              5 1 0:33 / /n rw - nfs server:/sda1 rw\n",
        );
        let sda = Disk { name: "sda".into(), folder: root.join("sys/block/sda") };
        let own = |name: &str| Some(Bdi::Own(name.into()));
        let found: Vec<_> = mounts.iter().map(|mount| Bdi::of(&root, mount)).collect();
        assert_eq!(
            found,
            [Some(Bdi::OfDisk(sda)), own("btrfs-1"), None, own("8:17-fuseblk"), own("0:33")]
        );
    }

    #[test]
    fn a_backing_device_named_by_type_is_known_only_if_it_is_the_only_one() {
        let files = ["cifs-7", "smb3-8", "ceph-1", "9p-1", "9p-2"]
            .map(|name| format!("sys/class/bdi/{name}/max_ratio"));
        let (_keep, root) = tree(&files.each_ref().map(|file| (file.as_str(), "100\n")));
        for (fs_type, name) in [
            ("cifs", Some("cifs-7")),
            ("smb3", Some("smb3-8")),
            ("ceph", Some("ceph-1")),
            ("9p", None),
            ("afs", None),
        ] {
            let mounts = Mounts::parse(format!("1 0 0:40 / /m rw - {fs_type} x rw").as_bytes());
            let found = Bdi::of(&root, mounts.by_id(1).unwrap());
            assert_eq!(found, name.map(|name| Bdi::Own(name.into())), "{fs_type}");
        }
    }

    #[test]
    fn an_upper_folder_is_not_looked_for_on_a_server() {
        let (_keep, root) = tree(&[("far/up/file", "")]);
        for (fs_type, layer) in [("nfs4", 2), ("ceph", 2), ("virtiofs", 1)] {
            let table = format!(
                "1 0 0:30 / /far rw - {fs_type} x rw\n2 0 0:31 / /o rw - overlay x upperdir=/far/up"
            );
            let mounts = Mounts::parse(table.as_bytes());
            let found = writable_layer(&root, &mounts, mounts.by_id(2).unwrap());
            assert_eq!(found.unwrap().id, layer, "{fs_type}");
        }
    }

    #[test]
    fn a_link_never_leads_out_of_a_copy() {
        let (_keep, root) = tree(&[
            ("sys/devices/sdq/size", "8\n"),
            ("sys/class/block/sdq", "->/sys/devices/sdq"),
            ("sys/class/block/out", "->/proc"),
            ("sys/class/block/ring", "->ring"),
        ]);
        let found = ["sdq", "out", "ring"].map(|name| Disk::named(&root, name).is_some());
        assert_eq!(found, [true, false, false]);
    }
}
