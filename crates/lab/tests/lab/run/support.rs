//! Disks, data and command lines for the tests of `run`.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;
use unstall_core::{Bytes, Rate};
use unstall_lab::{Disk, Model, unstall_binary};
pub use unstall_testing::wait_for;

/// The options that choose between both holds and the kernel hold alone.
pub const HOLDS: [&[&str]; 2] = [&[], &["--no-shim"]];
pub const NOBODY: u32 = 65534;

pub fn flat(mib_per_s: u64) -> Disk {
    Disk::builder(Model::flat().with_speed(Rate::mib_per_s(mib_per_s))).start().unwrap()
}

/// Random data and a copy of unstall, in a folder that every user can read.
pub struct Kit(TempDir);

impl Kit {
    pub fn new(size: Bytes) -> Self {
        let kit = Self(TempDir::new().unwrap());
        fs::copy(unstall_binary().unwrap(), kit.unstall()).unwrap();
        let mut noise = File::open("/dev/urandom").unwrap().take(size.0);
        io::copy(&mut noise, &mut File::create(kit.source()).unwrap()).unwrap();
        for path in [kit.0.path(), &kit.unstall(), &kit.source()] {
            fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        }
        kit
    }

    pub fn unstall(&self) -> PathBuf {
        self.0.path().join("unstall")
    }

    pub fn source(&self) -> PathBuf {
        self.0.path().join("source")
    }

    /// A file in the kit's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Builds `programs/change.c` with the linker's `option`, such as `-static`.
    pub fn change_program(&self, option: &str) -> PathBuf {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/run/programs/change.c");
        let program = self.path(&format!("change{option}"));
        let mut compiler = Command::new("cc");
        succeed(compiler.args(["-Wall", "-Wextra", "-Werror", option, source, "-o"]).arg(&program));
        program
    }

    /// `script` under `unstall run`, in `folder`, with the data in `$SOURCE`.
    pub fn run(&self, options: &[&str], folder: &Path, script: &str) -> Command {
        let mut command = Command::new(self.unstall());
        command.arg("run").args(options).args(["--", "sh", "-ec", script]);
        command.current_dir(folder).env("SOURCE", self.source()).env("LC_ALL", "C");
        command
    }

    #[track_caller]
    pub fn assert_copied(&self, copy: &Path) {
        assert!(fs::read(copy).unwrap() == fs::read(self.source()).unwrap(), "{copy:?} differs");
    }
}

pub fn as_nobody(command: &mut Command) -> &mut Command {
    command.uid(NOBODY).gid(NOBODY)
}

/// The exit code and stderr.
pub fn outcome(output: io::Result<Output>) -> (Option<i32>, String) {
    let output = output.unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[track_caller]
pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// A report that `run` wrote.
pub fn read_report(path: &Path) -> serde_json::Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}
