//! Block devices: which disk lies under a mount, and what it is doing.

#[doc(hidden)]
pub mod cache;
#[doc(hidden)]
pub mod resolve;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use unstall_core::Bytes;
use unstall_core::diskstats::DiskStats;

use crate::mounts::{Mount, Mounts};
use crate::{DeviceNumber, Root};

/// Where a 32-bit kernel's counts of requests wrap.
const COUNT_PERIOD: u64 = 1 << 32;
/// Where its count of sectors does, in bytes.
const WRITTEN_PERIOD: u64 = 512 * COUNT_PERIOD;

/// A whole block device: a partition is resolved to the disk it is on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    /// The kernel's name, such as `sdb` or `dm-3`.
    pub name: String,
    folder: PathBuf,
}

impl Disk {
    /// The disk that is, or has a partition, numbered `number`.
    pub fn numbered(root: &Root, number: DeviceNumber) -> Option<Self> {
        Self::at(root, format!("sys/dev/block/{number}"))
    }

    /// The disk that is, or has a partition, called `name`.
    pub fn named(root: &Root, name: &str) -> Option<Self> {
        Self::at(root, Path::new("sys/class/block").join(name))
    }

    fn at(root: &Root, link: impl AsRef<Path>) -> Option<Self> {
        let mut folder = Some(root.join(root.resolve(link)?)).filter(|folder| folder.is_dir())?;
        if folder.join("partition").symlink_metadata().is_ok() {
            folder.pop();
        }
        Some(Self { name: folder.file_name()?.to_str()?.to_owned(), folder })
    }

    /// The disk that writes to `mount` end up on, if it has one that can be seen from here.
    pub fn under(root: &Root, mounts: &Mounts, mount: &Mount) -> Option<Self> {
        resolve::disk(root, resolve::writable_layer(root, mounts, mount)?)
    }

    /// Its counters, kept open so that reading them costs one system call.
    pub fn meter(&self) -> Option<Meter> {
        let counts = fs::read(self.folder.join("queue/iostats")).map_or(true, |on| on != b"0\n");
        File::open(self.folder.join("stat")).ok().filter(|_| counts).map(Meter::new)
    }

    /// The same for device mapper too, which counted whatever `iostats` said until Linux 6.5. That
    /// release also brought `cachestat`.
    #[doc(hidden)]
    pub fn any_meter(&self) -> Option<Meter> {
        self.meter().or_else(|| {
            let stat = File::open(self.folder.join("stat")).ok()?;
            let probe = crate::file::cachestat(&stat, 0..1);
            let is_old = probe.is_err_and(|error| error.raw_os_error() == Some(libc::ENOSYS));
            (is_old && self.folder.join("dm").exists()).then(|| Meter::new(stat))
        })
    }

    /// Whether the kernel sends it flushes.
    #[doc(hidden)]
    pub fn has_volatile_cache(&self) -> bool {
        fs::read(self.folder.join("queue/write_cache")).is_ok_and(|mode| mode == b"write back\n")
    }

    /// How far the kernel reads ahead on it.
    #[doc(hidden)]
    pub fn read_ahead(&self) -> Option<Bytes> {
        let text = fs::read_to_string(self.folder.join("queue/read_ahead_kb")).ok()?;
        Some(Bytes::kib(text.trim().parse::<u32>().ok()?.into()))
    }

    /// One of its attributes that never changes, and that anybody may read.
    #[doc(hidden)]
    pub fn landmark(&self) -> PathBuf {
        self.folder.join("ext_range")
    }

    /// What is in it now. `None` for a device that software makes, such as a loop device: that is
    /// only taken down once nobody has it open.
    pub fn medium(&self) -> Option<Medium> {
        let is_hardware = self.folder.join("device").exists();
        File::open(self.folder.join("size")).ok().filter(|_| is_hardware).map(Medium)
    }
}

/// The folder of the USB device that the disk called `name` is part of. A card reader or a dock has
/// several disks on one plug.
pub fn usb_plug(root: &Root, name: &str) -> Option<PathBuf> {
    let folder = fs::canonicalize(root.join("sys/block").join(name)).ok()?;
    folder.ancestors().find(|above| above.join("idVendor").exists()).map(Path::to_owned)
}

/// Whether the disk called `name` can be pulled out. USB hard disks and SD cards do not set
/// `removable`, which speaks of the medium.
pub fn is_removable(root: &Root, name: &str) -> bool {
    let folder = Path::new("sys/block").join(name);
    root.value(folder.join("removable")) == Some(1)
        || root.text(folder.join("device/type")).is_ok_and(|kind| kind.trim() == "SD")
        || usb_plug(root, name).is_some()
}

/// A disk, or the card in a reader, that may be pulled out.
#[derive(Debug)]
pub struct Medium(File);

impl Medium {
    /// False for an empty reader, and for a deleted disk even if another has taken its name.
    pub fn is_there(&self) -> bool {
        let mut size = [0];
        match self.0.read_at(&mut size, 0) {
            Ok(_) => size != *b"0",
            Err(error) => error.raw_os_error() != Some(libc::ENODEV),
        }
    }
}

/// Reads the counters of one disk.
#[derive(Debug)]
pub struct Meter {
    stat: File,
    last: Mutex<Counters>,
}

impl Meter {
    fn new(stat: File) -> Self {
        Self { stat, last: Mutex::default() }
    }

