//! Real samples, read in place from `$UNSTALL_CORPUS` or `../shared/corpus` beside the repository.
//! They are under other licences and not part of it. Without them these tests fail.
#![allow(clippy::unwrap_used)]

mod captures;
mod logs;
mod nfs;
mod procps;
mod sysstat;

use std::path::{Path, PathBuf};

use unstall_import::Options;
use unstall_timeline::Timeline;

/// The corpus's folder.
fn corpus() -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared/corpus");
    let folder = std::env::var_os("UNSTALL_CORPUS").map_or_else(beside, PathBuf::from);
    assert!(folder.is_dir(), "there is no corpus in {folder:?}: name one in $UNSTALL_CORPUS");
    folder
}

/// One file, read with no flags.
fn read(path: impl Into<PathBuf>) -> Timeline {
    unstall_import::read(&[path.into()], &Options::default()).unwrap()
}

/// A file of expected values.
fn json(path: impl AsRef<Path>) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}
