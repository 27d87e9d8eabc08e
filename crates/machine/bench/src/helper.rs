//! Both ends of the hidden subcommand that supplies the benchmark's child processes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use unstall_core::Bytes;
use unstall_text::printable;

use crate::{Workload, janitor};

const SUBCOMMAND: &str = "bench-helper";

/// The absolute path of an `unstall` binary, whose `bench-helper` takes [`HelperArgs`].
#[derive(Clone, Debug)]
pub struct Helper(pub PathBuf);

impl Helper {
    /// The command that writes `size` of `workload` into its working folder.
    pub fn workload(&self, workload: Workload, size: Bytes) -> Vec<OsString> {
        let size = size.0.to_string();
        let arguments = [SUBCOMMAND, "write", workload.name(), &size].map(OsString::from);
        [self.0.clone().into()].into_iter().chain(arguments).collect()
    }

    pub(crate) fn janitor(&self, parent: &Path) -> Command {
        let mut command = Command::new(&self.0);
        command.args([SUBCOMMAND, "janitor"]).arg(parent);
        command
    }
}

/// The arguments of `bench-helper`.
#[derive(Debug, clap::Args)]
pub struct HelperArgs {
    #[command(subcommand)]
    role: Role,
}

#[derive(Debug, clap::Subcommand)]
enum Role {
    Write { workload: Workload, size: Bytes },
    Janitor { parent: PathBuf },
}

impl HelperArgs {
    /// Plays the role that the arguments name.
    pub fn run(self) -> anyhow::Result<()> {
        match self.role {
            Role::Write { workload, size } => workload
                .write(Path::new("."), size)
                .with_context(|| format!("the {} workload cannot write", workload.name())),
            Role::Janitor { parent } => janitor::serve(&parent)
                .with_context(|| format!("cannot clean up in {}", printable(&parent))),
        }
    }
}
