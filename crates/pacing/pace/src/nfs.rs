//! The driver of one NFS mount: it follows the job's files, and carries out the controller's actions.
//!
//! Closing a file commits it, so only large files that the job has open are of any concern.

mod frontier;
mod stream;

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::thread::park_timeout;
use std::time::Duration;

use unstall_control::{Action, Backlog, Controller, Holds, Observation};
use unstall_core::Bytes;
use unstall_host::file::FileId;

use self::stream::Stream;
use crate::DeviceReport;
use crate::budget::Budget;
use crate::context::{Context, JOB, OpenPermit, lock};
use crate::files::History;
use crate::gates::Gates;
use crate::router::{Access, DriverOutcome, FoundFile, Mailbox};
use crate::volume::Volume;

/// Further open files are left to the kernel. This bounds descriptors.
const STREAMS_MAX: usize = 256;
/// Files that get an fsync of their own at the end. Each costs round trips.
const NAMED_MAX: usize = 8;
/// While the job writes, looking takes at most one part in this many of a core.
const CPU_PARTS: u32 = 10;
/// The sleep between two looks starts at this, and doubles while the job is quiet.
const IDLE_MIN: Duration = Duration::from_millis(2);
/// The job's files are closed here once it has been quiet for about this long.
const IDLE_OPEN_MAX: Duration = Duration::from_millis(16);
const IDLE_MAX: Duration = Duration::from_millis(500);

pub struct NfsDriver<'a> {
    context: &'a Arc<Context>,
    mailbox: &'a Mailbox,
    controller: Controller,
    streams: HashMap<FileId, Stream>,
    /// Declared after `streams`, so that they are closed before it is given back.
    permit: Option<OpenPermit<'a>>,
    gates: Gates<'a>,
    looks: Budget,
    idle: Duration,
    /// All that has passed the gates.
    passed: Bytes,
    history: History,
    report: DeviceReport,
}

impl<'a> NfsDriver<'a> {
    pub fn new(context: &'a Arc<Context>, mailbox: &'a Mailbox) -> Self {
        Self {
            context,
            mailbox,
            controller: Controller::for_nfs(context.settings()),
            streams: HashMap::new(),
            permit: None,
            gates: Gates::new(context.shared()),
            looks: Budget::default(),
            idle: IDLE_MIN,
            passed: Bytes::ZERO,
            history: History { has_unnamed: true, ..History::default() },
            report: lock(&mailbox.report).clone(),
        }
    }

    pub fn run(mut self) -> DriverOutcome {
        while self.context.stage().is_none() {
            if self.context.must_close_files() {
                self.close_files();
            }
            self.permit =
                self.permit.take().or_else(|| self.context.open_permit(self.mailbox.index));
            if self.permit.is_some() {
                let has_written = self.measure();
                self.idle = if has_written { IDLE_MIN } else { (self.idle * 2).min(IDLE_MAX) };
                while self.step() {}
            } else {
                park_timeout(IDLE_MIN);
            }
        }
        self.measure();
        self.close_files();
        // What no stream accounts for went to small files, whose closing has committed it.
        self.history.went_by = self.passed - self.history.seen;
        DriverOutcome { history: self.history, ..DriverOutcome::default() }
    }

    /// Carries out one action, and says whether the next can follow without a look at the files.
    fn step(&mut self) -> bool {
        let unanswered = self.streams.values().map(Stream::in_flight).sum();
        self.observe(Observation::Unanswered(unanswered));
        match self.controller.step(self.context.now(), self.backlog()) {
            Action::Send(_, mut piece) => {
                for stream in self.streams.values_mut() {
                    piece -= stream.send(self.context, piece);
                }
                return true;
            }
            Action::Commit => self.commit(),
            Action::AwaitAnswers => {
                self.idle = IDLE_MIN;
                park_timeout(self.looks.wait(CPU_PARTS, self.idle));
            }
            Action::Rest(length) => {
                self.close_files();
                park_timeout(length);
            }
            // Only the controller of a disk asks for the last two.
            Action::Idle | Action::Write(_) | Action::Pause(_) => {
                if self.idle > IDLE_OPEN_MAX || !self.streams.values().any(Stream::is_open) {
                    self.close_files();
                }
                park_timeout(self.looks.wait(CPU_PARTS, self.idle));
            }
        }
        false
    }

    fn commit(&mut self) {
        let bytes = self.sum(Stream::uncommitted);
        self.streams.values_mut().for_each(|stream| stream.commit(self.context));
        // An error stays with its file, for the job or the closing sync to hear of.
        self.observe(Observation::Committed { bytes, has_failed: false });
        self.report.written += bytes;
        self.idle = IDLE_MIN;
    }

    fn observe(&mut self, observation: Observation) {
        self.controller.observe(self.context.now(), observation);
    }

    fn backlog(&self) -> Observation {
        let backlog = Backlog {
            queued: self.sum(Stream::unsent),
            in_flight: self.sum(Stream::sent),
            has_open_file: self.streams.values().any(Stream::is_paced),
            holds: if self.gates.is_empty() { Holds::Kernel } else { Holds::ShimAndKernel },
            ..Backlog::default()
        };
        Observation::Backlog(JOB, backlog)
    }

    fn sum(&self, part: fn(&Stream) -> Bytes) -> Bytes {
        self.streams.values().filter(|stream| stream.is_paced()).map(part).sum()
    }

    fn close_files(&mut self) {
        self.streams.values_mut().for_each(Stream::close);
        self.permit = None;
    }

    /// Catches up with the job's files and sets the gates. Says whether the job has written.
    fn measure(&mut self) -> bool {
        let before = (self.passed, self.history.seen);
        self.context.router.collect_notices(self.context);
        for (volume, found) in mem::take(&mut *lock(&self.mailbox.inbox)) {
            self.gates.adopt(volume.device);
            self.admit(&volume, found);
        }
        self.passed += self.gates.passed();
        self.looks.spend(|| {
            self.streams.retain(|_, stream| {
                let (written, is_held) = stream.look(self.context);
                self.history.seen += written;
                if !is_held {
                    self.report.written += stream.uncommitted();
                }
                is_held
            });
        });

        self.observe(self.backlog());
        let limit = self.controller.limit(self.context.now(), JOB);
        self.gates.publish(limit);
        self.report.speed = self.controller.speed();
        self.report.backlog = limit.backlog;
        self.report.backlog_max = self.report.backlog_max.max(limit.backlog);
        self.report.window = self.controller.window_max();
        lock(&self.mailbox.report).clone_from(&self.report);
        before != (self.passed, self.history.seen)
    }

    fn admit(&mut self, volume: &Volume, FoundFile { id, path, access }: FoundFile) {
        self.history.rename(id, &path);
        if self.history.named.len() < NAMED_MAX && access != Access::Renamed {
            self.history.name(id, &path, volume);
        }
        let Access::Open(holder) = access else { return };
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.pass_to(holder);
        } else if self.streams.len() < STREAMS_MAX {
            self.streams.insert(id, Stream::new(id, holder));
        }
    }
}
