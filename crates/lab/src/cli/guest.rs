//! `lab guest`: runs a script in a QEMU guest.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use unstall_core::{Bytes, parse_duration};

use crate::{Guest, GuestDisk, Kernel};

/// The arguments of `lab guest`.
#[derive(Debug, clap::Args)]
pub struct GuestArgs {
    /// The kernel to boot; both in turn unless given
    #[arg(long, value_enum)]
    kernel: Option<Kernel>,
    /// A throttled disk, such as 1G@10M: first /dev/vda, then /dev/vdb
    #[arg(long = "disk", value_name = "SIZE@SPEED")]
    disks: Vec<GuestDisk>,
    /// The guest's memory
    #[arg(long, default_value = "1G")]
    memory: Bytes,
    /// How long boot and script may take together
    #[arg(long, default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    /// The script, which runs as root with this build's binaries on its PATH
    script: PathBuf,
    /// The script's arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

impl GuestArgs {
    /// Prints the script's output as it comes, and returns the first status that is not zero.
    pub fn run(self) -> Result<ExitCode> {
        let arguments: Vec<&str> = self.arguments.iter().map(String::as_str).collect();
        for kernel in self.kernel.map_or(Kernel::ALL.to_vec(), |kernel| vec![kernel]) {
            eprintln!("lab: booting Linux {kernel}");
            let guest = Guest::new(kernel).memory(self.memory).timeout(self.timeout);
            let guest =
                self.disks.iter().fold(guest, |guest, disk| guest.disk(disk.size, disk.speed));
            let status = guest.stream(&self.script, &arguments, &mut io::stdout())?;
            if status != 0 {
                return Ok(status.into());
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
