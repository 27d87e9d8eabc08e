//! `unstall guard`, confined to one modelled disk.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Command};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use unstall_bench::Helper;

use crate::{Disk, Model};

/// Long enough for it to find the disk and take its first samples.
const SETTLE: Duration = Duration::from_millis(1500);
/// How much of the disk's work it is shown, to learn the speed from.
const LESSON: Duration = Duration::from_secs(3);

/// A running guard. Its log goes to standard error.
pub(super) struct Guard {
    child: Child,
    _state: TempDir,
}

impl Guard {
    /// Starts one that has never seen the disk.
    pub fn start(unstall: &Helper, disk: &Disk) -> Result<Self> {
        let state = tempfile::tempdir()?;
        let mut command = Command::new(&unstall.0);
        command.args(["guard", "--config", "/dev/null", "--only"]).arg(disk.path());
        command.arg("--state-dir").arg(state.path());
        let child = command.spawn().context("cannot run unstall guard")?;
        let mut guard = Self { child, _state: state };
        thread::sleep(SETTLE);
        ensure!(guard.child.try_wait()?.is_none(), "unstall guard did not start");
        Ok(guard)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            let _ = self.child.wait();
        }
    }
}

/// Writes a burst, after which a guard knows the speed and still keeps the queue short.
pub(super) fn teach(disk: &Disk, model: &Model) -> Result<()> {
    let path = disk.path().join("lesson");
    let mut file = File::create(&path)?;
    let block = vec![1; 1 << 20];
    (0..model.speed.over(LESSON).0 >> 20).try_for_each(|_| file.write_all(&block))?;
    file.sync_all()?;
    Ok(fs::remove_file(path)?)
}
