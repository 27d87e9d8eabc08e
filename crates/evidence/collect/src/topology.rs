//! Which devices take writes, and which of them each mount ends up on.
//!
//! Only /proc, /sys and /dev are read. A mounted path is never looked up, since that can hang.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use unstall_core::Bytes;
use unstall_core::file_system::Family;
use unstall_host::block::Disk;
use unstall_host::block::resolve::{self, Bdi, Btrfs};
use unstall_host::mounts::{Mount, Mounts};
use unstall_host::{DeviceNumber, Root};
use unstall_timeline::{DeviceInfo, DeviceKind, MountInfo, Settings};

use crate::inside;
use crate::machine::setting;

const DISK_SETTINGS: &str = "queue/minimum_io_size queue/optimal_io_size \
    queue/scheduler queue/nr_requests queue/max_sectors_kb \
    queue/max_hw_sectors_kb queue/read_ahead_kb queue/wbt_lat_usec queue/write_cache queue/fua \
    queue/rotational queue/zoned queue/iostats device/queue_depth device/model removable \
    device/vendor md/layout md/level md/chunk_size md/raid_disks md/stripe_cache_size dm/uuid";
const BDI_SETTINGS: &str = "max_ratio max_ratio_fine max_bytes min_ratio strict_limit";
/// The options whose values are known to hold no name, address or secret.
const SAFE_VALUES: &str = "data commit barrier errors stripe journal_ioprio logbufs logbsize \
    sunit swidth allocsize compress compress-force space_cache discard dax vers rsize wsize proto \
    timeo retrans nconnect cache actimeo write max_read blksize fsync_mode";

/// What the sampler has to know of a device besides its [`DeviceInfo`].
#[derive(Clone, Debug)]
pub struct Node {
    pub name: Arc<str>,
    pub kind: DeviceKind,
    /// The backing devices whose pages go to it. btrfs has one of its own, even on one disk.
    pub bdis: Vec<String>,
    /// How often a btrfs file system writes its data.
    pub copies: u64,
}

/// The devices, in the machine's order, and the way to them from a file.
#[derive(Debug, Default)]
pub struct Topology {
    pub mounts: Mounts,
    pub nodes: Vec<Node>,
    by_name: HashMap<Arc<str>, usize>,
    by_number: HashMap<DeviceNumber, usize>,
    by_mount: HashMap<u64, DeviceNumber>,
    by_point: HashMap<Box<Path>, DeviceNumber>,
}

impl Topology {
    pub fn read(root: &Root) -> (Self, Vec<DeviceInfo>) {
        let mounts = read_mounts(root);
        let btrfs = Btrfs::all(root);
        let mut survey = Survey {
            root,
            btrfs: &btrfs,
            by_uuid: HashMap::new(),
            map: Self::default(),
            devices: Vec::new(),
        };
        inside::names(root, "sys/block").iter().for_each(|name| survey.add_disk(name));
        survey.add_btrfs();
        for mount in mounts.iter() {
            survey.map.by_mount.insert(mount.id, mount.device);
            survey.map.by_point.insert(mount.point.as_path().into(), mount.device);
        }
        let (overlays, plain): (Vec<_>, Vec<_>) =
            mounts.iter().filter(|m| !m.is_memory()).partition(|m| m.family() == Family::Overlay);
        plain.into_iter().chain(overlays).for_each(|mount| survey.add_mount(mount));
        survey.finish();
        (Self { mounts, ..survey.map }, survey.devices)
    }

    /// The place in the machine's order of the device called `name`.
    pub fn index(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// The file system of the mount with the kernel's id `id`, if that is in this namespace.
    pub fn file_system(&self, id: u64) -> Option<DeviceNumber> {
        self.by_mount.get(&id).copied()
    }

    /// The device under a file system.
    pub fn under(&self, number: DeviceNumber) -> Option<&Node> {
        self.nodes.get(*self.by_number.get(&number)?)
    }

    /// The device under `path`, going by its text alone.
    pub fn holding(&self, path: &Path) -> Option<&Node> {
        self.under(*path.ancestors().find_map(|folder| self.by_point.get(folder))?)
    }
}

struct Survey<'a> {
    root: &'a Root,
    btrfs: &'a [Btrfs],
    /// The device that stands for each of those.
    by_uuid: HashMap<&'a str, usize>,
    map: Topology,
    devices: Vec<DeviceInfo>,
}

