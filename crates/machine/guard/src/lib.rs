//! The daemon that paces every flood, and keeps each device's backlog near a set time.

pub mod config;
mod daemon;
mod law;
mod metrics;
mod notify;
mod reads;
#[doc(hidden)]
pub mod status;

pub use daemon::{Daemon, Only, Options, Remote};
