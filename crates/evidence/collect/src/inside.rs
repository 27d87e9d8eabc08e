//! Reading that stays inside a copy of a machine's files, whatever its links say.

use std::path::Path;

use unstall_host::Root;

/// A file's text. A pipe or a device in a copy is never opened.
pub fn text(root: &Root, path: impl AsRef<Path>) -> Option<String> {
    if root.is_live() {
        return root.text(path).ok();
    }
    root.text(root.resolve(path).filter(|path| root.join(path).is_file())?).ok()
}

/// The names in a folder, sorted.
pub fn names(root: &Root, path: impl AsRef<Path>) -> Vec<String> {
    if root.is_live() {
        return root.names(path);
    }
    root.resolve(path).map(|path| root.names(path)).unwrap_or_default()
}
