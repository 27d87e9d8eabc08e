//! Guessing from a command line where the job may write, for writes that were never seen.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const HINTS_MAX: usize = 256;

/// `folder`, and each path that `words` mention, also inside a shell script or after an `=`.
pub fn mentioned_paths(folder: &Path, words: &[OsString]) -> Vec<PathBuf> {
    let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b"=;<>|&'\"()".contains(byte);
    let words = words.iter().map(|word| word.as_bytes());
    // The destination of a copy comes last.
    let parts = words.rev().flat_map(|word| word.rsplit(is_separator).chain([word]));
    let mut paths = vec![folder.to_owned()];
    for part in parts.filter(|part| part.contains(&b'/')) {
        let path = folder.join(OsStr::from_bytes(part));
        if paths.len() < HINTS_MAX && !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_in_operands_and_scripts() {
        let words = ["sh", "-c", "dd of=/mnt/a; seq 9 >../b", "/my disk/c"].map(OsString::from);
        let paths = mentioned_paths(Path::new("/home"), &words);
        for path in ["/home", "/mnt/a", "/home/../b", "/my disk/c"] {
            assert!(paths.contains(&path.into()), "{path}: {paths:?}");
        }
    }
}
