//! One job, from before its start until its data is durable.
//!
//! Pacing is a part of this that may fail. The closing sync does not depend on it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::{fs, io, mem};

use unstall_core::Bytes;
use unstall_host::process::{self, Io};
use unstall_host::{Root, memory};

use crate::context::{Context, Stage};
use crate::ending::{self, Account, Answer, FileSystem, Places, Start};
use crate::router::DriverOutcome;
use crate::scanner::{Findings, Scanner};
use crate::{Failure, Job, Monitor, Options, Report, Shim};

/// A job that is paced if it can be, and synced in any case.
#[derive(Debug)]
pub struct Session {
    /// Where the job was pointed.
    pub places: Places,
    job: Job,
    /// The process whose descendants are the job. `None` without /proc.
    ancestor: Option<u32>,
    context: Arc<Context>,
    scanner: Option<JoinHandle<Findings>>,
    must_stop: Arc<AtomicBool>,
    start: Start,
    /// The accounts of this process at the start, which it inherited across `exec`.
    inherited: Io,
    dirtied_by_all: Option<Bytes>,
}

/// The end of a job, with more than the released [`Report`] has room for.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Its `failures` leave out the file systems that were merely not synced.
    pub report: Report,
    /// What the closing sync found. Empty if there was none.
    pub file_systems: Vec<FileSystem>,
    /// All that the job wrote and did not delete unwritten, if the kernel has counted it.
    pub total: Option<Bytes>,
    /// The unwritten data that it deleted. If that was others', the total falls short by as much.
    pub cancelled: Bytes,
    /// The part of the report's `read` that went through a window.
    pub read_paced: Bytes,
    /// Whether the devices of the report took enough to account for the total.
    pub is_located: bool,
    /// The program that wrote most without the shim.
    pub unheld_writer: Option<String>,
    /// The devices on which writes went unpaced because a file system was nearly full.
    pub short_of_space: Vec<String>,
    /// The devices on which others waited nearly all the time, and for which part of it.
    pub squeezed: Vec<(String, f64)>,
    /// The devices whose driver could not be started.
    pub not_started: Vec<(String, io::Error)>,
}

impl Outcome {
    /// Whether all that the job is known to have changed is durable.
    pub fn is_durable(&self) -> bool {
        let mut owed = self.file_systems.iter().filter(|it| it.is_owed);
        self.report.failures.is_empty() && owed.all(|it| it.answer == Answer::Synced)
    }

    /// Each file system that had to be synced and was not, as a failure.
    pub fn not_synced(&self) -> impl Iterator<Item = Failure> {
        self.file_systems.iter().filter_map(|it| match it.answer {
            Answer::NotSynced(obstacle) if it.is_owed => {
                Some(Failure { path: it.path.clone(), error: io::Error::other(obstacle) })
            }
            _ => None,
        })
    }

    pub(crate) fn into_report(mut self) -> Report {
        let not_synced: Vec<_> = self.not_synced().collect();
        self.report.failures.extend(not_synced);
        self.report
    }
}

impl Session {
    /// Notes the state of the machine. Call this before the job starts, if it has not yet.
    pub fn new(job: Job, options: Options, shim: Option<Shim>) -> io::Result<Self> {
        let root = Root::live();
        let own = process::own_id(&root);
        let (ancestor, working_folder) = match job {
            Job::Children => (own, std::env::current_dir().ok()),
            Job::Process(pid) | Job::ProcessOnDisks(pid) => {
                (own.and(Some(pid)), fs::read_link(root.join(format!("proc/{pid}/cwd"))).ok())
            }
        };
        let shim = shim.map_or_else(Shim::unused, Ok)?;
        Ok(Self {
            places: Places { working_folder, named: Vec::new() },
            job,
            ancestor,
            context: Arc::new(Context::new(options, shim, ancestor.unwrap_or_default())),
            scanner: None,
            must_stop: Arc::default(),
            start: Start::now(&root),
            inherited: own.and_then(|own| Io::read(&root, own).ok()).unwrap_or_default(),
            dirtied_by_all: memory::dirtied(&root),
        })
    }

    /// Starts the threads. If that fails, the job runs free, and can still be finished.
    pub fn start_pacing(&mut self) -> io::Result<()> {
        let (context, must_stop) = (Arc::clone(&self.context), Arc::clone(&self.must_stop));
        let ancestor = self.ancestor.ok_or(io::Error::other("/proc is not mounted"));
        let started = ancestor.and_then(|ancestor| {
            let scanner = Scanner::new(&context.root, self.job, ancestor);
            thread::Builder::new()
                .name("scanner".into())
                .spawn(move || scanner.run(&context, &must_stop))
        });
        self.scanner = Some(started.inspect_err(|_| self.context.shared().declare_unpaced())?);
        Ok(())
    }

