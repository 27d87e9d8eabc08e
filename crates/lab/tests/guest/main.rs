//! The guest tier: tests under QEMU, one module a topic, each beside its script. They run with
//! `cargo test -p unstall-lab --test guest -- --ignored --test-threads 1`.
#![allow(clippy::unwrap_used)]

mod container;
mod desktop;
mod drain;
mod guard;
mod machine;
mod nfs_run;
mod nfs_tune;
mod nfs_watch;
mod outside;
mod persist;
mod run;
mod serve;
mod smb;
mod support;
mod tune;
mod victims;
mod watch;

use std::path::{Path, PathBuf};

/// The path of a script in this folder.
fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/guest").join(name)
}
