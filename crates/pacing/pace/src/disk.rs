//! The driver of one disk: it measures the job's backlog, and carries out the controller's actions.

mod measuring;
mod windows;

use std::mem;
use std::sync::Arc;
use std::thread::park_timeout;
use std::time::Duration;

use unstall_control::{Action, Backlog, Controller, Holds, Observation, Space, Urgency, Window};
use unstall_core::Bytes;
use unstall_host::block::cache::Lever;
use unstall_host::block::{Counters, Disk};
use unstall_host::mounts::Mounts;

use crate::budget::Budget;
use crate::context::{Context, JOB, OpenPermit, READS, Stage, lock};
use crate::files::Files;
use crate::flush::Flusher;
use crate::folders::Folders;
use crate::gates::Gates;
use crate::peers::Peers;
use crate::presence::Presence;
use crate::readers::Readers;
use crate::router::{DriverOutcome, Mailbox};
use crate::turns::Turns;
use crate::volume::Volume;
use crate::{DeviceReport, Unpaced};

/// The sleep while nothing is due starts at this, and doubles.
const IDLE_MIN: Duration = Duration::from_millis(1);
/// Its limit while the job writes, at about one window.
const IDLE_ACTIVE_MAX: Duration = Duration::from_millis(8);
/// Its limit while a raw disk is in use, so that an eject after the close is no accident.
const IDLE_RAW_MAX: Duration = Duration::from_millis(16);
/// Its limit otherwise. The scanner wakes the driver sooner if there is news.
const IDLE_MAX: Duration = Duration::from_millis(500);
/// How often to check whether the job's files may be opened again.
const PERMIT_POLL: Duration = Duration::from_millis(5);

pub struct DiskDriver<'a> {
    context: &'a Arc<Context>,
    mailbox: &'a Mailbox,
    controller: Controller,
    files: Files,
    /// What flushes the disk's cache. It is open only while the job's files may be.
    lever: Option<Lever>,
    /// Declared after those two, so that they are closed before it is given back.
    permit: Option<OpenPermit<'a>>,
    gates: Gates<'a>,
    flusher: Flusher,
    presence: Presence,
    turns: Turns,
    peers: Peers,
    readers: Readers<'a>,
    folders: Vec<(Arc<Volume>, Folders)>,
    /// Whether the job keeps each of those volumes busy.
    is_anchored: bool,
    has_cache: bool,
    /// Cleared once a sync could not be made, or has failed.
    can_sync: bool,
    looks: Budget,
    recounts: Budget,
    /// What has passed the gates since the last recount, and not been found in a file yet.
    unplaced: Bytes,
    in_flight: Bytes,
    space: Space,
    space_checked_at: Duration,
    /// Whether the backlog was measured during the last action, so that the next can start at once.
    is_measured: bool,
    /// The disk's counters at the end of the last window, or at the last look during a pause.
    counters: Option<Counters>,
    /// What it had written at the end of the last window.
    counted: Option<Bytes>,
    idle: Duration,
    report: DeviceReport,
}

