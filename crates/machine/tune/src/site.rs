//! The facts that a plan rests on, and reading them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use unstall_core::Bytes;
use unstall_host::Root;
use unstall_host::block::{Disk, resolve};
use unstall_host::memory::{background_threshold, vmstat_size};
use unstall_host::mounts::{Mount, Mounts, unescaped};
use unstall_settings::Identity;
use unstall_text::printable;
use unstall_timeline::{DeviceInfo, DeviceKind, Machine};

use crate::writers::limited_writers;

const BDI_CANDIDATES: &str = "bdi/one_of";

/// Why a path cannot be tuned.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its file system has no device.
    #[error("it is on {0}, which lives in memory and never writes back to a disk")]
    InMemory(String),
    /// Its device is hidden, or the file system keeps a cache of its own.
    #[error("it is on {0}, and no device that the kernel writes back to can be seen under that")]
    NoDevice(String),
    /// A file of the kernel's is missing.
    #[error("cannot read {0}")]
    Unreadable(&'static str),
}

/// The device under a path, and its surroundings.
#[derive(Clone, Debug)]
pub struct Site {
    /// The whole machine.
    pub machine: Machine,
    /// The device that the file system is on.
    pub device: DeviceInfo,
    /// Where the kernel counts that file system's backlog.
    pub bdi: Bdi,
    /// Of each block device, by name.
    pub identities: BTreeMap<String, Identity>,
    /// The devices that hold swap space.
    pub swap: BTreeSet<String>,
    /// The host's limits.
    pub memory: Memory,
}

/// A backing device, which carries the cap.
#[derive(Clone, Debug, Default)]
pub struct Bdi {
    /// The disk's name, or the bdi's if the file system has its own.
    pub name: String,
    /// Which it is.
    pub identity: Identity,
    /// Whether its cap is strict; `None` if the kernel has no strict caps.
    pub strict: Option<bool>,
    /// Its cap, as a percentage of the host's limit.
    pub max_ratio: Option<u64>,
    /// What that comes to at present.
    pub max_bytes: Option<Bytes>,
}

/// What the host lets pile up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Memory {
    /// Free memory and the page cache, of which the limits are a share.
    pub dirtyable: Bytes,
    /// Where writers are stopped.
    pub limit: Bytes,
    /// Where write-back starts.
    pub background: Bytes,
    /// The smallest memory limit among the cgroups that have written much to the device.
    pub cgroup_on_device: Option<Bytes>,
    /// The same, for any device.
    pub cgroup_on_host: Option<Bytes>,
}

impl Site {
    /// Of `path`, which is absolute and free of links.
    pub fn read(root: &Root, path: &Path) -> Result<Self, Error> {
        Self::under(root, path, unstall_collect::describe(root))
    }

    /// The same with the host's NFS exports and round trips, which widen what `host` may change.
    pub fn read_with_nfs(root: &Root, path: &Path) -> Result<Self, Error> {
        Self::under(root, path, unstall_collect::describe_with_nfs(root))
    }

    fn under(root: &Root, path: &Path, machine: Machine) -> Result<Self, Error> {
        const TABLE: Error = Error::Unreadable("the mount table");
        let mounts = Mounts::read(root).map_err(|_| TABLE)?;
        let mount = mounts.containing(path).ok_or(TABLE)?;
        let mount = resolve::writable_layer(root, &mounts, mount).ok_or(TABLE)?;
        if mount.is_memory() {
            return Err(Error::InMemory(printable(&mount.fs_type)));
        }
        Self::of(root, machine, &mounts, mount, &limited_writers(root))
    }

    /// Calls `visit` with each backing device that has a writable file system. No mounted path is
    /// looked up, so a stalled device cannot hold this up.
    pub fn each(root: &Root, mut visit: impl FnMut(Self)) -> Result<(), Error> {
        let mounts = Mounts::read(root).map_err(|_| Error::Unreadable("the mount table"))?;
        let (machine, writers) = (unstall_collect::describe(root), limited_writers(root));
        let (mut numbers, mut names) = (HashSet::new(), HashSet::new());
        let is_writable = |it: &&Mount| !it.is_memory() && it.options.iter().any(|it| it == "rw");
        for mount in mounts.iter().filter(is_writable).filter(|it| numbers.insert(it.device)) {
            if Identity::of_mount(root, mount).is_some_and(|(name, _)| names.insert(name))
                && let Ok(site) = Self::of(root, machine.clone(), &mounts, mount, &writers)
            {
                visit(site);
            }
        }
        Ok(())
    }

