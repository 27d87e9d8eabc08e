//! `unstall guard`, confined to one modelled disk.

use std::process::{Child, Command};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use unstall_bench::Helper;

use crate::Disk;

/// Long enough for it to find the disk and take its first samples.
const SETTLE: Duration = Duration::from_millis(1500);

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

    /// Ends it. One that has died meanwhile is an error, since the figures are then not a guard's.
    pub fn stop(mut self) -> Result<()> {
        ensure!(self.child.try_wait()?.is_none(), "unstall guard ended before the job did");
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        let status = self.child.wait()?;
        ensure!(status.success(), "unstall guard failed ({status})");
        Ok(())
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
