//! Works out the settings that bound a device's backlog and its window.
//!
//! [`Site::read`] gathers the facts. Everything else is pure: [`advise`] turns a site and a
//! [`Goal`] into a plan, and [`trial`] picks among plans by what was measured.

mod advice;
mod cap;
mod host;
mod nfs;
mod plain;
mod queue;
mod site;
pub mod trial;

pub use advice::{Advice, Goal, advise};
pub use plain::{Obstacle, plain_disks};
pub use queue::Queue;
pub use site::{Bdi, Error, Memory, Site};
