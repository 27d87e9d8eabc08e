//! Modelled disks, the QEMU guest and peer benchmarks.
//!
//! A [`Disk`] is a real file system on a loop device, whose backing file is served from memory at
//! the pace of a [`Model`]. It needs root.
//!
//! ```no_run
//! use unstall_lab::{Disk, Fs, Model};
//!
//! let disk = Disk::builder(Model::flat()).fs(Fs::Xfs).start()?;
//! std::fs::write(disk.path().join("file"), b"data")?;
//! println!("{} reached the device", disk.counters()?.written);
//! # anyhow::Ok(())
//! ```

mod binaries;
pub mod cli;
mod disk;
mod guest;
mod model;
pub mod peers;
mod server;
pub mod simulation;
mod sys;
mod tool;
mod wire;
pub mod writer_bench;

pub use binaries::{copy_example, unstall_binary};
pub use disk::{Disk, DiskBuilder, Fs};
pub use guest::{Guest, GuestDisk, Kernel, Outcome};
pub use model::{Burst, Cache, Counters, Model};