    fn of(
        root: &Root,
        machine: Machine,
        mounts: &Mounts,
        mount: &Mount,
        writers: &[(String, Bytes)],
    ) -> Result<Self, Error> {
        let hidden = || Error::NoDevice(printable(&mount.fs_type));
        let device = device_under(root, &machine, mounts, mount).ok_or_else(hidden)?.clone();
        let bdi = match Identity::of_mount(root, mount) {
            Some((name, identity)) => Bdi::read(root, name, identity),
            None if device.settings.contains_key(BDI_CANDIDATES) => Bdi::default(),
            None => return Err(hidden()),
        };

        let swaps = root.text("proc/swaps").unwrap_or_default();
        let swap = swaps.lines().skip(1).filter_map(|line| {
            let path = unescaped(line.split_whitespace().next()?);
            // A swap file is not looked up, since it may be on a server that has gone.
            if line.split_whitespace().nth(1) == Some("partition") {
                return Some(resolve::disk_of_node(root, &path)?.name);
            }
            Some(device_under(root, &machine, mounts, mounts.containing(&path)?)?.name.to_string())
        });
        let identify = |it: &DeviceInfo| Some((it.name.to_string(), Identity::of(root, &it.name)?));
        Ok(Self {
            bdi,
            identities: machine.devices.iter().filter_map(identify).collect(),
            swap: swap.collect(),
            memory: Memory::read(root, &device, writers)
                .ok_or(Error::Unreadable("/proc/vmstat"))?,
            device,
            machine,
        })
    }

    /// Whether NFS clients may write to the device.
    pub(crate) fn is_exported(&self) -> bool {
        self.device.settings.contains_key("nfs/export")
    }

    /// The names of several backing devices, if the kernel does not say which is this one's.
    /// `bdi` is then empty.
    #[doc(hidden)]
    pub fn bdi_candidates(&self) -> Option<&str> {
        self.device.settings.get(BDI_CANDIDATES).map(String::as_str)
    }

    /// The least cap that is safe here.
    pub fn floor(&self) -> Bytes {
        crate::cap::floor(self).size
    }

    /// The identity under which the device's speed is remembered.
    pub fn identity(&self) -> &Identity {
        self.identities.get(&*self.device.name).unwrap_or(&self.bdi.identity)
    }
}

fn device_under<'a>(
    root: &Root,
    machine: &'a Machine,
    mounts: &Mounts,
    mount: &Mount,
) -> Option<&'a DeviceInfo> {
    let Some(disk) = Disk::under(root, mounts, mount) else {
        return machine.device(&mount.device.to_string());
    };
    let spans_it = |it: &&DeviceInfo| {
        it.kind == DeviceKind::Btrfs
            && it.members.iter().any(|member| **member == *disk.name)
            && it.mounts.iter().any(|it| it.point == mount.point.to_string_lossy())
    };
    machine.devices.iter().find(spans_it).or_else(|| machine.device(&disk.name))
}

impl Bdi {
    /// Its settings at present.
    pub fn read(root: &Root, name: String, identity: Identity) -> Self {
        let folder = if identity.own_bdi {
            Path::new("sys/class/bdi").join(&name)
        } else {
            Path::new("sys/class/block").join(&name).join("bdi")
        };
        let number = |file: &str| root.value::<u64>(folder.join(file));
        Self {
            strict: number("strict_limit").map(|strict| strict != 0),
            max_ratio: number("max_ratio"),
            max_bytes: number("max_bytes").map(Bytes),
            name,
            identity,
        }
    }
}

impl Memory {
    fn read(root: &Root, device: &DeviceInfo, writers: &[(String, Bytes)]) -> Option<Self> {
        let pools = ["nr_free_pages", "nr_active_file", "nr_inactive_file"];
        let number: Option<String> = root.value(format!("sys/block/{}/dev", device.name));
        let on_device = writers.iter().filter(|(to, _)| Some(to) == number.as_ref());
        Some(Self {
            dirtyable: pools.into_iter().map(|it| vmstat_size(root, it)).sum::<Option<_>>()?,
            limit: vmstat_size(root, "nr_dirty_threshold")?,
            background: background_threshold(root)?,
            cgroup_on_device: on_device.map(|&(_, memory)| memory).min(),
            cgroup_on_host: writers.iter().map(|&(_, memory)| memory).min(),
        })
    }
}
