//! Listing the file systems and raw devices that the job could have changed.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use rustix::time::{ClockId, clock_gettime};
use unstall_core::Bytes;
use unstall_host::backing::Account;
use unstall_host::block::resolve::{self, Bdi};
use unstall_host::block::{Counters, Disk};
use unstall_host::file::{FileId, Status};
use unstall_host::mounts::{Mount, Mounts};
use unstall_host::storage::Storage;
use unstall_host::{DeviceNumber, Root};

use super::calls::{Call, Log};
use super::places::{self, FileTime, Places};
use super::plan::{Reach, Role, WRITTEN_MIN};
use crate::router::DriverOutcome;
use crate::volume::Volume;

/// Folders to try where a mount point cannot be opened. The first few are as good as any.
const FOLDERS_MAX: usize = 64;

/// The machine as the job found it.
#[derive(Debug)]
pub struct Start {
    pub time: FileTime,
    mounts: Mounts,
    /// The space in use on each file system that is on a block device.
    used: HashMap<DeviceNumber, Option<Bytes>>,
    diskstats: String,
}

impl Start {
    pub fn now(root: &Root) -> Self {
        // Files get their times from the coarse clock.
        let time = clock_gettime(ClockId::RealtimeCoarse);
        let (mounts, mut used) = (Mounts::read(root).unwrap_or_default(), HashMap::new());
        for mount in mounts.iter().filter(|mount| Storage::of(mount) == Storage::Block) {
            used.entry(mount.device).or_insert_with(|| used_space(&mounts, mount));
        }
        Self {
            time: (time.tv_sec, time.tv_nsec),
            mounts,
            used,
            diskstats: root.text("proc/diskstats").unwrap_or_default(),
        }
    }

    /// How much more of the file system of `target` is in use now.
    pub fn growth_of(&self, mounts: &Mounts, target: &Target) -> Option<Bytes> {
        let (Form::Mounted(mount), then) = (&target.form, (*self.used.get(&target.device)?)?)
        else {
            return None;
        };
        Some(used_space(mounts, mount)? - then)
    }

    /// What `disk` has taken since, if it keeps count and the count has not wrapped.
    pub fn taken_by(&self, disk: &Disk) -> Option<Bytes> {
        let mut rows = self.diskstats.lines().map(|line| line.split_whitespace().skip(2));
        let then =
            rows.find_map(|mut row| (row.next()? == disk.name).then(|| Counters::parse(row)));
        let then = then.flatten().unwrap_or_default().written;
        disk.meter()?.read()?.written.0.checked_sub(then.0).map(Bytes)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    Mounted(Mount),
    Raw,
    /// A file system that the job wrote to, and that is not in this process's mount table now.
    Unlisted,
}

#[derive(Debug)]
pub struct Target {
    pub device: DeviceNumber,
    /// Its mount point or node.
    pub path: PathBuf,
    pub form: Form,
    pub storage: Storage,
    pub role: Role,
    /// Those of the job's places that lie on it.
    pub places: Places,
    /// The job's files on it that are known by name.
    pub files: Vec<(FileId, PathBuf)>,
    /// Whether it has more of them.
    pub has_unnamed: bool,
    /// The index of the driver that paced it.
    pub driver: Option<usize>,
}

impl Target {
    fn new(device: DeviceNumber, path: &Path, form: Form, storage: Storage) -> Self {
        let (places, files, has_unnamed, driver) = Default::default();
        let (path, role) = (path.to_owned(), Role::Reachable);
        Self { device, path, form, storage, role, places, files, has_unnamed, driver }
    }

    fn mounted(mount: &Mount) -> Self {
        Self::new(mount.device, &mount.point, Form::Mounted(mount.clone()), Storage::of(mount))
    }

    pub fn disk(&self, root: &Root, mounts: &Mounts) -> Option<Disk> {
        match &self.form {
            Form::Mounted(mount) => Disk::under(root, mounts, mount),
            Form::Raw | Form::Unlisted => Disk::numbered(root, self.device),
        }
    }

    pub fn log(&self) -> Log {
        let Form::Mounted(mount) = &self.form else { return Log::Other };
        match mount.fs_type.as_str() {
            "ext4" => Log::Ext4,
            "xfs" => Log::Xfs,
            "btrfs" => Log::Btrfs,
            _ => Log::Other,
        }
    }

    /// The call that syncs it.
    pub fn call(&self, mounts: &Mounts, reach: Reach) -> Call {
        let c_string = |path: &Path| CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
        if self.form == Form::Raw {
            return Call::Device(c_string(&self.path));
        }
        let is_on =
            |path: &&Path| mounts.containing(path).is_some_and(|it| it.device == self.device);
        let points = mounts.iter().filter(|it| it.device == self.device).map(|it| &*it.point);
        let files = self.files.iter().map(|(_, path)| path);
        let known = self.places.working_folder.iter().chain(&self.places.named).chain(files);
        let folders = known.flat_map(|path| path.ancestors()).filter(is_on).take(FOLDERS_MAX);
        Call::FileSystem {
            points: points.filter(is_on).map(c_string).collect(),
            folders: folders.map(c_string).collect(),
            reach,
            log: self.log(),
        }
    }

