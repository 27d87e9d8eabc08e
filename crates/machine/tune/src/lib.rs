//! Works out the settings that bound a device's backlog and its window.
//!
//! [`Site::read`] gathers the facts. The planning is pure: [`advise`] turns a site and a
//! [`Goal`] into a plan, and [`trial`] picks among plans by what was measured.

mod advice;
mod cap;
mod host;
#[doc(hidden)]
pub mod measure;
mod nfs;
mod plain;
mod queue;
mod site;
#[doc(hidden)]
pub mod speed;
pub mod trial;
mod writers;

pub use advice::{Advice, Goal, advise};
pub use plain::{Obstacle, plain_disks};
pub use queue::Queue;
pub use site::{Bdi, Error, Memory, Site};

/// Tells the user of progress, or of a failure that the work outlives.
#[doc(hidden)]
pub type Note = fn(std::fmt::Arguments);
