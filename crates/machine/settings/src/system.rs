//! Everything that a store reads and writes, behind one trait so that tests can invent a kernel.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use unstall_core::Bytes;
use unstall_host::{Root, memory};

use crate::{Identity, folder};

pub trait System: Send {
    /// A file of the kernel.
    fn read(&self, path: &str) -> Option<String>;
    /// Writes a file of the kernel, and never creates one.
    fn write(&self, path: &str, text: &str) -> io::Result<()>;
    /// A figure of /proc/vmstat that is counted in pages.
    fn vmstat_size(&self, key: &str) -> Option<Bytes>;
    /// The names of all disks, or of all bdis.
    fn names(&self, own_bdi: bool) -> Vec<String>;
    /// What goes by `name` now.
    fn identify(&self, name: &str, own_bdi: bool) -> Option<Identity>;
    /// A stored file, if it exists.
    fn load(&self, path: &Path) -> io::Result<Option<String>>;
    /// Replaces or removes a stored file, in one step.
    fn save(&self, path: &Path, text: Option<&str>, durable: bool) -> io::Result<()>;
}

impl System for Root {
    fn read(&self, path: &str) -> Option<String> {
        self.text(path).ok()
    }

    fn write(&self, path: &str, text: &str) -> io::Result<()> {
        let mut file = File::options().write(true).truncate(true).open(self.join(path))?;
        file.write_all(format!("{text}\n").as_bytes())
    }

    fn vmstat_size(&self, key: &str) -> Option<Bytes> {
        memory::vmstat_size(self, key)
    }

    fn names(&self, own_bdi: bool) -> Vec<String> {
        Root::names(self, if own_bdi { "sys/class/bdi" } else { "sys/class/block" })
    }

    fn identify(&self, name: &str, own_bdi: bool) -> Option<Identity> {
        if own_bdi { Identity::of_bdi(self, name) } else { Identity::of(self, name) }
    }

    fn load(&self, path: &Path) -> io::Result<Option<String>> {
        folder::load(path)
    }

    fn save(&self, path: &Path, text: Option<&str>, durable: bool) -> io::Result<()> {
        folder::save(path, text, durable)
    }
}
