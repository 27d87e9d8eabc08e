//! A loop device made for one disk and removed after it.
//!
//! Queue and bdi settings outlive a detach, so borrowing a free device would both inherit and
//! leave behind settings. A new device starts from the defaults and takes its settings with it.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::sys;

/// Far above the numbers that `losetup --find` hands out.
const NUMBERS: Range<u32> = 1000..2000;

pub(super) struct LoopDevice {
    control: File,
    number: u32,
}

impl LoopDevice {
    pub(super) fn create() -> Result<Self> {
        let control = File::open("/dev/loop-control").context("cannot open /dev/loop-control")?;
        for number in NUMBERS {
            match sys::loop_add(&control, number) {
                Ok(()) => return Ok(Self { control, number }),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error).context("cannot create a loop device"),
            }
        }
        bail!("loop devices {} to {} all exist", NUMBERS.start, NUMBERS.end - 1)
    }

    pub(super) fn path(&self) -> PathBuf {
        format!("/dev/loop{}", self.number).into()
    }

    /// Attaches `backing` for as long as the returned file, or any other user, has the device open.
    pub(super) fn attach(&self, backing: &File) -> Result<File> {
        let path = self.path();
        let device = File::options().read(true).write(true).open(&path);
        let device = device.with_context(|| format!("cannot open {}", path.display()))?;
        // Older kernels take the size that FUSE has cached, which is zero until somebody asks.
        backing.metadata().context("cannot read the size of the FUSE file")?;
        sys::loop_attach(&device, backing).context("cannot attach the loop device")?;
        let direct = fs::read_to_string(sysfs_dir(&path).join("loop/dio"))?;
        ensure!(direct.trim() == "1", "the loop device refuses direct I/O on a FUSE file");
        Ok(device)
    }
}

impl Drop for LoopDevice {
    fn drop(&mut self) {
        // udev and blkid open every block device for a moment.
        for _ in 0..200 {
            match sys::loop_remove(&self.control, self.number) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                    sleep(Duration::from_millis(10));
                }
                _ => return,
            }
        }
    }
}

/// The folder in /sys of the device node `device`.
pub(super) fn sysfs_dir(device: &Path) -> PathBuf {
    Path::new("/sys/block").join(device.file_name().unwrap_or_default())
}

/// Writes one setting in /sys.
pub(super) fn set(path: &Path, value: impl ToString) -> Result<()> {
    let value = value.to_string();
    fs::write(path, &value).with_context(|| format!("cannot set {} to {value}", path.display()))
}
