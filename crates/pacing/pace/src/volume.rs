//! The file systems and raw devices that the job writes to.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use unstall_control::Space;
use unstall_core::Bytes;
use unstall_core::file_system::Family;
use unstall_host::block::Disk;
use unstall_host::mounts::{Mount, Mounts};
use unstall_host::storage::Storage;
use unstall_host::{DeviceNumber, Root};

#[derive(Debug)]
pub struct Volume {
    /// The number that its files report.
    pub device: DeviceNumber,
    /// `None` for a raw device, or a file system that is mounted only inside the job.
    pub mount: Option<Mount>,
    pub disk: Option<Disk>,
    pub storage: Storage,
    pub is_raw: bool,
    /// Whether it had [`Space::Short`] at the last check, so that its files must not be opened.
    is_short: AtomicBool,
}

impl Volume {
    pub fn new(
        device: DeviceNumber,
        mount: Option<Mount>,
        disk: Option<Disk>,
        storage: Storage,
    ) -> Self {
        Self { device, mount, disk, storage, is_raw: false, is_short: AtomicBool::new(false) }
    }

    /// The volume numbered `device`, on which `path` lies. `None` if it is memory.
    pub fn find(root: &Root, device: DeviceNumber, path: &Path) -> Option<Self> {
        let mounts = Mounts::read(root).unwrap_or_default();
        let containing = mounts.containing(path);
        let unmounted = || Self::new(device, None, Disk::numbered(root, device), Storage::Block);
        if containing.is_some_and(Mount::is_memory) && device.is_block() && path.starts_with("/dev")
        {
            return Some(Self { is_raw: true, ..unmounted() });
        }
        // Files on btrfs and overlayfs report numbers that are not in the mount table.
        let renumbers = |mount: &&Mount| matches!(mount.family(), Family::Btrfs | Family::Overlay);
        let mount = containing
            .filter(|mount| mount.device == device)
            .or_else(|| mounts.iter().find(|mount| mount.device == device))
            .or(containing.filter(renumbers));
        let Some(mount) = mount else { return device.is_block().then(unmounted) };
        let storage = Some(Storage::of(mount)).filter(|&storage| storage != Storage::Memory)?;
        Some(Self::new(device, Some(mount.clone()), Disk::under(root, &mounts, mount), storage))
    }

    /// Volumes with the same name share a driver.
    pub fn driver_name(&self) -> String {
        match (&self.disk, &self.mount) {
            (Some(disk), _) if self.storage.is_paceable() => disk.name.clone(),
            (_, Some(mount)) => mount.point.to_string_lossy().into_owned(),
            _ => self.device.to_string(),
        }
    }

    /// Reads the free space, beside open files that have `held`. Unknown space counts as ample.
    pub fn check_space(&self, held: Bytes) -> Space {
        let mount = self.mount.as_ref().filter(|_| self.storage.is_paceable());
        let status = mount.and_then(|mount| rustix::fs::statvfs(&mount.point).ok());
        let free = status.map(|status| Bytes(status.f_bavail.saturating_mul(status.f_frsize)));
        let space = free.map_or(Space::Ample, |free| Space::of(free, held));
        self.is_short.store(space == Space::Short, Relaxed);
        space
    }

    /// Allows its files to be opened whatever the space, once the job can no longer need any.
    pub fn ignore_space(&self) {
        self.is_short.store(false, Relaxed);
    }

    pub fn is_short_of_space(&self) -> bool {
        self.is_short.load(Relaxed)
    }
}
