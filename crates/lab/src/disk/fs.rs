//! The file systems that a modelled disk can carry: how each is made and mounted.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::tool;

/// What lies on a modelled disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Fs {
    /// ext4, fully initialised so that it writes nothing in the background.
    #[default]
    Ext4,
    /// XFS, which needs at least 300 MiB.
    Xfs,
    /// btrfs.
    Btrfs,
    /// overlayfs, with all its layers on ext4.
    Overlay,
    /// No file system.
    Raw,
}

/// Every place under a disk's `home` that may have a mount, the top one first.
pub(super) fn mount_points(home: &Path) -> [PathBuf; 2] {
    [home.join("mnt"), home.join("layers")]
}

impl Fs {
    /// Makes the file system on `device` and mounts it under `home`, clean and open to every user.
    /// Returns where its files go, which for a raw disk is the device.
    pub(super) fn install(self, device: &Path, home: &Path) -> Result<PathBuf> {
        let [top, layers] = mount_points(home);
        let (kind, options): (&str, &[&str]) = match self {
            Self::Ext4 | Self::Overlay => {
                ("ext4", &["-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"])
            }
            Self::Xfs => ("xfs", &[]),
            Self::Btrfs => ("btrfs", &[]),
            Self::Raw => return Ok(device.to_owned()),
        };
        tool::output(Command::new(format!("mkfs.{kind}")).arg("-q").args(options).arg(device))?;
        let base = if self == Self::Overlay { &layers } else { &top };
        fs::create_dir(base)?;
        tool::output(Command::new("mount").args(["-t", kind]).args([device, base]))?;
        if self == Self::Overlay {
            mount_overlay(&layers, &top)?;
        }
        fs::set_permissions(&top, Permissions::from_mode(0o777))?;
        rustix::fs::syncfs(File::open(&top)?)?;
        Ok(top)
    }
}

fn mount_overlay(layers: &Path, top: &Path) -> Result<()> {
    let mut mount = Command::new("mount");
    for layer in ["lower", "upper", "work"] {
        let dir = layers.join(layer);
        fs::create_dir(&dir)?;
        mount.arg("-o").arg(format!("{layer}dir={}", dir.display()));
    }
    fs::create_dir(top)?;
    tool::output(mount.args(["-t", "overlay", "overlay"]).arg(top)).map(drop)
}