impl Survey<'_> {
    fn add(&mut self, info: DeviceInfo, bdi: Option<String>) -> usize {
        let (name, bdis) = (info.name.clone(), Vec::from_iter(bdi));
        self.map.by_name.insert(name.clone(), self.devices.len());
        self.map.nodes.push(Node { name, kind: info.kind, bdis, copies: 1 });
        self.devices.push(info);
        self.devices.len() - 1
    }

    fn add_disk(&mut self, name: &str) {
        let (root, folder) = (self.root, Path::new("sys/block").join(name));
        let is_set = |flag| setting(root, folder.join(flag)).is_some_and(|it| it == "1");
        let sectors = setting(root, folder.join("size")).and_then(|it| it.parse::<u64>().ok());
        let is_loop = name.starts_with("loop");
        if sectors == Some(0) || is_set("hidden") || (is_loop && is_set("ro")) {
            return;
        }
        let is_unused = |stat: String| stat.split_whitespace().all(|count| count == "0");
        if name.starts_with("ram") && setting(root, folder.join("stat")).is_some_and(is_unused) {
            return;
        }
        let kind = match name {
            _ if is_loop => DeviceKind::Loop,
            _ if name.starts_with("dm-") => DeviceKind::Mapper,
            _ if name.starts_with("md") => DeviceKind::Raid,
            _ if name.starts_with("ram") || name.starts_with("zram") => DeviceKind::Other,
            _ => DeviceKind::Disk,
        };
        let mut info = DeviceInfo {
            name: name.into(),
            label: setting(root, folder.join("dm/name")),
            kind,
            mounts: Vec::new(),
            members: self.disks(&inside::names(root, folder.join("slaves"))),
            size: sectors.map(|sectors| Bytes(sectors.saturating_mul(512))),
            settings: settings(root, &folder, DISK_SETTINGS, ""),
        };
        let scsi = folder.join("device/scsi_disk");
        let address = inside::names(root, &scsi).pop();
        let cache = address.and_then(|it| setting(root, scsi.join(it).join("cache_type")));
        info.settings.extend(cache.map(|cache| ("device/cache_type".into(), cache)));
        self.add(info, setting(root, folder.join("dev")));
    }

    /// The whole disks that the block devices `names` are on.
    fn disks(&self, names: &[String]) -> Vec<Arc<str>> {
        let whole = |name: &String| disk_named(self.root, name).unwrap_or(name.clone());
        let mut disks: Vec<Arc<str>> = names.iter().map(|name| whole(name).into()).collect();
        disks.sort();
        disks.dedup();
        disks
    }

    fn add_btrfs(&mut self) {
        for Btrfs { uuid, bdi, members } in self.btrfs {
            let folder = Path::new("sys/fs/btrfs").join(uuid);
            let (bdi, members) = (bdi.clone(), self.disks(members));
            let at = match members.as_slice() {
                [] => continue,
                [disk] => {
                    let Some(at) = self.map.index(disk) else { continue };
                    self.map.nodes[at].bdis.extend(bdi);
                    at
                }
                _ => {
                    let name = bdi.clone().unwrap_or_else(|| format!("btrfs-{uuid}")).into();
                    let (kind, label) =
                        (DeviceKind::Btrfs, setting(self.root, folder.join("label")));
                    let size = |disk: &Arc<str>| self.devices[self.map.index(disk)?].size;
                    let size = members.iter().map(size).sum();
                    let info = DeviceInfo { name, label, kind, members, size, ..<_>::default() };
                    let at = self.add(info, bdi);
                    let profiles = inside::names(self.root, folder.join("allocation/data"));
                    self.map.nodes[at].copies =
                        profiles.iter().map(|p| copies(p)).fold(1, u64::max);
                    at
                }
            };
            self.by_uuid.insert(uuid, at);
        }
    }

    fn add_mount(&mut self, mount: &Mount) {
        let known = self.map.by_number.get(&mount.device).copied();
        let Some(at) = known.or_else(|| self.device_of(mount)) else { return };
        self.map.by_number.insert(mount.device, at);
        let is_safe = |option: &&String| {
            option.split_once('=').is_none_or(|(key, _)| is_among(SAFE_VALUES, key))
        };
        let mut options: Vec<String> = Vec::new();
        for option in mount.options.iter().filter(is_safe) {
            options.extend((!options.contains(option)).then(|| option.clone()));
        }
        let (point, fs_type) = (mount.point.to_string_lossy().into(), mount.fs_type.clone());
        self.devices[at].mounts.push(MountInfo { point, fs_type, options });
    }

    /// The place of the device that takes the writes to `mount`. One without a disk is added.
    fn device_of(&mut self, mount: &Mount) -> Option<usize> {
        let kind = match mount.family() {
            Family::Overlay => {
                return self.map.index(&self.map.holding(resolve::upper_folder(mount)?)?.name);
            }
            Family::Fuse | Family::Virtiofs => DeviceKind::Fuse,
            Family::Nfs | Family::Network => DeviceKind::Network,
            family => {
                let at = self.block_device_of(mount)?;
                if family == Family::FuseBlock
                    && let Some(Bdi::Own(name)) = Bdi::of(self.root, mount)
                {
                    self.map.nodes[at].bdis.push(name);
                }
                return Some(at);
            }
        };
        // A source may start with `user:password@`.
        let source = mount.source.to_string_lossy();
        let label = source.rsplit('@').next().filter(|&source| source != "/dev/fuse");
        let (name, label) = (mount.device.to_string(), label.map(String::from));
        let settings = settings_in_common(self.root, &Bdi::candidates(self.root, mount));
        let info = DeviceInfo { name: name.into(), label, kind, settings, ..DeviceInfo::default() };
        let bdi = match Bdi::of(self.root, mount) {
            Some(Bdi::Own(name)) => Some(name),
            Some(Bdi::OfDisk(_)) | None => None,
        };
        Some(self.add(info, bdi))
    }

    fn block_device_of(&self, mount: &Mount) -> Option<usize> {
        let btrfs = Btrfs::of(self.root, self.btrfs, mount);
        (btrfs.and_then(|it| self.by_uuid.get(&*it.uuid).copied()))
            .or_else(|| self.map.index(&resolve::disk(self.root, mount)?.name))
            .or_else(|| {
                // A copy may hold sys/block and none of the links to it.
                let number = mount.device.to_string();
                self.map.nodes.iter().position(|node| node.bdis.first() == Some(&number))
            })
    }

    /// Adds what can be told only once every device and mount is known.
    fn finish(&mut self) {
        for (device, node) in self.devices.iter_mut().zip(&self.map.nodes) {
            let is_own = |mount: &MountInfo| {
                matches!(
                    Family::of(&mount.fs_type),
                    Family::Btrfs | Family::FuseBlock | Family::Overlay
                )
            };
            let bdi =
                if device.mounts.iter().all(is_own) { node.bdis.last() } else { node.bdis.first() };
            if let Some(folder) = bdi.map(|bdi| Path::new("sys/class/bdi").join(bdi)) {
                device.settings.extend(settings(self.root, &folder, BDI_SETTINGS, "bdi/"));
            }
            if device.kind == DeviceKind::Loop {
                let file = setting(self.root, format!("sys/block/{}/loop/backing_file", node.name));
                let below = file.and_then(|file| match file.strip_prefix("/dev/") {
                    Some(name) => Some(disk_named(self.root, name)?.into()),
                    None => Some(self.map.holding(Path::new(&file))?.name.clone()),
                });
                device.members.extend(below.filter(|below| *below != node.name));
            }
        }
    }
}