    /// Its backlog, if that can be read. Root can read the kernel's account of it, and
    /// anybody can read how much new data ext4 has yet to find a place for.
    pub fn backlog(&self, root: &Root, mounts: &Mounts) -> Option<Bytes> {
        let Form::Mounted(mount) = &self.form else { return Some(Bytes::ZERO) };
        let mount = resolve::writable_layer(root, mounts, mount).unwrap_or(mount);
        let account = Bdi::of(root, mount).and_then(|bdi| match bdi {
            Bdi::OfDisk(disk) => root.value(format!("sys/block/{}/dev", disk.name)),
            Bdi::Own(name) => Some(name),
        });
        let counted = account.and_then(|name| Account::read(root, &name)).map(|it| it.backlog());
        let delayed = kernel_name(root, mount.device).and_then(|name| {
            let blocks: u64 =
                root.value(format!("sys/fs/ext4/{name}/delayed_allocation_blocks"))?;
            Some(Bytes(blocks.saturating_mul(rustix::fs::statvfs(&mount.point).ok()?.f_frsize)))
        });
        counted.max(delayed)
    }

    /// Whether some mount namespace still has it, although this one has not.
    pub fn is_mounted_elsewhere(&self, root: &Root) -> bool {
        let has = |kind: &String, name: &str| root.join(format!("sys/fs/{kind}/{name}")).exists();
        let name = kernel_name(root, self.device);
        name.is_some_and(|name| root.names("sys/fs").iter().any(|kind| has(kind, &name)))
    }
}

/// With what is promised to data that has no place yet. `None` if another mount hides this one.
fn used_space(mounts: &Mounts, mount: &Mount) -> Option<Bytes> {
    mounts.containing(&mount.point).filter(|top| top.device == mount.device)?;
    let status = rustix::fs::statvfs(&mount.point).ok()?;
    Some(Bytes(status.f_blocks.saturating_sub(status.f_bfree).saturating_mul(status.f_frsize)))
}

/// Such as `sdb1`.
fn kernel_name(root: &Root, device: DeviceNumber) -> Option<String> {
    let link = fs::read_link(root.join(format!("sys/dev/block/{device}"))).ok()?;
    Some(link.file_name()?.to_str()?.to_owned())
}

/// Targets, each under its number and whether it is raw.
#[derive(Default)]
struct List(HashMap<(DeviceNumber, bool), Target>);

impl List {
    fn add(&mut self, target: Target, role: Role) -> &mut Target {
        let target = self.0.entry((target.device, target.form == Form::Raw)).or_insert(target);
        target.role = target.role.max(role);
        target
    }

    fn add_volume(&mut self, mounts: &Mounts, volume: &Volume, index: usize, by: &DriverOutcome) {
        let files: Vec<_> = by.history.files_on(volume).map(|(id, it)| (id, it.into())).collect();
        let (device, point) = match &volume.mount {
            Some(mount) => (mount.device, Some(&mount.point)),
            None => (volume.device, None),
        };
        let path = point.or(files.first().map(|(_, path)| path)).cloned();
        let path = path.unwrap_or_else(|| by.report.name.clone().into());
        let listed = || mounts.iter().filter(|mount| mount.device == device);
        let target = match listed().find(|it| it.point == path).or_else(|| listed().next()) {
            _ if volume.is_raw => Target::new(device, &path, Form::Raw, volume.storage),
            Some(mount) => Target::mounted(mount),
            None => Target::new(device, &path, Form::Unlisted, volume.storage),
        };
        // A file that is merely open must not tie the job to a busy disk. Its change time will tell.
        let is_idle = by.history.seen + by.history.went_by < WRITTEN_MIN
            && !(by.history.has_unnamed || by.has_panicked || by.start_error.is_some())
            && by.history.failures.is_empty()
            && matches!(&target.form, Form::Mounted(mount) if places::can_search(mount));
        let target = self.add(target, if is_idle { Role::Mentioned } else { Role::Written });
        if is_idle {
            target.places.named.extend(files.iter().map(|(_, path)| path.clone()));
        }
        target.files.extend(files);
        target.has_unnamed |= by.history.has_unnamed;
        target.driver = Some(index);
    }
}

/// Everything that the job could have changed, in the order of their paths.
pub fn list(
    root: &Root,
    (start, mounts): (&Start, &Mounts),
    places: &Places,
    drivers: &[DriverOutcome],
) -> Vec<Target> {
    let mut list = List::default();
    for (index, driver) in drivers.iter().enumerate() {
        driver.history.volumes.iter().for_each(|it| list.add_volume(mounts, it, index, driver));
    }
    // An error may have made it read-only since.
    let is_writable = |mount: &&Mount| {
        let mut states = start.mounts.by_id(mount.id).into_iter().chain([*mount]);
        !mount.is_memory() && states.any(|state| !state.options.iter().any(|it| it == "ro"))
    };
    let named = places.named.iter().map(|path| (path, true));
    for (path, is_named) in named.chain(places.working_folder.iter().map(|path| (path, false))) {
        let path = places::resolve(mounts, path);
        let Some(mount) = mounts.containing(&path) else { continue };
        if is_writable(&mount) {
            let places = &mut list.add(Target::mounted(mount), Role::Mentioned).places;
            match is_named {
                true => places.named.push(path),
                false => places.working_folder = Some(path),
            }
        } else if places::can_search(mount)
            && let Some(Status { id, size: None, .. }) = Status::at(&path)
            && rustix::fs::access(&path, Access::WRITE_OK).is_ok()
        {
            list.add(Target::new(id.device, &path, Form::Raw, Storage::Block), Role::Mentioned);
        }
    }
    // An overlay is synced with its upper layer, where that can be seen.
    let is_own_layer =
        |mount: &&Mount| resolve::writable_layer(root, mounts, mount) == Some(*mount);
    let local = mounts.iter().filter(is_writable).filter(|it| Storage::of(it).is_local());
    for mount in local.filter(is_own_layer) {
        list.add(Target::mounted(mount), Role::Reachable);
    }
    let mut targets: Vec<_> = list.0.into_values().collect();
    targets.sort_by(|a, b| a.path.cmp(&b.path));
    targets
}
