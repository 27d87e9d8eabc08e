//! Heavy writes that do not stall the machine.
//!
//! A [`Writer`] keeps about one second of the device's work unwritten, and hands it to the device
//! a few milliseconds' worth at a time, so that nobody else's `fsync` or read waits for long.
//!
//! ```
//! # use std::{fs::File, io};
//! # let folder = tempfile::tempdir()?;
//! # let (path, mut source) = (folder.path().join("backup"), &b"some data"[..]);
//! let mut writer = unstall_writer::Writer::new(File::create(&path)?)?;
//! io::copy(&mut source, &mut writer)?;
//! writer.finish()?;
//! # assert_eq!(std::fs::read(path)?, b"some data");
//! # io::Result::Ok(())
//! ```
//!
//! An engine that uses `pwrite` or many files tells the device's [`Pacer`] what it wrote, and is
//! told how long to wait. All writers and pacers of a process share one backlog for each device.
//!
//! # Errors are sticky
//!
//! The kernel reports a failed write-back once and forgets the data, so a second `fsync` succeeds
//! and proves nothing. Here a file's first such error is kept, every later call returns it, and the
//! count of durable bytes stops for good.

mod commit;
mod device;
mod handle;
mod ledger;
mod pacer;
mod place;
mod ranges;
mod writer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use pacer::{PacedFile, Pacer};
pub use unstall_core::{Bytes, Rate};
pub use writer::{Progress, Writer};

/// No code of the caller's runs under a lock, so none is left half-changed by its panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
