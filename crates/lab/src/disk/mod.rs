//! A modelled disk, as its owner sees it.
//!
//! ```text
//! owner --pipe--> keeper: file system -> loop device -> FUSE file
//!   `---socket--> server: the FUSE file's data and timing
//! ```

mod fs;
mod keeper;
mod loop_device;

use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use unstall_core::{Bytes, Rate};

use crate::binaries::lab_command;
use crate::model::{Counters, Model};
use crate::server::Order;
use crate::wire::AsBytes;
pub use fs::Fs;
use keeper::Ready;
pub(crate) use keeper::keep;
use loop_device::{set, sysfs_dir};

/// A disk that has not started yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct DiskBuilder {
    model: Model,
    fs: Fs,
    #[serde(with = "AsBytes")]
    size: Bytes,
    preallocate: bool,
}

impl DiskBuilder {
    /// The file system; ext4 unless given.
    pub fn fs(self, fs: Fs) -> Self {
        Self { fs, ..self }
    }

    /// The size; 4 GiB unless given. Only what is written takes memory.
    pub fn size(self, size: Bytes) -> Self {
        Self { size, ..self }
    }

    /// Whether to take memory for the whole size at the start. Finding fresh memory can limit a disk
    /// to 300 MiB/s, so timing a faster model needs this.
    pub fn preallocate(self, preallocate: bool) -> Self {
        Self { preallocate, ..self }
    }

    /// Builds and mounts the disk at unlimited speed, then applies its model and zeroes its counters.
    pub fn start(self) -> Result<Disk> {
        ensure!(rustix::process::geteuid().is_root(), "modelled disks need root");
        ensure!(self.size >= Bytes::mib(1), "a disk needs at least 1 MiB, not {}", self.size);
        ensure!(self.model.speed > Rate(0), "a disk needs a speed above zero");
        let mut keeper = Keeper::spawn(&self)?;
        let ready: Result<Ready, String> = keeper.hear()?;
        let ready = ready.map_err(|error| anyhow!(error)).context("cannot start a disk")?;
        Ok(Disk { ready, _keeper: keeper })
    }
}

/// A running disk. It is removed, with every setting made on it, when this value is dropped or
/// this process dies. If a file on it is still open then, the device goes when that file closes.
#[derive(Debug)]
pub struct Disk {
    ready: Ready,
    _keeper: Keeper,
}

impl Disk {
    /// Describes a disk with the timing of `model`.
    pub fn builder(model: Model) -> DiskBuilder {
        DiskBuilder { model, fs: Fs::default(), size: Bytes::mib(4096), preallocate: false }
    }

    /// The mount point, which every user may write to; for [`Fs::Raw`], the device.
    pub fn path(&self) -> &Path {
        &self.ready.path
    }

    /// The block device.
    pub fn device(&self) -> &Path {
        &self.ready.device
    }

    /// The socket through which `lab ctl` steers this disk.
    pub fn control_socket(&self) -> &Path {
        &self.ready.socket
    }

    /// Changes the sustained speed, also for the requests that already wait.
    pub fn set_speed(&self, speed: Rate) -> Result<()> {
        ensure!(speed > Rate(0), "a disk needs a speed above zero");
        self.order(Order::Speed(speed))
    }

    /// Changes the model, which starts with full credit and an empty cache. `None` is unlimited
    /// speed, for preparing a test's files.
    pub fn set_model(&self, model: Option<Model>) -> Result<()> {
        self.order(Order::Model(model))
    }

    /// Makes every write fail with an I/O error, the file system's own too, or work again.
    pub fn fail_writes(&self, failing: bool) -> Result<()> {
        self.order(Order::FailWrites(failing))
    }

    /// What has reached the device.
    pub fn counters(&self) -> Result<Counters> {
        Order::Report.send(&self.ready.socket)
    }

    /// Starts the totals and the maxima again from zero.
    pub fn reset_counters(&self) -> Result<()> {
        self.order(Order::ResetCounters)
    }

    /// Has the kernel cap this disk's backlog strictly. Needs Linux 6.2.
    pub fn set_cap(&self, cap: Bytes) -> Result<()> {
        let bdi = self.bdi_dir()?;
        set(&bdi.join("max_bytes"), cap.0)?;
        set(&bdi.join("strict_limit"), 1)
    }

    /// Sets one of this disk's queue settings, such as `nr_requests`.
    pub fn set_queue(&self, name: &str, value: impl Display) -> Result<()> {
        ensure!(!name.contains('/'), "{name:?} is not the name of a queue setting");
        set(&sysfs_dir(self.device()).join("queue").join(name), value)
    }

    /// The folder in /sys of the bdi that this disk's files are written back through.
    pub fn bdi_dir(&self) -> Result<PathBuf> {
        // btrfs has a bdi of its own.
        let name = self.device().file_name().unwrap_or_default();
        let btrfs = std::fs::read_dir("/sys/fs/btrfs").into_iter().flatten().flatten();
        let owner = btrfs.map(|fs| fs.path()).find(|fs| fs.join("devices").join(name).exists());
        let link = owner.unwrap_or_else(|| sysfs_dir(self.device())).join("bdi");
        link.canonicalize().with_context(|| format!("cannot follow {}", link.display()))
    }

    fn order(&self, order: Order) -> Result<()> {
        order.send(&self.ready.socket).map(drop)
    }
}

/// The owner's end of a keeper process.
#[derive(Debug)]
struct Keeper {
    process: Child,
    messages: BufReader<ChildStdout>,
}

impl Keeper {
    fn spawn(plan: &DiskBuilder) -> Result<Self> {
        let mut process = lab_command()?
            .args(["keep-disk", &serde_json::to_string(plan)?])
            // It must outlive a signal to the owner's group, and pin no other disk.
            .process_group(0)
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start the disk's keeper")?;
        let messages = BufReader::new(process.stdout.take().context("the keeper has no output")?);
        Ok(Self { process, messages })
    }

    fn hear<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        self.messages.read_line(&mut line)?;
        serde_json::from_str(&line).context("the disk's keeper died")
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let all_gone = self.hear().unwrap_or(true);
        if all_gone {
            let _ = self.process.wait();
        }
    }
}
