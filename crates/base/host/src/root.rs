//! Where /proc and /sys are, and the number that names a device in both.

use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

/// No file of the kernel is read past this.
const FILE_MAX: u64 = 64 << 20;
/// The most links that one path may pass through, as in the kernel.
const LINKS_MAX: usize = 40;

/// The folder that holds `proc` and `sys`.
#[derive(Clone, Debug)]
pub struct Root(PathBuf);

impl Root {
    /// The running kernel.
    pub fn live() -> Self {
        Self::at("/")
    }

    /// A copy of some machine's files.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// Whether it is the running kernel.
    pub fn is_live(&self) -> bool {
        self.0 == Path::new("/")
    }

    /// Where `path`, absolute or not, lies under this root.
    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// `path` with its links followed as if this were the root folder, so that it never leads out of
    /// a copy. It need not exist. `None` for a ring of links.
    #[doc(hidden)]
    pub fn resolve(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let (mut done, mut rest, mut links) = (PathBuf::from("/"), path.as_ref().to_owned(), 0);
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else { return Some(done) };
            let mut next = parts.as_path().to_owned();
            match part {
                Component::RootDir => done = "/".into(),
                Component::ParentDir => _ = done.pop(),
                Component::Normal(name) => match fs::read_link(self.join(done.join(name))) {
                    Ok(_) if links == LINKS_MAX => return None,
                    Ok(target) => (next, links) = (self.inside(target).join(next), links + 1),
                    Err(_) => done.push(name),
                },
                Component::CurDir | Component::Prefix(_) => {}
            }
            rest = next;
        }
    }

    /// An absolute link in an invented tree may spell out the tree's own folder.
    fn inside(&self, target: PathBuf) -> PathBuf {
        match target.strip_prefix(&self.0) {
            Ok(rest) if target.is_absolute() => Path::new("/").join(rest),
            _ => target,
        }
    }

    /// A file's bytes. The error names the file.
    pub fn bytes(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let path = self.join(path);
        // These files report no size, so room up front saves a ladder of small reads.
        let mut bytes = Vec::with_capacity(4096);
        let read =
            fs::File::open(&path).and_then(|file| file.take(FILE_MAX).read_to_end(&mut bytes));
        read.map(|_| bytes)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    /// A file's text, with bytes that are not UTF-8 replaced.
    pub fn text(&self, path: impl AsRef<Path>) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(path)?).into_owned())
    }

    /// The one value in a file, or `None` if it is missing or something else.
    pub fn value<T: FromStr>(&self, path: impl AsRef<Path>) -> Option<T> {
        self.text(path).ok()?.trim().parse().ok()
    }

    /// The names in a folder, sorted; none if it cannot be read.
    pub fn names(&self, path: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.join(path)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|e| e.file_name().into_string().ok()).collect();
        names.sort();
        names
    }
}

/// A device's major and minor number. Major 0 is a file system without a block device of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceNumber {
    /// The driver.
    pub major: u32,
    /// The device among that driver's.
    pub minor: u32,
}

impl DeviceNumber {
    /// From `st_dev` or `st_rdev`.
    pub fn from_raw(dev: u64) -> Self {
        Self { major: rustix::fs::major(dev), minor: rustix::fs::minor(dev) }
    }

    /// Whether it names a block device.
    pub fn is_block(self) -> bool {
        self.major != 0
    }

    /// From `MAJOR:MINOR`.
    pub fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.trim().split_once(':')?;
        Some(Self { major: major.parse().ok()?, minor: minor.parse().ok()? })
    }
}

impl fmt::Display for DeviceNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.major, self.minor)
    }
}

/// The first word after `key` in lines of `key value` or `key: value`.
pub(crate) fn field<T: FromStr>(text: &str, key: &str) -> Option<T> {
    let rest = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix([':', ' ']))?;
    rest.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A root with these files. Content that starts with `->` makes a symbolic link.
    pub fn tree(files: &[(&str, &str)]) -> (tempfile::TempDir, Root) {
        let folder = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match content.strip_prefix("->") {
                Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
                None => fs::write(path, content).unwrap(),
            }
        }
        let root = Root::at(folder.path());
        (folder, root)
    }
}
