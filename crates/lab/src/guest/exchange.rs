//! The folder that the guest sees as /lab: the job goes in, its output and status come out.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::tool;

/// What programs in the host's /usr expect to find in /etc.
const ETC: [&str; 9] = [
    "alternatives",
    "group",
    "ld.so.cache",
    "mke2fs.conf",
    "netconfig",
    "passwd",
    "protocols",
    "rpc",
    "services",
];

pub(super) struct Exchange(TempDir);

impl Exchange {
    /// A new folder that has the guest run `script` with `arguments`.
    pub(super) fn new(script: &Path, arguments: &[&str]) -> Result<Self> {
        let exchange = Self(tempfile::Builder::new().prefix("unstall-guest-").tempdir()?);
        let text = fs::read(script).with_context(|| format!("cannot read {}", script.display()))?;
        fs::write(exchange.file("script"), text)?;
        fs::set_permissions(exchange.file("script"), Permissions::from_mode(0o755))?;
        let quoted = arguments.iter().map(|word| format!(" '{}'", word.replace('\'', r"'\''")));
        fs::write(
            exchange.file("command"),
            format!("/lab/script{}\n", quoted.collect::<String>()),
        )?;
        fs::write(exchange.file("init.sh"), include_str!("../../guest/init.sh"))?;
        fs::write(exchange.file("lib.sh"), include_str!("../../guest/lib.sh"))?;
        fs::write(exchange.file("copy.sh"), include_str!("../../guest/copy.sh"))?;
        File::create(exchange.file("output"))?;
        File::create(exchange.file("pulse"))?;
        exchange.pack_root()?;
        Ok(exchange)
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    /// The script's output, which grows while it runs.
    pub(super) fn output(&self) -> Result<File> {
        Ok(File::open(self.file("output"))?)
    }

    /// How many signs of life the guest has given.
    pub(super) fn beats(&self) -> Result<u64> {
        Ok(self.file("pulse").metadata()?.len())
    }

    /// Has the guest list its processes on the console, with its next sign of life.
    pub(super) fn ask_for_processes(&self) -> Result<()> {
        Ok(fs::write(self.file("list-processes"), "")?)
    }

    /// The script's exit status, if it got as far as having one.
    pub(super) fn status(&self) -> Option<u8> {
        fs::read_to_string(self.file("status")).ok()?.trim().parse().ok()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// Packs the guest's /etc and /lib into one file, since every 9p request is slow. /lib links
    /// to /usr/lib entry by entry, which leaves room for the guest's own /lib/modules.
    fn pack_root(&self) -> Result<()> {
        let lib = self.file("lib");
        fs::create_dir(&lib)?;
        for entry in fs::read_dir("/usr/lib")? {
            let entry = entry?;
            if entry.file_name() != "modules" {
                std::os::unix::fs::symlink(entry.path(), lib.join(entry.file_name()))?;
            }
        }
        let etc = ETC.map(|name| format!("etc/{name}"));
        let mut tar = Command::new("tar");
        tar.current_dir(self.path()).args(["-cf", "root.tar", "--exclude=*.gz", "lib", "-C", "/"]);
        tool::output(tar.args(etc.iter().filter(|path| Path::new("/").join(path).exists())))?;
        Ok(())
    }
}
