//! Debian's kernels, fetched once and kept ready to boot in the user's cache folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result};

use crate::tool;

const RECIPE: &str = include_str!("../../guest/prepare-kernel.sh");

/// A kernel that the guest can boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kernel {
    /// No cachestat, and no strict per-device cap.
    #[value(name = "6.1")]
    V6_1,
    /// Has both.
    #[value(name = "6.12")]
    V6_12,
}

impl Kernel {
    /// Both kernels, the older first.
    pub const ALL: [Self; 2] = [Self::V6_1, Self::V6_12];

    fn metapackage(self) -> &'static str {
        match self {
            Self::V6_1 => "linux-image-amd64",
            Self::V6_12 => "linux-image-6.12-amd64",
        }
    }

    /// The folder with this kernel's `vmlinux`, `initramfs` and `modules`.
    pub(super) fn prepare(self) -> Result<PathBuf> {
        let cache = cache_dir()?;
        let dir = cache.join(format!("linux-{self}"));
        fs::create_dir_all(&cache).with_context(|| format!("cannot make {}", cache.display()))?;
        let lock = File::create(cache.join(format!("linux-{self}.lock")))?;
        lock.lock()?;
        // The recipe is stored last, so it marks a folder as both complete and current.
        let recipe = dir.join("recipe");
        if fs::read_to_string(&recipe).ok().as_deref() != Some(RECIPE) {
            eprintln!("lab: fetching Linux {self} into {}", dir.display());
            self.fetch(&dir).with_context(|| format!("cannot fetch Linux {self}"))?;
            fs::write(recipe, RECIPE)?;
        }
        Ok(dir)
    }

    fn fetch(self, dir: &Path) -> Result<()> {
        if dir.exists() {
            fs::remove_dir_all(dir)?;
        }
        fs::create_dir(dir)?;
        let arguments = ["-c", RECIPE, "prepare-kernel.sh", self.metapackage()];
        tool::output(Command::new("bash").args(arguments).current_dir(dir)).map(drop)
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
        })
    }
}

fn cache_dir() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let base = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("no cache folder: set XDG_CACHE_HOME")?.join("unstall-lab"))
}