    /// The counters now, or `None` if the disk has gone. They go on rising where those of a 32-bit
    /// kernel start again from zero, as its count of sectors does after 2 TiB.
    pub fn read(&self) -> Option<Counters> {
        let mut buffer = [0; 400];
        let length = self.stat.read_at(&mut buffer, 0).ok()?;
        let now = Counters::parse(str::from_utf8(&buffer[..length]).ok()?.split_whitespace())?;
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        *last = Counters {
            reads: continued(last.reads, now.reads, COUNT_PERIOD),
            writes: continued(last.writes, now.writes, COUNT_PERIOD),
            written: Bytes(continued(last.written.0, now.written.0, WRITTEN_PERIOD)),
            ..now
        };
        Some(*last)
    }
}

/// The value nearest to `last` that a counter which wraps at `period` would show as `shown`.
fn continued(last: u64, shown: u64, period: u64) -> u64 {
    let wraps = last.saturating_sub(shown).saturating_add(period / 2) / period;
    shown.saturating_add(wraps.saturating_mul(period))
}

/// What a disk has finished since boot, and what it has in hand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Read requests.
    pub reads: u64,
    /// Write requests.
    pub writes: u64,
    /// Data written.
    pub written: Bytes,
    /// Requests that have not finished.
    pub in_flight: u64,
}

impl Counters {
    /// Whether the disk has had nothing to do since it had the counters `then`.
    #[doc(hidden)]
    pub fn is_quiet_since(self, then: Option<Self>) -> bool {
        self.in_flight == 0 && Some(self) == then
    }

    /// From the columns of a `stat` file, or those after the name in /proc/diskstats.
    pub fn parse<'a>(columns: impl Iterator<Item = &'a str>) -> Option<Self> {
        let DiskStats { reads, writes, written, in_flight, .. } = DiskStats::parse(columns);
        Some(Self { reads: reads?, writes: writes?, written: written?, in_flight: in_flight? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::root::tests::tree;

    #[test]
    fn only_hardware_has_a_medium_and_an_empty_reader_has_lost_it() {
        let (_folder, root) = tree(&[
            ("sys/class/block/sdb/device/type", "0\n"),
            ("sys/class/block/sdb/size", "2048\n"),
            ("sys/class/block/loop0/size", "2048\n"),
        ]);
        assert!(Disk::named(&root, "loop0").unwrap().medium().is_none());
        let card = Disk::named(&root, "sdb").unwrap().medium().unwrap();
        assert!(card.is_there());
        fs::write(root.join("sys/class/block/sdb/size"), "0\n").unwrap();
        assert!(!card.is_there());
    }

    #[test]
    fn a_meter_counts_on_where_a_32_bit_kernel_wraps() {
        for mask in [u32::MAX.into(), u64::MAX] {
            let (_folder, root) = tree(&[("sys/class/block/sdb/stat", "")]);
            let meter = Disk::named(&root, "sdb").unwrap().meter().unwrap();
            for count in (0..20).map(|step: u64| step * 1_000_000_000) {
                let shown = count & mask;
                let line = format!("{shown} 0 0 0 {shown} 0 {shown} 0 3 0 0");
                fs::write(root.join("sys/class/block/sdb/stat"), line).unwrap();
                let written = Bytes(count * 512);
                let expected = Counters { reads: count, writes: count, written, in_flight: 3 };
                assert_eq!(meter.read(), Some(expected));
            }
        }
    }

    #[test]
    fn usb_disks_and_sd_cards_are_removable_whatever_they_say() {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::at(folder.path());
        for (path, text) in [
            ("sys/devices/usb1/idVendor", "0781"),
            ("sys/devices/usb1/sdb/size", "1"),
            ("sys/block/sda/removable", "0\n"),
            ("sys/block/sr0/removable", "1\n"),
            ("sys/block/mmcblk0/device/type", "MMC\n"),
            ("sys/block/mmcblk1/device/type", "SD\n"),
        ] {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        std::os::unix::fs::symlink("../devices/usb1/sdb", root.join("sys/block/sdb")).unwrap();
        let found =
            ["sda", "sdb", "mmcblk0", "mmcblk1", "sr0"].map(|name| is_removable(&root, name));
        assert_eq!(found, [false, true, false, true, true]);
    }

    #[test]
    fn partitions_btrfs_and_overlays_resolve_to_the_disk() {
        let (_keep, root) = tree(&[
            ("sys/devices/sda/stat", "1 2 3 4 5 6 7 8 9 10 11\n"),
            ("sys/devices/sda/sda1/partition", "1\n"),
            ("sys/dev/block/8:1", "->../../devices/sda/sda1"),
            ("sys/class/block/sda1", "->../../devices/sda/sda1"),
            ("up/file", ""),
        ]);
        let mounts = Mounts::parse(
            b"1 0 8:1 / / rw - ext4 /dev/root rw\n\
              2 1 0:30 / /b rw - btrfs /dev/sda1 rw\n\
              3 1 0:31 / /o rw - overlay overlay upperdir=/up\n\
              4 1 0:32 / /c rw - overlay overlay upperdir=/on/the/host\n\
              5 1 0:33 / /n rw - nfs server:/sda1 rw\n",
        );
        let disks: Vec<_> = mounts.iter().map(|m| Disk::under(&root, &mounts, m)).collect();
        let names: Vec<_> = disks.iter().map(|disk| Some(disk.as_ref()?.name.as_str())).collect();
        assert_eq!(names, [Some("sda"), Some("sda"), Some("sda"), None, None]);
        let counters = disks[0].as_ref().unwrap().meter().unwrap().read().unwrap();
        assert_eq!(counters, Counters { reads: 1, writes: 5, written: Bytes(3584), in_flight: 9 });
    }
}
