//! Reading that stays inside a copy of a machine's files, whatever its links say.

use std::fs;
use std::path::{Component, Path, PathBuf};

use unstall_host::Root;

const LINKS_MAX: usize = 40;

/// `path` with its links followed as if `root` were the root folder; `None` for a ring of them.
pub fn resolve(root: &Root, path: impl AsRef<Path>) -> Option<PathBuf> {
    let (mut done, mut rest, mut links) = (PathBuf::from("/"), path.as_ref().to_owned(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Some(done) };
        let mut next = parts.as_path().to_owned();
        match part {
            Component::RootDir => done = "/".into(),
            Component::ParentDir => _ = done.pop(),
            Component::Normal(name) => match fs::read_link(root.join(done.join(name))) {
                Ok(_) if links == LINKS_MAX => return None,
                Ok(target) => (next, links) = (target.join(next), links + 1),
                Err(_) => done.push(name),
            },
            Component::CurDir | Component::Prefix(_) => {}
        }
        rest = next;
    }
}

/// A file's text. A pipe or a device in a copy is never opened.
pub fn text(root: &Root, path: impl AsRef<Path>) -> Option<String> {
    if root.is_live() {
        return root.text(path).ok();
    }
    root.text(resolve(root, path).filter(|path| root.join(path).is_file())?).ok()
}

/// The names in a folder, sorted.
pub fn names(root: &Root, path: impl AsRef<Path>) -> Vec<String> {
    if root.is_live() {
        return root.names(path);
    }
    resolve(root, path).map(|path| root.names(path)).unwrap_or_default()
}

/// The name of the whole disk that the sysfs link `path` leads to.
pub fn disk(root: &Root, path: impl AsRef<Path>) -> Option<String> {
    let mut folder = resolve(root, path).filter(|folder| root.join(folder).is_dir())?;
    if root.join(folder.join("partition")).symlink_metadata().is_ok() {
        folder.pop();
    }
    Some(folder.file_name()?.to_str()?.to_owned())
}
