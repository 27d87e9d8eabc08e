//! `lab disk`: runs a command beside a modelled disk.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use unstall_core::{Bytes, Rate};

use crate::{Disk, Fs, Model};

/// The arguments of `lab disk`.
#[derive(Debug, clap::Args)]
pub struct DiskArgs {
    /// flat, seeking, cloud, cached, hard, quota, burst or fast
    model: Model,
    /// The file system
    #[arg(long, value_enum, default_value_t)]
    fs: Fs,
    /// The size of the disk; only what is written takes memory
    #[arg(long, default_value = "4G")]
    size: Bytes,
    /// Take memory for the whole size at the start, which speeds above 300M need
    #[arg(long)]
    preallocate: bool,
    /// A sustained speed in place of the model's
    #[arg(long)]
    speed: Option<Rate>,
    /// A strict cap on the disk's backlog
    #[arg(long)]
    cap: Option<Bytes>,
    /// The command, which finds the disk in $LAB_DIR and $LAB_DEV
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl DiskArgs {
    /// Runs the command, removes the disk and returns the command's status.
    pub fn run(self) -> Result<ExitCode> {
        let (program, arguments) = self.command.split_first().context("no command")?;
        let model = self.model.with_speed(self.speed.unwrap_or(self.model.speed));
        let disk = Disk::builder(model)
            .fs(self.fs)
            .size(self.size)
            .preallocate(self.preallocate)
            .start()?;
        if let Some(cap) = self.cap {
            disk.set_cap(cap)?;
        }
        let status = Command::new(program)
            .args(arguments)
            .env("LAB_DIR", disk.path())
            .env("LAB_DEV", disk.device())
            .env("LAB_CONTROL", disk.control_socket())
            .status()
            .with_context(|| format!("cannot run {}", program.display()))?;
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(code.map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }
}
