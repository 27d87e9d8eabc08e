//! Starting the binary, and waiting for what it does.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use tempfile::TempDir;
use unstall_testing::can_run;
pub use unstall_testing::{PATIENCE, wait_for};

pub const UNSTALL: &str = env!("CARGO_BIN_EXE_unstall");
/// The options that choose between both holds and the kernel hold alone.
pub const HOLDS: [&[&str]; 2] = [&[], &["--no-shim"]];
pub const MIB: usize = 1 << 20;

pub fn folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Whether files in `folder` have a disk behind them. In CI they must.
pub fn is_on_disk(folder: &Path) -> bool {
    can_run(unstall_bench::Target::open(folder))
}

/// Whether the shim is written for this platform. In CI it must be.
pub fn has_shim() -> bool {
    let is_ported =
        cfg!(all(target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")));
    can_run(is_ported.then_some(()).ok_or("the shim needs glibc on x86-64 or AArch64"))
}

/// `words` without unstall.
pub fn alone(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).env("LC_ALL", "C").env_remove("LD_PRELOAD");
    command
}

pub fn run(options: &[&str], words: &[&str]) -> Command {
    alone(&[&[UNSTALL, "run"], options, &["--"], words].concat())
}

pub fn shell(options: &[&str], script: &str) -> Command {
    run(options, &["sh", "-c", script])
}

/// The stdout of a command that must succeed and leave stderr empty.
#[track_caller]
pub fn quietly(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success() && stderr.is_empty(), "{command:?}: {status}\n{stderr}");
    stdout.into_owned()
}

pub fn signal(pid: u32, signal: i32) {
    // SAFETY: takes no pointers.
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0);
}

/// A running command with pipes on stdin and stdout.
pub struct Dialogue {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Dialogue {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// The next line, or `None` at the end of the output.
    pub fn line(&mut self) -> Option<String> {
        (&mut self.output).lines().next().map(Result::unwrap)
    }
}