/// A report of a machine may hold the mounts of its first process only.
fn read_mounts(root: &Root) -> Mounts {
    if root.is_live() {
        return Mounts::read(root).unwrap_or_default();
    }
    let paths = ["proc/self/mountinfo", "proc/1/mountinfo"];
    let text = paths.iter().find_map(|path| inside::text(root, path));
    Mounts::parse(text.unwrap_or_default().as_bytes())
}

fn disk_named(root: &Root, name: &str) -> Option<String> {
    Disk::named(root, name).map(|disk| disk.name)
}

fn settings(root: &Root, folder: &Path, names: &str, prefix: &str) -> Settings {
    let read = |name| Some((format!("{prefix}{name}"), setting(root, folder.join(name))?));
    names.split(' ').filter_map(read).collect()
}

/// For a mount that has one of several `bdis`: their names as `bdi/one_of`, and the loosest value of
/// each limit, which holds whichever it is.
fn settings_in_common(root: &Root, bdis: &[String]) -> Settings {
    if bdis.len() < 2 {
        return Settings::new();
    }
    let loosest = |file: &str| {
        let read = |bdi| setting(root, format!("sys/class/bdi/{bdi}/{file}"))?.parse().ok();
        let values = bdis.iter().map(read).collect::<Option<Vec<u64>>>()?.into_iter();
        let value = if file.starts_with("max_") { values.max() } else { values.min() };
        Some((format!("bdi/{file}"), value?.to_string()))
    };
    let names = ("bdi/one_of".into(), bdis.join(" "));
    BDI_SETTINGS.split(' ').filter_map(loosest).chain([names]).collect()
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

fn copies(profile: &str) -> u64 {
    match profile {
        "dup" | "raid1" | "raid10" => 2,
        "raid1c3" => 3,
        "raid1c4" => 4,
        _ => 1,
    }
}
