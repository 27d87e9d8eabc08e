//! What tells one device from another: in this boot, and across boots.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use unstall_host::Root;
use unstall_host::block::resolve::{Bdi, Btrfs};
use unstall_host::mounts::Mount;

/// Where a stable name was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A device-mapper device's UUID.
    DmUuid,
    /// An md array's UUID.
    MdUuid,
    /// An NVMe namespace's world-wide name.
    Wwid,
    /// A SCSI or SATA disk's world-wide name.
    ScsiWwid,
    /// A virtio disk's serial number.
    Serial,
    /// An SD or MMC card's identification register.
    CardId,
    /// The file behind a loop device.
    BackingFile,
    /// The serial number of the USB device that the disk is in.
    UsbSerial,
    /// A btrfs file system's UUID.
    BtrfsUuid,
    /// An NFS server's address, and its id for the file system.
    NfsVolume,
}

impl Source {
    const BEST_FIRST: [Self; 7] = [
        Self::DmUuid,
        Self::MdUuid,
        Self::Wwid,
        Self::ScsiWwid,
        Self::Serial,
        Self::CardId,
        Self::BackingFile,
    ];

    /// The file under the disk's folder that holds the name.
    pub(crate) fn attribute(self) -> Option<&'static str> {
        Some(match self {
            Self::DmUuid => "dm/uuid",
            Self::MdUuid => "md/uuid",
            Self::Wwid => "wwid",
            Self::ScsiWwid => "device/wwid",
            Self::Serial => "serial",
            Self::CardId => "device/cid",
            Self::BackingFile => "loop/backing_file",
            Self::UsbSerial | Self::BtrfsUuid | Self::NfsVolume => return None,
        })
    }
}

/// A name that survives a reboot and a replug. The device chooses it, so it can be any text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stable {
    /// Where it was read.
    pub source: Source,
    /// The name.
    pub value: String,
    /// The size, where the name is that of a reader or enclosure rather than of what is in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sectors: Option<u64>,
}

/// A disk, or the write-back queue (bdi) of a file system that has its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Its name across boots, if it has one.
    pub stable: Option<Stable>,
    /// The kernel's count of attached media, never repeated in a boot. Since Linux 5.15.
    pub diskseq: Option<u64>,
    /// Failing that, the inode of its sysfs folder, which is new after a replug.
    pub inode: Option<u64>,
    /// Whether it is a file system's own bdi, named as in /sys/class/bdi.
    pub own_bdi: bool,
}

impl Identity {
    /// Of the whole disk called `name`, such as `sdb`; `None` if there is none.
    pub fn of(root: &Root, name: &str) -> Option<Self> {
        let folder = root.join("sys/class/block").join(name);
        let folder = fs::canonicalize(folder).ok().filter(|at| !at.join("partition").exists())?;
        let own = Source::BEST_FIRST.into_iter().find_map(|source| {
            Some(Stable {
                source,
                value: name_in(&folder.join(source.attribute()?))?,
                sectors: None,
            })
        });
        let diskseq = number_in(&folder.join("diskseq"));
        let inode = if diskseq.is_none() { inode(&folder) } else { None };
        // Many USB bridges give every disk the same world-wide name.
        Some(Self { stable: usb(&folder).or(own), diskseq, inode, own_bdi: false })
    }

    /// Of the bdi called `name`, such as `btrfs-2` or `0:53`; `None` if there is none.
    pub fn of_bdi(root: &Root, name: &str) -> Option<Self> {
        let inode = Some(inode(&root.join("sys/class/bdi").join(name))?);
        let btrfs = Btrfs::all(root).into_iter().find(|it| it.bdi.as_deref() == Some(name));
        let stable =
            btrfs.map(|it| Stable { source: Source::BtrfsUuid, value: it.uuid, sectors: None });
        let stable = stable.or_else(|| crate::nfs::stable(root, name));
        Some(Self { stable, diskseq: None, inode, own_bdi: true })
    }

    /// The name and identity of whatever holds the `bdi/` settings that govern writes to `mount`:
    /// the file system's own bdi for btrfs, NFS and FUSE, and otherwise the disk.
    pub fn of_mount(root: &Root, mount: &Mount) -> Option<(String, Self)> {
        match Bdi::of(root, mount)? {
            Bdi::Own(name) => Self::of_bdi(root, &name).map(|identity| (name, identity)),
            Bdi::OfDisk(disk) => Self::of(root, &disk.name).map(|identity| (disk.name, identity)),
        }
    }

    /// Whether both, taken in one boot, are the same attachment of the same device.
    pub fn is_same(&self, other: &Self) -> bool {
        // A loop device's file can be renamed or deleted while it stays attached.
        let is_by = |source, it: &Self| it.stable.as_ref().is_some_and(|s| s.source == source);
        let renamed =
            self.diskseq.is_some() && [self, other].iter().all(|it| is_by(Source::BackingFile, it));
        // An NFS mount can move to another server, and has no name in another network namespace.
        let renamed = renamed || [self, other].iter().any(|it| is_by(Source::NfsVolume, it));
        (self.diskseq, self.inode, self.own_bdi) == (other.diskseq, other.inode, other.own_bdi)
            && (renamed || self.stable == other.stable)
    }
}

/// The name in `file` as udev compares it: without the blanks at its end. Placeholders are no names.
fn name_in(file: &Path) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let name = text.trim_end_matches([' ', '\t', '\r', '\n']);
    let body = ["naa.", "eui.", "uuid."].iter().find_map(|p| name.strip_prefix(p)).unwrap_or(name);
    body.chars().any(|c| c.is_alphanumeric() && c != '0').then(|| name.to_owned())
}

fn number_in(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

fn inode(folder: &Path) -> Option<u64> {
    Some(fs::metadata(folder).ok()?.ino())
}

/// Only the nearest USB device counts: a hub's serial number would match every disk behind it.
fn usb(disk: &Path) -> Option<Stable> {
    let device = disk.ancestors().find(|folder| folder.join("idVendor").exists())?;
    let sectors = Some(number_in(&disk.join("size"))?);
    Some(Stable { source: Source::UsbSerial, value: name_in(&device.join("serial"))?, sectors })
}
