//! The C programs in `programs/`, which reach the C library in ways that Rust cannot.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{alone, folder, has_shim, quietly, run};

/// How a child says whether it has the shim. This alone may differ under `run`.
const WITH_SHIM: &str = "shim: yes";
const WITHOUT_SHIM: &str = "shim: no";

/// A program in a scratch folder, which is also its working folder.
pub struct Program {
    folder: TempDir,
    path: String,
}

impl Program {
    /// Compiles `programs/NAME.c`, unless this platform has no shim.
    pub fn build(name: &str) -> Option<Self> {
        if !has_shim() {
            return None;
        }
        let folder = folder();
        let path = format!("{}/{name}", folder.path().display());
        let source = format!("{}/tests/run/programs/{name}.c", env!("CARGO_MANIFEST_DIR"));
        // Lazy binding takes kilobytes of stack, which would hide what the shim takes.
        quietly(&mut alone(&[
            "cc",
            "-D_GNU_SOURCE",
            "-fno-builtin",
            "-pthread",
            "-Wl,-z,now",
            "-o",
            &path,
            &source,
        ]));
        Some(Self { folder, path })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn alone(&self, args: &[&str]) -> Command {
        self.in_folder(alone(&[&[&*self.path], args].concat()))
    }

    pub fn run(&self, options: &[&str], args: &[&str]) -> Command {
        let options = [options, &["--quiet"]].concat();
        self.in_folder(run(&options, &[&[&*self.path], args].concat()))
    }

    fn in_folder(&self, mut command: Command) -> Command {
        command.current_dir(&self.folder);
        command
    }

    /// Checks that it prints the same alone and under `run`, where each child has the shim.
    /// Returns what it prints alone.
    #[track_caller]
    pub fn same_with_shim(&self, args: &[&str]) -> String {
        let expected = quietly(&mut self.alone(args));
        assert!(expected.contains(WITHOUT_SHIM), "{args:?} started no child:\n{expected}");
        let seen = quietly(&mut self.run(&[], args));
        assert_same_lines(&seen, &expected.replace(WITHOUT_SHIM, WITH_SHIM), args);
        expected
    }
}

/// Quotes only the first difference, since the output may hold the whole environment.
#[track_caller]
pub fn assert_same_lines(seen: &str, expected: &str, args: &[&str]) {
    let difference = seen.lines().zip(expected.lines()).find(|(seen, expected)| seen != expected);
    assert_eq!((difference, seen.lines().count()), (None, expected.lines().count()), "{args:?}");
}
