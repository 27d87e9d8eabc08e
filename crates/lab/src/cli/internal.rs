//! The hidden subcommands, through which a disk starts its two processes.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use unstall_core::Bytes;

use crate::{disk, server};

/// A process that belongs to a disk.
#[derive(Debug, clap::Subcommand)]
pub enum Internal {
    /// Build a disk, and keep it until standard input closes
    #[command(hide = true)]
    KeepDisk {
        /// The disk, as JSON
        plan: String,
    },
    /// Serve the FUSE connection on standard input
    #[command(hide = true)]
    ServeDisk {
        /// The size of the file
        size: Bytes,
        /// Where to listen for orders
        socket: PathBuf,
    },
}

impl Internal {
    /// Does the process's work until the disk is gone.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::KeepDisk { plan } => {
                disk::keep(&serde_json::from_str(&plan).context("cannot read the plan")?);
            }
            Self::ServeDisk { size, socket } => {
                server::serve(io::stdin().as_fd().try_clone_to_owned()?, size, &socket)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