    /// Something to ask for progress, from any thread and also during [`Session::finish`].
    pub fn monitor(&self) -> Monitor {
        Monitor(Arc::clone(&self.context))
    }

    /// Drains what the job has written, and syncs what it may have changed.
    pub fn finish(self) -> Outcome {
        self.end(Stage::Draining)
    }

    /// Leaves the backlog to the kernel.
    pub fn abandon(self) -> Outcome {
        self.end(Stage::Abandoned)
    }

    fn end(mut self, stage: Stage) -> Outcome {
        let context = Arc::clone(&self.context);
        self.must_stop.store(true, SeqCst);
        context.announce_leaving();
        let findings = match self.scanner.take().map(JoinHandle::join) {
            Some(Ok(findings)) => findings,
            // A scanner holds no errors. Without it files go unseen, which the ending allows for.
            Some(Err(_)) | None => {
                context.router.collect_notices(&context);
                Findings::default()
            }
        };
        let own = self.ancestor.filter(|_| self.job == Job::Children);
        let io = own.and_then(|own| Io::read(&context.root, own).ok());
        let io = io.map(|io| io.since(self.inherited));
        let dirtied_by_all = memory::dirtied(&context.root).zip(self.dirtied_by_all);
        let dirtied_by_all =
            dirtied_by_all.and_then(|(now, then)| now.0.checked_sub(then.0).map(Bytes));

        if let Some(io) = io {
            context.dirtied.get_or_init(|| io.dirtied);
        }
        let mut drivers = context.router.end(&context, stage);
        let mut outcome = outcome(findings, io, dirtied_by_all, &mut drivers);
        outcome.read_paced = *crate::context::lock(&context.read_ahead);
        if stage == Stage::Draining {
            let Io { dirtied, cancelled, output, .. } = io.unwrap_or_default();
            let presumed: Bytes = drivers.iter().map(|it| it.history.presumed).sum();
            let account = Account {
                is_known: io.is_some(),
                dirtied,
                cancelled,
                output,
                seen: outcome.report.seen.unwrap_or_default() - presumed,
                dirtied_by_others: outcome.report.dirtied_by_others.unwrap_or_default(),
            };
            ending::sync(
                &context,
                (&self.start, &self.places),
                account,
                &mut drivers,
                &mut outcome,
            );
        } else {
            let failures = drivers.iter_mut().flat_map(|it| mem::take(&mut it.history.failures));
            outcome.report.failures.extend(failures);
        }
        context.await_loaders();
        outcome
    }
}

/// What is known before the closing sync. `io` is the job's account.
fn outcome(
    findings: Findings,
    io: Option<Io>,
    dirtied_by_all: Option<Bytes>,
    drivers: &mut [DriverOutcome],
) -> Outcome {
    let seen: Bytes = drivers.iter().map(|it| it.history.seen + it.history.went_by).sum();
    let kept = io.map(|io| io.dirtied - io.cancelled);
    let report = Report {
        devices: drivers.iter().map(|driver| driver.report.clone()).collect(),
        failures: Vec::new(),
        other_failures: Vec::new(),
        read: io.map(|io| io.read),
        seen: kept.map(|kept| kept.min(seen)),
        unseen: kept.map(|kept| kept - seen),
        streamed: io.map(|io| io.output - io.dirtied),
        dirtied_by_others: dirtied_by_all.zip(io).map(|(all, job)| all - job.dirtied),
        hidden_process: findings.hidden_process,
    };
    // What the job cancelled need not have been its own, so its account may fall short.
    let written = report.devices.iter().map(|device| device.written).sum();
    let mut outcome = Outcome {
        report,
        total: kept.map(|kept| kept.max(written)),
        cancelled: io.map_or(Bytes::ZERO, |io| io.cancelled),
        unheld_writer: findings.unheld_writer.map(|(_, name)| name),
        ..Outcome::default()
    };
    for driver in drivers {
        let name = || driver.report.name.clone();
        outcome.short_of_space.extend(driver.history.was_short_of_space.then(name));
        outcome.squeezed.extend(driver.squeeze.map(|part| (name(), part)));
        outcome.not_started.extend(driver.start_error.take().map(|error| (name(), error)));
    }
    outcome
}
