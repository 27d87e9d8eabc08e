//! The file systems on one disk, and when they may be touched.
//!
//! An open file makes an unmount fail. So a file that its writer has closed is opened only while
//! the file system has an *anchor*: somebody else's open file or working folder, which makes an
//! unmount fail anyway.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatxFlags};
use unstall_control::Space;
use unstall_core::Bytes;
use unstall_host::block::resolve;
use unstall_host::clock::thread_cpu;
use unstall_host::mounts::{Mount, Mounts};
use unstall_host::process::Descriptor;
use unstall_host::storage::Storage;
use unstall_host::{DeviceNumber, Root};

use crate::credit::Credit;
use crate::events::{Events, Handle};
use crate::pacer::link_to;

/// Listing a folder of these takes only that folder's lock. On vfat and exFAT it stops them all.
const HAVE_FOLDER_LOCKS: [&str; 5] = ["ext2", "ext3", "ext4", "xfs", "btrfs"];
/// An anchor is looked for among this many writers, and this many descriptors of each.
const ANCHOR_WRITERS_MAX: usize = 8;
const ANCHOR_DESCRIPTORS_MAX: usize = 64;
/// A writer of small files is often between two, so their descriptor is tried this many times.
const ANCHOR_TRIES: usize = 4;
/// The ration for all that.
const ANCHOR_RATION: (u32, Duration) = (30, Duration::from_secs(1));
/// For this long after it has gone, its mount is taken to be the one in use.
const WAY_MEMORY: Duration = Duration::from_secs(1);
const NUMBERS_MAX: usize = 4096;
/// A number may pass to another mount in a container, and nothing here hears of that.
const NUMBERS_MEMORY: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Volume {
    pub mount: Mount,
    pub events: io::Result<Events>,
    /// A link in /proc, and where it led when it was found.
    anchor: Option<(PathBuf, Place)>,
    /// The mount that the last anchor was on, if it is one of guard's own.
    anchored: Option<Mount>,
    /// When an anchor last held.
    anchored_at: Option<Instant>,
    has_one_mount: bool,
    searches: Credit,
    /// Kept only on btrfs, where opening a folder takes its lock, and so would wait for a hold.
    held: RefCell<Vec<HeldFolder>>,
}

#[derive(Debug)]
struct HeldFolder {
    handle: Handle,
    mount_id: u64,
    open: Weak<File>,
}

impl Volume {
    /// Through the first of `mounts` that fanotify accepts. It refuses a btrfs subvolume.
    fn new(mounts: &[&Mount]) -> Option<Self> {
        let attempt = |mount: &&Mount| Self {
            mount: (*mount).clone(),
            events: open_top(mount).and_then(|top| Events::of(&top)),
            anchor: None,
            anchored: None,
            anchored_at: None,
            has_one_mount: mounts.len() == 1,
            searches: Credit::new(ANCHOR_RATION, Instant::now()),
            held: RefCell::default(),
        };
        let mut attempts = mounts.iter().map(attempt);
        let first = attempts.next()?;
        Some(if first.events.is_ok() {
            first
        } else {
            attempts.find(|it| it.events.is_ok()).unwrap_or(first)
        })
    }

    fn way(&self) -> &Mount {
        self.anchored.as_ref().unwrap_or(&self.mount)
    }

    /// A folder from which to locate files. It keeps the mount busy while it is open.
    pub fn open(&self) -> io::Result<Arc<File>> {
        let (held, way) = (self.held.borrow(), self.way());
        let open = held.iter().filter(|it| it.mount_id == way.id).find_map(|it| it.open.upgrade());
        open.map_or_else(|| open_top(way).map(Arc::new), Ok)
    }

