//! The process that builds a disk, and takes it apart when its owner goes.
//!
//! The owner holds the keeper's standard input. That pipe closes on drop, panic and SIGKILL alike,
//! so there is one way to clean up. The keeper answers with two lines of JSON: a [`Ready`] or an
//! error, and later whether everything is gone.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::DiskBuilder;
use super::fs::mount_points;
use super::loop_device::{LoopDevice, set, sysfs_dir};
use crate::binaries::lab_command;
use crate::server::Order;
use crate::sys;

/// How long an owner waits for other users to let go of its disk.
const RELEASE_WAIT: Duration = Duration::from_secs(5);
/// The kernel's write-back throttling target for a rotating disk.
const WBT_LATENCY: Duration = Duration::from_millis(75);

/// Where to find a disk that has started.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Ready {
    pub path: PathBuf,
    pub device: PathBuf,
    pub socket: PathBuf,
}

/// Builds the disk that `plan` describes, and keeps it until standard input closes.
pub(crate) fn keep(plan: &DiskBuilder) {
    sys::ignore_termination();
    let mut parts = Parts::default();
    let ready = parts.build(plan).map_err(|error| format!("{error:#}"));
    tell_owner(&ready);
    if ready.is_ok() {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
    }
    if !parts.release() {
        // Someone still has a file open. The owner need not wait for them, but the keeper does.
        tell_owner(&false);
    }
    drop(parts);
    tell_owner(&true);
}

/// An owner that has died needs no telling.
fn tell_owner(message: &impl Serialize) {
    if let Ok(line) = serde_json::to_string(message) {
        let _ = writeln!(io::stdout(), "{line}");
    }
}

/// As much of a disk as has been built. Dropping it waits for the disk's last user.
#[derive(Default)]
struct Parts {
    attachment: Option<File>,
    server: Option<Child>,
    device: Option<LoopDevice>,
    home: Option<TempDir>,
}

impl Parts {
    fn build(&mut self, plan: &DiskBuilder) -> Result<Ready> {
        let home = tempfile::Builder::new().prefix("unstall-lab-").tempdir()?;
        let home = self.home.insert(home).path().canonicalize()?;
        fs::set_permissions(&home, Permissions::from_mode(0o755))?;
        let backing = self.start_server(plan, &home)?;
        let device = self.device.insert(LoopDevice::create()?);
        self.attachment = Some(device.attach(&backing)?);

        let device = device.path();
        let queue = sysfs_dir(&device).join("queue");
        set(&queue.join("rotational"), u8::from(!plan.model.seek.is_zero()))?;
        set(&queue.join("scheduler"), "mq-deadline")?;
        set(&queue.join("wbt_lat_usec"), WBT_LATENCY.as_micros())?;
        let path = plan.fs.install(&device, &home)?;

        let socket = socket(&home);
        if plan.preallocate {
            Order::Preallocate.send(&socket)?;
        }
        Order::Model(Some(plan.model)).send(&socket)?;
        Order::ResetCounters.send(&socket)?;
        Ok(Ready { path, device, socket })
    }

    /// Starts the server and opens its file. The FUSE mount is detached at once: it lasts as long
    /// as the file is open, and the server ends with it.
    fn start_server(&mut self, plan: &DiskBuilder, home: &Path) -> Result<File> {
        let path = home.join("backing");
        File::create(&path)?;
        let mut options = File::options();
        options.read(true).write(true);
        let connection = options.clone().custom_flags(libc::O_NONBLOCK).open("/dev/fuse");
        let connection = connection.context("cannot open /dev/fuse")?;
        let mut command = lab_command()?;
        command.args(["serve-disk", &plan.size.0.to_string()]).arg(socket(home));

        let data = format!("fd={},rootmode=100600,user_id=0,group_id=0", connection.as_raw_fd());
        let data = std::ffi::CString::new(data)?;
        mount("unstall-lab", &path, "fuse", MountFlags::NOATIME, data.as_c_str())
            .context("cannot mount FUSE")?;
        let server = command.stdin(connection).stdout(Stdio::null()).spawn();
        // With the server as the connection's only holder, its death fails every request.
        drop(command);
        let backing = server.and_then(|server| {
            self.server = Some(server);
            options.open(&path)
        });
        unmount(&path, UnmountFlags::DETACH)?;
        backing.context("cannot start the disk's server")
    }

    /// Unmounts and detaches the disk at unlimited speed. Says whether its last user is gone.
    fn release(&mut self) -> bool {
        if let Some(home) = self.home.as_ref().map(TempDir::path) {
            // Neither a dead server nor a mount that the owner removed stops the rest.
            for order in [Order::FailWrites(false), Order::Model(None)] {
                let _ = order.send(&socket(home));
            }
            for point in mount_points(home) {
                while unmount(&point, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW).is_ok() {}
            }
        }
        self.attachment = None;
        let deadline = Instant::now() + RELEASE_WAIT;
        while self.server.as_mut().is_some_and(|server| matches!(server.try_wait(), Ok(None))) {
            if Instant::now() > deadline {
                return false;
            }
            sleep(Duration::from_millis(5));
        }
        true
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.release();
        if let Some(server) = &mut self.server {
            let _ = server.wait();
        }
    }
}

fn socket(home: &Path) -> PathBuf {
    home.join("control")
}
