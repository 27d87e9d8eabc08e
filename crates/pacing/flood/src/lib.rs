//! Pacing writers that nobody wrapped.
//!
//! This crate is internal to unstall. Its interface may change in any release.
#![doc(hidden)]

mod report;

pub use crate::report::{Flood, Totals, WAIT_BOUNDS, Waits};
