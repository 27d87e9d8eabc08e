//! Reads a machine into the timeline's raw samples, cheaply and without ever waiting for a stall.

mod audit;
mod counted;
mod database;
mod devices;
mod errand;
mod exact;
mod exports;
mod feed;
mod host;
mod inside;
mod kept;
mod leads;
mod machine;
mod nfs;
mod sampler;
mod scan;
mod topology;
mod udev;
mod units;

pub use audit::audit;
#[doc(hidden)]
pub use audit::audit_with_speeds;
pub use database::{Database, locate_database};
#[doc(hidden)]
pub use exact::sweep_traces;
pub use feed::Feed;
pub use machine::describe;
pub use nfs::describe_with_nfs;
pub use sampler::Sampler;
#[doc(hidden)]
pub use units::{Unit, Units};

/// What to read besides the counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The command lines of writers and waiters, which may hold secrets.
    pub arguments: bool,
    /// The exact time for which writers are paused, and that slow syncs take. Takes root, and a
    /// private tracefs instance.
    pub trace: bool,
}
