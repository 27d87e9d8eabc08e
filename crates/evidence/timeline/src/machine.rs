//! What a machine is, and how it is set: everything that changes only rarely.
//!
//! Recordings store fields by position, so add them at the end.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unstall_core::Bytes;

use crate::DatabaseInfo;

/// Values as the kernel prints them, trimmed, by name.
pub type Settings = BTreeMap<String, String>;

/// A machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    /// Its host name.
    pub name: Option<String>,
    /// As `uname -r` prints it.
    pub kernel: Option<String>,
    /// Differs after each boot.
    pub boot: Option<String>,
    /// Local time minus UTC, in seconds.
    pub utc_offset_s: Option<i32>,
    /// Processors online.
    pub processors: Option<u32>,
    /// All of its memory.
    pub memory: Option<Bytes>,
    /// By sysctl name, such as `vm.dirty_ratio`.
    pub settings: Settings,
    /// Whatever takes writes.
    pub devices: Vec<DeviceInfo>,
    /// Its PostgreSQL server, if one was named.
    pub database: Option<DatabaseInfo>,
}

impl Machine {
    /// The device called `name`.
    pub fn device(&self, name: &str) -> Option<&DeviceInfo> {
        self.devices.iter().find(|device| *device.name == *name)
    }
}

/// Something that takes writes: a whole disk, a stack of disks, or a mount that has no disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceInfo {
    /// Unique on the machine: the kernel's name for a block device (`sdb`, `md0`, `dm-3`), and
    /// otherwise that of its backing device (`btrfs-2`, `0:52`).
    pub name: Arc<str>,
    /// What people call it, if that is something else: `vg0-data`, `server:/export`.
    pub label: Option<String>,
    /// What it is.
    pub kind: DeviceKind,
    /// The file systems on it and on its partitions, overlays included.
    pub mounts: Vec<MountInfo>,
    /// The devices directly beneath it.
    pub members: Vec<Arc<str>>,
    /// Its capacity.
    pub size: Option<Bytes>,
    /// By path under its folder in sysfs, such as `queue/scheduler`, `bdi/max_ratio` or `md/level`.
    pub settings: Settings,
}

/// The kinds of device that behave differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceKind {
    /// A disk, real or virtual.
    Disk,
    /// A loop device.
    Loop,
    /// Software RAID.
    Raid,
    /// Device mapper: LVM, encryption, multipath.
    Mapper,
    /// A btrfs file system over several disks.
    Btrfs,
    /// NFS or another network file system.
    Network,
    /// A FUSE file system.
    Fuse,
    /// Anything else.
    #[default]
    #[serde(other)]
    Other,
}

/// A mounted file system.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MountInfo {
    /// Where.
    pub point: String,
    /// Such as `ext4`.
    pub fs_type: String,
    /// Of the mount and of the file system, without any that name a user or hold a secret.
    pub options: Vec<String>,
}
