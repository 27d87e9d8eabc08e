//! Pacing the buffered writes and streaming reads of another process.
//!
//! A *scanner* thread finds the files that the job writes, and each is routed to the *driver* of its
//! disk. A driver is a thread that tells a controller what it sees, and carries out its actions. When
//! the job has ended, what it may have changed is synced. ARCHITECTURE.md explains each part.

mod budget;
mod context;
mod disk;
mod ending;
mod files;
mod flush;
mod folders;
mod gates;
mod hints;
mod leases;
mod ledger;
mod nfs;
mod peers;
mod presence;
mod readers;
mod release;
mod report;
mod router;
mod scanner;
mod session;
mod shim;
mod turns;
mod volume;

/// For the other crates of unstall alone. These may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::budget::Budget;
    pub use crate::context::lock;
    pub use crate::ending::{Answer, FileSystem, Obstacle, Places};
    pub use crate::ledger::gather;
    pub use crate::session::{Outcome, Session};
    pub use crate::turns::{Message, address as turns_address};
}

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use unstall_core::{Rate, Share};

use crate::context::Context;
pub use crate::hints::mentioned_paths;
pub use crate::report::{DeviceReport, Failure, Report, Unpaced};
use crate::session::Session;
pub use crate::shim::Shim;

/// How to pace.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The backlog to allow, as time of the device's work.
    pub backlog: Duration,
    /// The window, as time of the device's work; found per device if `None`.
    pub latency: Option<Duration>,
    /// The most of a device's time to take while others use it.
    pub share: Option<Share>,
    /// The fastest to write to any one device, streaming reads included.
    pub rate: Option<Rate>,
    /// Whether new data leaves the cache once it is written.
    pub drop_cache: bool,
}

/// Whose writes to pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    /// Every descendant of this process.
    Children,
    /// A running process and its descendants.
    Process(u32),
    /// The same, on local disks only. A process that has a file open on a server that has gone
    /// cannot even exit.
    ProcessOnDisks(u32),
}

/// Paces one job until [`Pacer::finish`]. If this process dies, the job simply runs free.
#[derive(Debug)]
pub struct Pacer(Session);

impl Pacer {
    /// Starts pacing. `shim` is the one that the job was started with, if it was.
    pub fn start(job: Job, options: Options, shim: Option<Shim>) -> io::Result<Self> {
        let mut session = Session::new(job, options, shim)?;
        session.start_pacing()?;
        Ok(Self(session))
    }

    /// Names places where the job may write. They are made durable even if its writes go unseen.
    pub fn with_hints(mut self, hints: Vec<PathBuf>) -> Self {
        self.0.places.named = hints;
        self
    }

    /// Something to ask for progress, from any thread and also during [`Pacer::finish`].
    pub fn monitor(&self) -> Monitor {
        self.0.monitor()
    }

    /// Drains what the job has written, and makes it durable. What could not be synced is among
    /// the report's failures.
    pub fn finish(self) -> Report {
        self.0.finish().into_report()
    }

    /// Leaves the backlog to the kernel.
    pub fn abandon(self) -> Report {
        self.0.abandon().into_report()
    }
}

/// A view of a [`Pacer`] at work.
#[derive(Clone, Debug)]
pub struct Monitor(Arc<Context>);

impl Monitor {
    /// Each device that the job has written to so far.
    pub fn devices(&self) -> Vec<DeviceReport> {
        self.0.router.progress()
    }
}
