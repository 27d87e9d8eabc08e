//! Pacing the buffered writes of another process.
//!
//! A *scout* thread finds the files that the job writes, and routes each to the *lane* of its disk.
//! A lane is a thread that sends the disk one window at a time, and holds the job's writers while
//! the backlog is over its allowance. ARCHITECTURE.md explains the two holds and their limits.

mod absence;
mod budget;
mod durable;
mod files;
mod flush;
mod gates;
mod grip;
mod hints;
mod hub;
mod lane;
mod leases;
mod ledger;
mod nfs;
mod presence;
mod report;
mod scout;
mod shim;
mod turns;
mod volume;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use unstall_core::{Rate, Share};

pub use crate::hints::mentioned_paths;
use crate::hub::{Hub, Stage};
pub use crate::report::{DeviceReport, Failure, Report, Unpaced};
use crate::scout::{Findings, Scout};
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
    /// The fastest to write to any one device.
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
pub struct Pacer {
    hub: Arc<Hub>,
    scout: JoinHandle<Findings>,
    hints: Vec<PathBuf>,
}

impl Pacer {
    /// Starts pacing. `shim` is the one that the job was started with, if it was.
    pub fn start(job: Job, options: Options, shim: Option<Shim>) -> io::Result<Self> {
        let shim = shim.map_or_else(Shim::unused, Ok)?;
        let scout = Scout::new(job)?;
        let hub = Arc::new(Hub::new(options, shim, scout.ancestor()));
        let shared = Arc::clone(&hub);
        let scout =
            thread::Builder::new().name("scout".into()).spawn(move || scout.run(&shared))?;
        Ok(Self { hub, scout, hints: Vec::new() })
    }

    /// Names places where the job may write. They are made durable if writes go unseen.
    pub fn with_hints(self, hints: Vec<PathBuf>) -> Self {
        Self { hints, ..self }
    }

    /// Something to ask for progress, from any thread and also during [`Pacer::finish`].
    pub fn monitor(&self) -> Monitor {
        Monitor(Arc::clone(&self.hub))
    }

    /// Drains what the job has written, and makes it durable.
    pub fn finish(self) -> Report {
        self.end(Stage::Draining)
    }

    /// Leaves the backlog to the kernel.
    pub fn abandon(self) -> Report {
        self.end(Stage::Abandoned)
    }

    fn end(self, stage: Stage) -> Report {
        self.hub.dismiss_scout();
        let findings = self.scout.join().unwrap_or_default();
        let mut lanes = self.hub.end(stage);
        let mut report = Report::new(&findings, &lanes);
        if stage == Stage::Draining {
            durable::make_durable(&self.hub, &findings, &lanes, &self.hints, &mut report);
            report.note_removals(&self.hub.root, &mut lanes);
            report.failures.sort_by(|a, b| a.path.cmp(&b.path));
            report.failures.dedup_by(|a, b| a.path == b.path);
        }
        self.hub.await_loaders();
        report
    }
}

/// A view of a [`Pacer`] at work.
#[derive(Clone, Debug)]
pub struct Monitor(Arc<Hub>);

impl Monitor {
    /// Each device that the job has written to so far.
    pub fn devices(&self) -> Vec<DeviceReport> {
        self.0.progress()
    }
}
