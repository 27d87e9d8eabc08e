//! Opening the disk to serve, so that nobody can put another in its place.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::OFlags;
use unstall_cache::Device;
use unstall_host::Slot;
use unstall_text::printable;

pub fn open(path: &Path) -> Result<Device> {
    open_as(&vet(path)?, path)
}

/// Holds the file that `path` may safely lead to, without opening it for I/O.
fn vet(path: &Path) -> Result<File> {
    let held = Slot::find(path).and_then(|slot| slot.open(OFlags::PATH));
    held.with_context(|| format!("cannot open {}", printable(path)))
}

fn open_as(vetted: &File, path: &Path) -> Result<Device> {
    let device = Device::open(path)?;
    let [wanted, found] = [vetted.metadata()?, device.metadata()?].map(|it| (it.dev(), it.ino()));
    ensure!(wanted == found, "{} was replaced while it was being opened", printable(path));
    Ok(device)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_link_that_comes_after_the_check_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let [image, other] = ["image", "other"].map(|name| folder.path().join(name));
        fs::write(&image, [0; 4096]).unwrap();
        fs::write(&other, [0; 4096]).unwrap();
        let vetted = vet(&image).unwrap();
        open_as(&vetted, &image).unwrap();
        fs::remove_file(&image).unwrap();
        std::os::unix::fs::symlink(&other, &image).unwrap();
        assert!(open_as(&vetted, &image).unwrap_err().to_string().contains("was replaced"));
    }
}
