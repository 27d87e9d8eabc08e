//! What unstall reads from /proc and /sys, and the system calls it makes.
//!
//! Parsers take text and are pure. Readers of machine-wide state take a [`Root`], so that a copied
//! or invented tree stands in for the running kernel.

pub mod backing;
pub mod block;
pub mod clock;
pub mod file;
pub mod memory;
pub mod mounts;
#[doc(hidden)]
pub mod peer;
pub mod process;
mod root;
mod slot;
#[doc(hidden)]
pub mod storage;

pub use root::{DeviceNumber, Root};
pub use slot::Slot;
