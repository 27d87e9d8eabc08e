//! The one way in which lab tests change settings: on a lab disk, with a state folder of their own.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;
use unstall_lab::{Disk, unstall_binary};

/// These would reach beyond the disk, or beyond the test's own state.
const FORBIDDEN: [&str; 3] = ["--host", "--persist", "--state-dir"];

/// Runs `tune` and `undo` for one lab disk.
pub struct Tuning<'a> {
    disk: &'a Disk,
    state: TempDir,
}

impl<'a> Tuning<'a> {
    pub fn new(disk: &'a Disk) -> Self {
        Self { disk, state: tempfile::tempdir().unwrap() }
    }

    pub fn state_dir(&self) -> &Path {
        self.state.path()
    }

    /// `unstall tune` on the disk's folder, not yet started.
    pub fn tune_command(&self, options: &[&str]) -> Command {
        let folder = self.disk.path();
        // Were the disk not mounted, its folder would be on one of the machine's own.
        let device = |path: &Path| path.metadata().unwrap().dev();
        assert_ne!(device(folder), device(folder.parent().unwrap()), "the disk is not mounted");
        let mut command = self.command("tune", options);
        command.arg(folder);
        command
    }

    pub fn tune(&self, options: &[&str]) -> Output {
        self.tune_command(options).output().unwrap()
    }

    pub fn undo(&self, options: &[&str]) -> Output {
        self.command("undo", options).output().unwrap()
    }

    /// The disk's value of a setting such as `queue/nr_requests` or `bdi/strict_limit`.
    pub fn setting(&self, path: &str) -> String {
        let file = match path.strip_prefix("bdi/") {
            Some(name) => self.disk.bdi_dir().unwrap().join(name),
            None => {
                Path::new("/sys/block").join(self.disk.device().file_name().unwrap()).join(path)
            }
        };
        fs::read_to_string(file).unwrap().trim().into()
    }

    /// Every value that `tune` may change.
    pub fn settings(&self) -> Vec<String> {
        let paths = "bdi/max_ratio_fine bdi/strict_limit queue/scheduler queue/nr_requests \
            queue/max_sectors_kb queue/wbt_lat_usec";
        paths.split(' ').map(|path| format!("{path}={}", self.setting(path))).collect()
    }

    fn command(&self, name: &str, options: &[&str]) -> Command {
        for option in options {
            assert!(
                !FORBIDDEN.iter().any(|it| option.starts_with(it)),
                "{option} is for the guest"
            );
        }
        let mut command = Command::new(unstall_binary().unwrap());
        command.arg(name).args(options).arg("--state-dir").arg(self.state_dir());
        command.stdin(Stdio::null());
        command
    }
}
