//! Finds the workspace's binaries, building them in the running program's own profile.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};

use crate::tool;

/// The `unstall` binary: `$UNSTALL_BIN` if set, or else built from this workspace, once a process.
pub fn unstall_binary() -> Result<PathBuf> {
    static BUILT: OnceLock<Result<PathBuf>> = OnceLock::new();
    if let Some(path) = env::var_os("UNSTALL_BIN") {
        return Path::new(&path).canonicalize().context("UNSTALL_BIN names no file");
    }
    match BUILT.get_or_init(|| build(&["--package", "unstall"], "unstall")) {
        Ok(path) => Ok(path.clone()),
        Err(error) => Err(anyhow!("cannot build unstall: {error:#}")),
    }
}

/// The writer library's `copy` example, built from this workspace.
pub fn copy_example() -> Result<PathBuf> {
    build(&["--package", "unstall-writer", "--example", "copy"], "examples/copy")
}

/// A command that runs the `lab` binary, which Cargo builds along with this package's tests.
pub(crate) fn lab_command() -> Result<Command> {
    let own = env::current_exe()?;
    // A rebuild unlinks the running binary, which then lives on only under /proc.
    if own.ends_with("lab") || own.ends_with("lab (deleted)") || own.ends_with("exe") {
        return Ok(Command::new("/proc/self/exe"));
    }
    let path = profile_dir()?.join("lab");
    anyhow::ensure!(path.exists(), "{} is missing: cargo build -p unstall-lab", path.display());
    Ok(Command::new(path))
}

/// The folder of the running program's build, such as `target/debug`.
pub(crate) fn profile_dir() -> Result<PathBuf> {
    let mut dir = env::current_exe().context("cannot find the running program")?;
    dir.pop();
    if dir.ends_with("deps") || dir.ends_with("examples") {
        dir.pop();
    }
    Ok(dir)
}

fn build(what: &[&str], product: &str) -> Result<PathBuf> {
    let dir = profile_dir()?;
    let (target, profile) =
        dir.parent().zip(dir.file_name()).context("not running from a build folder")?;
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["build", "--quiet", "--target-dir"]).arg(target).args(what);
    if profile != "debug" {
        cargo.arg("--profile").arg(profile);
    }
    tool::output(&mut cargo)?;
    Ok(dir.join(product))
}
