//! The mount table, and which mount a path lies on.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use unstall_core::file_system::Family;

use crate::{DeviceNumber, Root};

/// One line of mountinfo.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// The kernel's id, as `mnt_id` in fdinfo gives it.
    pub id: u64,
    /// The file system's number. On btrfs and overlayfs, `st_dev` of a file may differ.
    pub device: DeviceNumber,
    /// The folder of the file system that is mounted.
    pub subtree: PathBuf,
    /// Where it is mounted.
    pub point: PathBuf,
    /// `ext4`, `fuse.sshfs` and so on.
    pub fs_type: String,
    /// What was mounted, often a device node.
    pub source: PathBuf,
    /// The mount's options, then the file system's.
    pub options: Vec<String>,
}

impl Mount {
    /// The value of the option `key=value`.
    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.iter().find_map(|option| option.strip_prefix(key)?.strip_prefix('='))
    }

    /// The family of its file system.
    #[doc(hidden)]
    pub fn family(&self) -> Family {
        Family::of(&self.fs_type)
    }

    /// Whether its files live in memory or are made up by the kernel, so are never written back.
    pub fn is_memory(&self) -> bool {
        self.family() == Family::Memory
    }
}

/// Every mount that one process sees, in the order they were made.
#[derive(Clone, Debug, Default)]
pub struct Mounts(Vec<Mount>);

impl Mounts {
    /// This process's mounts.
    pub fn read(root: &Root) -> io::Result<Self> {
        Ok(Self::parse(&root.bytes("proc/self/mountinfo")?))
    }

    /// Reads mountinfo, passing over lines that are not in its format.
    pub fn parse(text: &[u8]) -> Self {
        Self(text.split(|&byte| byte == b'\n').filter_map(parse_line).collect())
    }

    /// All of them.
    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter()
    }

    /// The mount with the kernel's id `id`.
    pub fn by_id(&self, id: u64) -> Option<&Mount> {
        self.0.iter().find(|mount| mount.id == id)
    }

    /// The mount under `path`, which must be absolute and free of symbolic links.
    ///
    /// A mount on a parent folder hides earlier mounts below it, so the last match wins. The root
    /// is the exception: it may be listed after mounts that were moved onto it.
    pub fn containing(&self, path: &Path) -> Option<&Mount> {
        let matches = || self.0.iter().rev().filter(|mount| path.starts_with(&mount.point));
        matches().find(|mount| mount.point != Path::new("/")).or_else(|| matches().next())
    }
}

fn parse_line(line: &[u8]) -> Option<Mount> {
    let words: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
    let text = |at: usize| words.get(at).map(|word| String::from_utf8_lossy(word));
    let path = |at: usize| words.get(at).map(|word| OsString::from_vec(unescape(word)).into());
    let dash = 6 + words.get(6..)?.iter().position(|word| word == b"-")?;
    let options = [words.get(5)?, words.get(dash + 3)?]
        .into_iter()
        .flat_map(|list| list.split(|&byte| byte == b','))
        .map(|option| String::from_utf8_lossy(&unescape(option)).into_owned());
    Some(Mount {
        id: text(0)?.parse().ok()?,
        device: DeviceNumber::parse(&text(2)?)?,
        subtree: path(3)?,
        point: path(4)?,
        fs_type: text(dash + 1)?.into_owned(),
        source: path(dash + 2)?,
        options: options.collect(),
    })
}

/// A path as the kernel spells it in its lists of mounts.
pub fn unescaped(word: &str) -> PathBuf {
    OsString::from_vec(unescape(word.as_bytes())).into()
}

/// Undoes the kernel's `\040` escapes.
fn unescape(mut word: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(word.len());
    loop {
        word = match word {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                out.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                out.push(*byte);
                rest
            }
            [] => return out,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &[u8] = b"20 25 0:5 / /dev rw - devtmpfs udev rw\n\
        25 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n\
        30 25 8:17 / /mnt/my\\040disk rw - vfat /dev/sdb1 rw,flush\n\
        31 25 0:40 / /srv/a rw - tmpfs none rw\n\
        32 25 0:41 / /srv rw - overlay overlay rw,upperdir=/up\\054per,workdir=/w\n\
        not a mount\n";

    #[test]
    fn a_path_finds_the_mount_that_is_visible_there() {
        let mounts = Mounts::parse(TABLE);
        let id = |path: &str| mounts.containing(Path::new(path)).unwrap().id;
        assert_eq!(["/dev/x", "/mnt/my disk/f", "/mnt/my", "/srv/a/f"].map(id), [20, 30, 25, 32]);
        assert_eq!(mounts.iter().count(), 5);
    }

    #[test]
    fn options_and_kinds_are_read() {
        let mounts = Mounts::parse(TABLE);
        assert_eq!(mounts.by_id(32).unwrap().option("upperdir"), Some("/up,per"));
        assert!(mounts.by_id(31).unwrap().is_memory());
        assert!(!mounts.by_id(30).unwrap().is_memory());
    }
}
