//! A guard and a disk to flood.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use unstall_core::Bytes;
use unstall_host::Root;
use unstall_host::process::Family;
use unstall_lab::{Disk, unstall_binary};

use crate::run::support::{Kit, succeed};

/// A short backlog, so that a small flood is held without a neighbour.
pub const TIGHT: &str = "backlog = '100ms'\n";
/// A writer at the speed of memory ends before the disk has this much, unless it is held. How much
/// more depends on the scheduler: the writer gets in 20 MiB if the last hold comes 10 ms late.
pub const LITTLE: Bytes = Bytes::mib(16);

/// Copies `$SOURCE` into files of 128 KiB in `$DISK/parts`, from a working folder elsewhere.
pub const MANY_FILES: &str = "mkdir -p $DISK/parts; python3 -c 'import sys
with open(sys.argv[1], \"rb\") as source:
    while part := source.read(1 << 17):
        with open(f\"{sys.argv[2]}/{source.tell():012}\", \"xb\") as file: file.write(part)' $SOURCE $DISK/parts";

/// [`MANY_FILES`] at no more than 250 MiB/s. That outruns a lab disk, and a debug build of guard
/// keeps up with it whatever the speed of the machine's memory.
pub fn many_files_steadily() -> String {
    MANY_FILES
        .replace("import sys", "import sys, time")
        .replace("(part)", "(part); time.sleep(5e-4)")
}

/// `script`, with the kit's data in `$SOURCE` and the disk in `$DISK`.
pub fn shell(kit: &Kit, disk: &Disk, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).env("SOURCE", kit.source()).env("DISK", disk.path());
    command
}

/// Runs `script`, and returns what the disk has written by its end.
pub fn written_during(kit: &Kit, disk: &Disk, script: &str) -> Bytes {
    disk.reset_counters().unwrap();
    succeed(&mut shell(kit, disk, script));
    disk.counters().unwrap().written
}

/// A guard that is confined to one lab disk.
pub struct Guard {
    child: Child,
    folder: TempDir,
    state_dir: PathBuf,
    own_state: Option<TempDir>,
}

impl Guard {
    pub fn start(disk: &Disk, state_dir: &Path, text: &str, dry_run: bool) -> Self {
        // Were the disk not mounted, its folder would be on one of the machine's own.
        let device = |path: &Path| path.metadata().unwrap().dev();
        assert_ne!(device(disk.path()), device(disk.path().parent().unwrap()));
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("guard.toml");
        fs::write(&config, text).unwrap();
        let mut command = Command::new(unstall_binary().unwrap());
        command.arg("guard").arg("--only").arg(disk.path()).arg("--config").arg(config);
        command.arg("--state-dir").arg(state_dir).args(dry_run.then_some("--dry-run"));
        command.env_remove("NOTIFY_SOCKET");
        command.stderr(File::create(folder.path().join("log")).unwrap());
        Self {
            child: command.spawn().unwrap(),
            folder,
            state_dir: state_dir.into(),
            own_state: None,
        }
    }

    /// Returns once it is watching the disk.
    pub fn pacing(disk: &Disk, config: &str) -> Self {
        let state = tempfile::tempdir().unwrap();
        let mut guard = Self::start(disk, state.path(), config, false);
        guard.own_state = Some(state);
        guard.until("the pacer", || guard.status()["devices"][0]["mode"].is_string());
        guard
    }

    /// What `unstall status --json` says.
    pub fn status(&self) -> Value {
        let mut command = Command::new(unstall_binary().unwrap());
        let output = command
            .args(["status", "--json", "--state-dir"])
            .arg(&self.state_dir)
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Waits for a flood whose writer has been held, and returns it.
    pub fn held_flood(&self) -> Value {
        let floods = || self.status()["floods"].as_array().cloned().unwrap_or_default();
        let held = || floods().into_iter().find(|flood| flood["held_s"].as_f64() > Some(0.0));
        self.until("a hold", || held().is_some());
        held().unwrap()
    }

    pub fn pacer(&self) -> Pid {
        let children = Family::of(&Root::live(), self.child.id()).members(&Root::live());
        Pid::from_raw(children[1] as i32).unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn until(&self, what: &str, mut is_so: impl FnMut() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !is_so() {
            assert!(Instant::now() < deadline, "waited in vain for {what}:\n{}", self.log());
            sleep(Duration::from_millis(20));
        }
    }

    pub fn until_it_says(&self, text: &str) {
        self.until(text, || self.log().contains(text));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn reload(&self, config: &str) {
        fs::write(self.folder.path().join("guard.toml"), config).unwrap();
        self.signal(Signal::HUP);
    }

    pub fn end(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.child.wait().unwrap()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