impl<'a> DiskDriver<'a> {
    pub fn new(context: &'a Arc<Context>, mailbox: &'a Mailbox, disk: Option<&Disk>) -> Self {
        Self {
            context,
            mailbox,
            controller: Controller::for_disk(context.settings()),
            files: Files::default(),
            lever: None,
            permit: None,
            gates: Gates::new(context.shared()),
            flusher: Flusher::new(disk.and_then(Disk::meter)),
            presence: Presence::of(disk),
            turns: Turns::on(disk),
            peers: Peers::at(disk.map(Disk::landmark)),
            readers: Readers::new(context, disk.and_then(Disk::read_ahead)),
            folders: Vec::new(),
            is_anchored: false,
            has_cache: disk.is_none_or(Disk::has_volatile_cache),
            can_sync: true,
            looks: Budget::default(),
            recounts: Budget::default(),
            unplaced: Bytes::ZERO,
            in_flight: Bytes::ZERO,
            space: Space::Ample,
            space_checked_at: Duration::ZERO,
            is_measured: false,
            counters: None,
            counted: None,
            idle: IDLE_MIN,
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
                self.step();
            } else {
                self.presence.look(&self.context.root, self.is_raw_in_use());
                park_timeout(PERMIT_POLL);
            }
        }
        self.presence.look(&self.context.root, self.presence.is_watched() && self.awaits_sync());
        self.drain();
        if self.context.stage() == Some(Stage::Draining) && !self.files.history.volumes.is_empty() {
            self.peers.make_way_for_sync();
        }
        let (history, squeeze) = (self.files.history, self.controller.squeeze());
        let (presence, _peers) = (self.presence, self.peers);
        DriverOutcome { history, presence, squeeze, _peers, ..DriverOutcome::default() }
    }

    fn step(&mut self) {
        let seen = self.files.history.seen;
        if !(mem::take(&mut self.is_measured) && self.is_due()) {
            self.attend(false);
            self.measure(false);
        }
        self.look_at_readers();
        match self.controller.step(self.context.now(), self.backlog()) {
            Action::Idle => self.idle(self.files.history.seen != seen),
            action => {
                self.presence.look(&self.context.root, true);
                self.attend(true);
                self.act(action);
                self.idle = IDLE_MIN;
            }
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Write(window) => {
                self.take_turn(window);
                if window.job == READS {
                    self.read(window)
                } else if window.syncs {
                    self.sync()
                } else {
                    self.write(window)
                }
                // A turn among peers lasts through the pause that may follow. Guard makes its own.
                self.turns.give_back();
            }
            Action::Pause(length) => self.pause(length),
            Action::Rest(length) => {
                self.close_files();
                park_timeout(length);
            }
            // Only the controller of an NFS mount asks for the last three.
            Action::Idle | Action::Send(..) | Action::AwaitAnswers | Action::Commit => {}
        }
    }

    fn attend(&self, is_attended: bool) {
        self.gates.attend(is_attended);
        self.readers.attend(is_attended);
    }

    fn take_turn(&mut self, window: Window) {
        let has_shim = !self.gates.is_empty();
        let mut close = || {
            self.files.close(false);
            self.lever.take_if(|_| !has_shim);
        };
        // Guard's hold does better than the kernel hold, but knows nothing of a rate.
        self.turns.take(has_shim || self.context.options.rate.is_some(), &mut close);
        if self.turns.has_guard() {
            return self.peers.give_back();
        }
        // A writer that only its own windows can hold would run free during everybody else's.
        let may_wait = !window.rotates_files;
        self.peers.take_turn(|| self.flusher.counters(), || may_wait.then(close).is_some());
    }

    fn idle(&mut self, has_grown: bool) {
        let is_raw_in_use = self.is_raw_in_use();
        let is_waiting =
            self.files.live() > 0 && self.files.backlog() + self.unplaced > Bytes::ZERO;
        self.presence.look(&self.context.root, is_raw_in_use || is_waiting);
        self.close_files();
        let is_active = has_grown || self.unplaced > Bytes::ZERO || !self.readers.is_empty();
        self.idle = (self.idle * 2).min(if is_active { IDLE_ACTIVE_MAX } else { IDLE_MAX });
        park_timeout(if is_raw_in_use { self.idle.min(IDLE_RAW_MAX) } else { self.idle });
    }

    /// No mount is left to report a raw disk's loss, and its last `close` flushes without a word.
    fn is_raw_in_use(&self) -> bool {
        let is_busy = || self.flusher.counters().is_some_and(|now| now.in_flight > 0);
        self.presence.is_watched()
            && self.files.history.has_raw_device()
            && (self.files.live() > 0 || is_busy())
    }

    /// Whether the closing sync has anything to do on this disk.
    fn awaits_sync(&self) -> bool {
        let history = &self.files.history;
        history.has_raw_device()
            || history.is_mounted(&Mounts::read(&self.context.root).unwrap_or_default())
    }

    /// Writes what is there now. Descendants that outlive the job cannot prolong it.
    fn drain(&mut self) {
        self.look_at_readers();
        self.measure(true);
        let mut goal = self.files.backlog() + self.report.written;
        // Watched folders may have brought in strangers' files.
        if let Some(&dirtied) = self.context.dirtied.get().filter(|_| !self.folders.is_empty()) {
            goal = goal.min(dirtied);
        }
        while self.context.stage() == Some(Stage::Draining) && self.report.written < goal {
            match self.controller.step(self.context.now(), self.backlog()) {
                Action::Idle => break,
                action => self.act(action),
            }
            self.show_backlog(true, false);
            self.show();
        }
        self.close_files();
    }

    fn close_files(&mut self) {
        self.files.close(false);
        self.lever = None;
        self.peers.give_back();
        self.permit = None;
    }

    fn is_due(&mut self) -> bool {
        self.observe(self.backlog());
        self.controller.is_due(self.context.now(), JOB)
    }

    fn observe(&mut self, observation: Observation) {
        self.controller.observe(self.context.now(), observation);
    }

    fn backlog(&self) -> Observation {
        let urgency = match self.context.stage() {
            Some(Stage::Draining) => Urgency::Draining,
            _ if self.files.is_crowded() => Urgency::TooManyFiles,
            _ if self.gates.is_awaited() => Urgency::Awaited,
            _ => Urgency::None,
        };
        let is_open = self.files.live() > 0;
        let is_brief = !self.folders.is_empty() && self.files.is_mostly_closed();
        let backlog = Backlog {
            queued: self.files.backlog(),
            in_flight: self.in_flight,
            unplaced: self.unplaced,
            is_scattered: self.files.is_scattered(),
            has_open_file: is_open && !is_brief,
            is_anchored: !self.folders.is_empty() && (is_open || self.is_anchored),
            may_sync: self.files.awaits_sync,
            is_read: false,
            holds: if self.gates.is_empty() { Holds::Kernel } else { Holds::ShimAndKernel },
            urgency,
            space: self.space,
        };
        Observation::Backlog(JOB, if self.is_left_alone() { Backlog::default() } else { backlog })
    }

    fn is_left_alone(&self) -> bool {
        matches!(self.report.unpaced, Some(Unpaced::FileSystem(_) | Unpaced::Ignored))
    }

    fn show(&mut self) {
        self.report.speed = self.controller.speed().filter(|_| self.report.written > Bytes::ZERO);
        self.report.backlog = self.files.backlog();
        self.report.backlog_max = self.report.backlog_max.max(self.report.backlog);
        self.report.window = self.controller.window();
        lock(&self.mailbox.report).clone_from(&self.report);
    }
}
