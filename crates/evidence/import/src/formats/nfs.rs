//! The counters of an NFS client and of the kernel's server.

pub mod mountstats;
pub mod nfsd;
pub mod nfsiostat;

use std::sync::Arc;

use unstall_timeline::{DeviceTick, NfsMount};

/// A mount goes by its mount point, in which the kernel has escaped blanks.
fn device(point: &str, calls: NfsMount) -> DeviceTick {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let plain = |point: String, (from, to)| str::replace::<&str>(&point, from, to);
    let name: Arc<str> = escapes.into_iter().fold(point.to_owned(), plain).into();
    DeviceTick { name, nfs: Some(Box::new(calls)), ..DeviceTick::default() }
}