    /// Opens a folder in order to hold it, unless that would have to wait for another hold.
    pub fn open_folder(&self, handle: &Handle) -> Option<Arc<File>> {
        self.held.borrow_mut().retain(|it| it.open.strong_count() > 0);
        if self.held.borrow().iter().any(|it| it.handle == *handle) {
            return None;
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOATIME | OFlags::CLOEXEC;
        let place = handle.locate(&*self.open().ok()?).ok()?;
        let folder = rustix::fs::open(link_to(&place), flags, Mode::empty()).ok()?;
        let folder = Arc::new(File::from(folder));
        if self.mount.fs_type == "btrfs" {
            let (handle, open) = (handle.clone(), Arc::downgrade(&folder));
            self.held.borrow_mut().push(HeldFolder { handle, mount_id: self.way().id, open });
        }
        Some(folder)
    }

    /// Whether [`Volume::open`] goes through the mount that is being written through.
    pub fn is_way_known(&self) -> bool {
        self.has_one_mount || self.anchored_at.is_some_and(|at| at.elapsed() < WAY_MEMORY)
    }

    /// `top` is from [`Volume::open`]. It may be a btrfs subvolume, which fanotify refuses.
    pub fn hear_opens(&mut self, top: &File) -> bool {
        let Ok(events) = &mut self.events else { return false };
        events.hear_opens(top).or_else(|_| events.hear_opens(&open_top(&self.mount)?)).is_ok()
    }

    pub fn has_folder_locks(&self) -> bool {
        HAVE_FOLDER_LOCKS.contains(&&*self.mount.fs_type)
    }
}

fn open_top(mount: &Mount) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let top = File::from(rustix::fs::open(&mount.point, flags, Mode::empty())?);
    match place(&top, Path::new("")) {
        Some((device, id)) if device == mount.device || id == Some(mount.id) => Ok(top),
        _ => Err(io::Error::other("another mount covers it")),
    }
}

/// The number that a file reports, and since Linux 5.8 its mount.
type Place = (DeviceNumber, Option<u64>);

/// No server is asked.
fn place(folder: impl AsFd, path: &Path) -> Option<Place> {
    let flags = AtFlags::STATX_DONT_SYNC | AtFlags::EMPTY_PATH;
    let stat = rustix::fs::statx(folder, path, flags, StatxFlags::MNT_ID).ok()?;
    let id = (stat.stx_mask & StatxFlags::MNT_ID.bits() != 0).then_some(stat.stx_mnt_id);
    Some((DeviceNumber { major: stat.stx_dev_major, minor: stat.stx_dev_minor }, id))
}

/// Whether the space of `file` could be needed before it is closed here, if it were deleted now.
pub fn is_short_of_space(file: &File, size: Bytes) -> bool {
    let free = rustix::fs::fstatvfs(file).map(|it| Bytes(it.f_bavail.saturating_mul(it.f_frsize)));
    free.is_ok_and(|free| Space::of(free, size) == Space::Short)
}

#[derive(Debug)]
pub struct Volumes {
    root: Root,
    disks: Vec<String>,
    /// What the kernel counted each disk as at the start. A successor is not this driver's.
    sequence: Vec<Option<u64>>,
    mounts: Mounts,
    all: Vec<Volume>,
    /// For each number that a file has reported, its volume and how it gets there.
    numbers: HashMap<DeviceNumber, Option<(DeviceNumber, Storage)>>,
    numbered_at: Instant,
}

impl Volumes {
    pub fn on(root: Root, disks: Vec<String>) -> Self {
        let (mounts, all, numbers) = Default::default();
        let mut volumes = Self {
            sequence: sequence(&root, &disks),
            root,
            disks,
            mounts,
            all,
            numbers,
            numbered_at: Instant::now(),
        };
        volumes.refresh();
        volumes
    }

