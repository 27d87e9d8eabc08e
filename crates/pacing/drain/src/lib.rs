//! Writes out a device's backlog, measures the progress, and tells whether it can be unplugged.
//!
//! A [`Plan`] lists the [`Target`]s, and a [`Drain`] works on all of them at once. Every call that
//! can wait for a device is made by a helper process, because a thread that waits for a dead mount
//! cannot be killed and would keep its whole process from exiting.

mod evict;
#[cfg(test)]
mod fixture;
mod gauge;
mod nfs;
mod plan;
mod session;
mod step;
mod topology;
mod unplug;
mod worker;
mod writers;

pub use evict::{Evicted, evict};
pub use gauge::{Figure, Progress, Scope};
pub use plan::{Kind, Plan, Target};
pub use session::{Drain, PATIENCE};
pub use step::{Helper, serve};
pub use unplug::Obstacle;
pub use worker::{Outcome, Problem, State};
pub use writers::Process;