    /// Follows the mount table. Only a new file system is touched.
    pub fn refresh(&mut self) {
        self.mounts = Mounts::read(&self.root).unwrap_or_default();
        self.numbers.clear();
        let is_same = sequence(&self.root, &self.disks) == self.sequence;
        let is_ours = |mount: &&Mount| {
            is_same
                && Storage::of(mount) == Storage::Block
                && mount.options.iter().any(|option| option == "rw")
                && resolve::disk(&self.root, mount)
                    .is_some_and(|disk| self.disks.contains(&disk.name))
        };
        let ours: Vec<_> = self.mounts.iter().filter(is_ours).collect();
        // A refusal that is the file system's own would only come again.
        let is_final = |error: &io::Error| {
            matches!(
                error.raw_os_error(),
                Some(libc::EOPNOTSUPP | libc::EXDEV | libc::ENODEV | libc::EINVAL)
            )
        };
        self.all.retain_mut(|volume| {
            volume.anchored.take_if(|mount| !ours.contains(&&*mount));
            volume.has_one_mount =
                ours.iter().filter(|it| it.device == volume.mount.device).count() == 1;
            ours.contains(&&volume.mount)
                && volume.events.as_ref().map_or_else(is_final, Events::is_attached)
        });
        for mount in &ours {
            if !self.all.iter().any(|volume| volume.mount.device == mount.device) {
                let same: Vec<_> =
                    ours.iter().copied().filter(|it| it.device == mount.device).collect();
                self.all.extend(Volume::new(&same));
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Volume> {
        self.all.iter()
    }

    pub fn get(&self, device: DeviceNumber) -> Option<&Volume> {
        self.all.iter().find(|volume| volume.mount.device == device)
    }

    pub fn get_mut(&mut self, device: DeviceNumber) -> Option<&mut Volume> {
        self.all.iter_mut().find(|volume| volume.mount.device == device)
    }

    /// On each volume but those where that `is_needed`.
    pub fn stop_hearing_opens(&mut self, is_needed: impl Fn(DeviceNumber) -> bool) {
        let idle = self.all.iter_mut().filter(|volume| !is_needed(volume.mount.device));
        idle.flat_map(|volume| &mut volume.events).for_each(Events::stop_hearing_opens);
    }

    /// The volume that takes the writes to `link`, a file or folder that `pid` has open.
    pub fn under(&mut self, pid: u32, link: &Path) -> Option<(DeviceNumber, Storage)> {
        self.under_place(pid, place(CWD, link)?)
    }

    fn under_place(&mut self, pid: u32, place: Place) -> Option<(DeviceNumber, Storage)> {
        let (number, mount_id) = place;
        if self.get(number).is_some() {
            return Some((number, Storage::Block));
        }
        if number.is_block() {
            return None;
        }
        if self.numbers.len() >= NUMBERS_MAX || self.numbered_at.elapsed() > NUMBERS_MEMORY {
            (self.numbers, self.numbered_at) = (HashMap::new(), Instant::now());
        }
        // Files on btrfs and overlayfs report numbers of their own, and a container has its own mounts.
        if !self.numbers.contains_key(&number) {
            let theirs = Mounts::parse(&self.root.bytes(format!("proc/{pid}/mountinfo")).ok()?);
            // Pipes and sockets are on no listed mount, which is worth remembering too.
            let find = || {
                let mount = theirs.by_id(mount_id?).or_else(|| self.mounts.by_id(mount_id?))?;
                let layer = match resolve::upper_folder(mount) {
                    Some(upper) => self.mounts.containing(upper)?,
                    None => mount,
                };
                Some((self.get(layer.device)?.mount.device, Storage::of(mount)))
            };
            self.numbers.insert(number, find());
        }
        self.numbers.get(&number).copied().flatten()
    }

    /// Whether `pid` can write to a file of these through a mapping, which no lock stops.
    pub fn are_mapped_by(&mut self, pid: u32) -> bool {
        let maps = self.root.text(format!("proc/{pid}/maps")).unwrap_or_default();
        let mut shared =
            maps.lines().filter_map(|line| line.split_once(" rw-s ")?.0.split_once('-'));
        shared.any(|(start, end)| {
            let [start, end] = [start, end].map(|address| address.trim_start_matches('0'));
            self.under(pid, &self.root.join(format!("proc/{pid}/map_files/{start}-{end}")))
                .is_some()
        })
    }

    /// Whether the anchor that was last found still holds.
    pub fn is_anchored(&self, device: DeviceNumber) -> bool {
        let Some(volume) = self.get(device) else { return false };
        volume.mount.point == Path::new("/")
            || volume.anchor.as_ref().is_some_and(|(link, then)| place(CWD, link) == Some(*then))
    }

    /// The same, but looks for a new anchor among the files of `writers` if need be.
    pub fn find_anchor(
        &mut self,
        device: DeviceNumber,
        writers: impl FnOnce() -> Vec<u32>,
    ) -> bool {
        let is_anchored = self.is_anchored(device);
        let Some(volume) = self.get_mut(device) else { return false };
        if is_anchored {
            volume.anchored_at = Some(Instant::now());
            return true;
        }
        let now = Instant::now();
        if !volume.searches.wait(now).is_zero() {
            return false;
        }
        let (root, cpu) = (self.root.clone(), thread_cpu());
        // The latest writer is the flood, whose files are the first to be closed.
        let anchor = writers().into_iter().take(ANCHOR_WRITERS_MAX).rev().find_map(|pid| {
            let open = || Descriptor::all(&root, pid).into_iter().map(|it| it.fd);
            let numbers = std::iter::once_with(|| numbers_to_try(open())).flatten();
            let files = numbers.map(|fd| Descriptor { pid, fd }.link(&root));
            let mut links = std::iter::once(root.join(format!("proc/{pid}/cwd"))).chain(files);
            links.find_map(|link| {
                let found = place(CWD, &link)?;
                (self.under_place(pid, found)?.0 == device).then_some((link, found))
            })
        });
        let mount = anchor.as_ref().and_then(|(_, (_, id))| self.mounts.by_id((*id)?));
        let mount = mount.filter(|mount| mount.device == device).cloned();
        let Some(volume) = self.get_mut(device) else { return false };
        if anchor.is_some() {
            (volume.anchored, volume.anchored_at) = (mount, Some(Instant::now()));
        }
        volume.anchor = anchor;
        volume.searches.spend(now, thread_cpu().saturating_sub(cpu));
        volume.anchor.is_some()
    }
}

/// The descriptors that are `open`, and then again those under which files come and go: the last,
/// and the one that the next file will get.
fn numbers_to_try(open: impl Iterator<Item = u32>) -> Vec<u32> {
    let open: Vec<_> = open.take(ANCHOR_DESCRIPTORS_MAX).collect();
    let next = (0..).find(|number| !open.contains(number));
    let changing = Vec::from_iter(next.into_iter().chain(open.last().copied()));
    [open, changing.repeat(ANCHOR_TRIES)].concat()
}

fn sequence(root: &Root, disks: &[String]) -> Vec<Option<u64>> {
    disks.iter().map(|disk| root.value(format!("sys/class/block/{disk}/diskseq"))).collect()
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn the_mount_table_is_read_once_for_all_pipes() {
        let (mut volumes, pid) = (Volumes::on(Root::live(), Vec::new()), std::process::id());
        let (pipe, _) = io::pipe().unwrap();
        let link = Descriptor { pid, fd: pipe.as_raw_fd() as u32 }.link(&Root::live());
        assert_eq!(volumes.under(pid, &link), None);
        assert_eq!(Vec::from_iter(volumes.numbers.into_values()), [None]);
    }

    #[test]
    fn the_descriptor_of_a_writer_between_two_files_is_tried_too() {
        let numbers = numbers_to_try([0, 1, 2, 5].into_iter());
        assert_eq!(numbers, [0, 1, 2, 5, 3, 5, 3, 5, 3, 5, 3, 5]);
    }
}
