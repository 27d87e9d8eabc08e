//! The driver of one disk: it measures the job's backlog, and carries out the controller's actions.

use std::mem;
use std::sync::Arc;
use std::thread::{park_timeout, sleep};
use std::time::Duration;

use unstall_control::{
    Action, Amount, Backlog, Controller, Hold, Holds, Neighbours, Observation, Shortfall, Space,
    Urgency, Window, Written,
};
use unstall_core::Bytes;
use unstall_host::block::{Counters, Disk};
use unstall_host::mounts::Mounts;

use crate::budget::Budget;
use crate::context::{Context, JOB, OpenPermit, Stage, lock};
use crate::files::Files;
use crate::flush::{Flushed, Flusher};
use crate::gates::Gates;
use crate::presence::Presence;
use crate::router::{DriverOutcome, Mailbox};
use crate::turns::Turns;
use crate::volume::Volume;
use crate::{DeviceReport, Unpaced};

/// Up to this many open files are looked at before every window, and more on a budget.
const FEW_FILES: usize = 4;
/// Looking at files takes one part in this many of a core.
const CPU_PARTS: u32 = 200;
/// Or one in this many while a writer waits for the result.
const CPU_PARTS_AWAITED: u32 = 8;
/// How often to count whole files again, for what was written in place.
const RECOUNT_INTERVAL: Duration = Duration::from_millis(50);
/// How long ample free space is believed. No writer uses up what makes it ample in this time.
const SPACE_INTERVAL: Duration = Duration::from_millis(20);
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
    /// Declared after `files`, so that they are closed before it is given back.
    permit: Option<OpenPermit<'a>>,
    gates: Gates<'a>,
    flusher: Flusher,
    presence: Presence,
    turns: Turns,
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
            permit: None,
            gates: Gates::new(context.shared()),
            flusher: Flusher::new(disk.and_then(Disk::meter)),
            presence: Presence::of(disk),
            turns: Turns::on(disk),
            looks: Budget::default(),
            recounts: Budget::default(),
            unplaced: Bytes::ZERO,
            in_flight: Bytes::ZERO,
            space: Space::Ample,
            space_checked_at: Duration::ZERO,
            is_measured: false,
            counters: None,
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
        let (history, squeeze) = (self.files.history, self.controller.squeeze());
        DriverOutcome { history, presence: self.presence, squeeze, ..DriverOutcome::default() }
    }

    fn step(&mut self) {
        let seen = self.files.history.seen;
        if !(mem::take(&mut self.is_measured) && self.is_due()) {
            self.gates.attend(false);
            self.measure(false);
        }
        match self.controller.step(self.context.now(), self.backlog()) {
            Action::Idle => self.idle(self.files.history.seen != seen),
            action => {
                self.presence.look(&self.context.root, true);
                self.gates.attend(true);
                self.act(action);
                self.idle = IDLE_MIN;
            }
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Write(window) => {
                // Guard's hold does better than the kernel hold, but knows nothing of a rate.
                let holds_alone = !self.gates.is_empty() || self.context.options.rate.is_some();
                self.turns.take(holds_alone, || self.files.close(false));
                self.write(window);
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

    fn idle(&mut self, has_grown: bool) {
        let is_raw_in_use = self.is_raw_in_use();
        let is_waiting =
            self.files.live() > 0 && self.files.backlog() + self.unplaced > Bytes::ZERO;
        self.presence.look(&self.context.root, is_raw_in_use || is_waiting);
        self.close_files();
        let is_active = has_grown || self.unplaced > Bytes::ZERO;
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
        self.measure(true);
        let goal = self.files.backlog() + self.report.written;
        while self.context.stage() == Some(Stage::Draining) && self.report.written < goal {
            match self.controller.step(self.context.now(), self.backlog()) {
                Action::Idle => break,
                action => self.act(action),
            }
            self.show();
        }
        self.close_files();
    }

    fn close_files(&mut self) {
        self.files.close(false);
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
        let backlog = Backlog {
            queued: self.files.backlog(),
            in_flight: self.in_flight,
            unplaced: self.unplaced,
            is_scattered: self.files.is_scattered(),
            has_open_file: self.files.live() > 0,
            holds: if self.gates.is_empty() { Holds::Kernel } else { Holds::ShimAndKernel },
            urgency,
            space: self.space,
        };
        Observation::Backlog(JOB, if self.is_left_alone() { Backlog::default() } else { backlog })
    }

    fn is_left_alone(&self) -> bool {
        matches!(self.report.unpaced, Some(Unpaced::FileSystem(_) | Unpaced::Ignored))
    }

    /// Catches up with the job's files, and sets the gates.
    fn measure(&mut self, is_thorough: bool) {
        let (context, seen) = (self.context, self.files.history.seen);
        self.unplaced += self.gates.passed();
        context.router.collect_notices(context);
        let found = mem::take(&mut *lock(&self.mailbox.inbox));
        let volumes = self.files.history.volumes.len();
        found.iter().for_each(|(volume, _)| self.adopt(volume));
        // With no file open and no shim to warn of it, even this look could upset an unmount.
        let may_look = !found.is_empty() || self.files.live() > 0 || !self.gates.is_empty();
        // Between two tight windows the writer runs free, so no time is spent there without need.
        let is_stale = self.space != Space::Ample
            || self.files.history.volumes.len() != volumes
            || context.now() >= self.space_checked_at + SPACE_INTERVAL;
        if is_thorough || (may_look && is_stale) {
            self.check_space();
        }
        found.into_iter().for_each(|(volume, file)| self.files.admit(context, volume, file));
        self.look_at_files(is_thorough);
        self.unplaced -= self.files.history.seen - seen;
        if self.files.take_rewrite() {
            self.observe(Observation::Rewrite(JOB));
        }

        self.observe(self.backlog());
        if self.is_left_alone() {
            self.gates.open_for_good();
        } else {
            self.gates.publish(self.controller.limit(context.now(), JOB));
        }
        self.show();
    }

    fn adopt(&mut self, volume: &Arc<Volume>) {
        if let Some(mount) = volume.mount.as_ref().filter(|_| !volume.storage.is_paceable()) {
            self.report.unpaced.get_or_insert_with(|| Unpaced::FileSystem(mount.fs_type.clone()));
        }
        self.gates.adopt(volume.device);
        self.files.history.add_volume(volume);
    }

    fn check_space(&mut self) {
        self.space_checked_at = self.context.now();
        let (volumes, held) = (&self.files.history.volumes, self.files.size_max());
        if self.context.stage().is_some() {
            volumes.iter().for_each(|volume| volume.ignore_space());
            self.space = Space::Ample;
        } else {
            let spaces = volumes.iter().map(|volume| volume.check_space(held));
            self.space = spaces.max().unwrap_or_default();
        }
    }

    /// Looks at the job's open files, as closely as the budgets allow.
    fn look_at_files(&mut self, is_thorough: bool) {
        let context = self.context;
        // Unplaced writes count against the limit until a recount has found them.
        let allowed = self.controller.limit(context.now(), JOB).allowed;
        let is_awaited = self.gates.is_awaited() || self.unplaced > Bytes(allowed.0 / 2);
        let (parts, interval) =
            if is_awaited { (CPU_PARTS_AWAITED, IDLE_MIN) } else { (CPU_PARTS, RECOUNT_INTERVAL) };
        let may_be_stale = self.unplaced > Bytes::ZERO || !is_awaited;
        if is_thorough || (may_be_stale && self.recounts.is_due(parts, interval)) {
            self.recounts.spend(|| self.files.look_at_live(context, true));
            self.unplaced = Bytes::ZERO;
        } else if self.files.live() <= FEW_FILES {
            self.files.look_at_live(context, false);
        } else if self.looks.is_due(parts, IDLE_MIN) {
            self.looks.spend(|| self.files.look_at_live(context, false));
        }
    }

    fn write(&mut self, Window { size, lead, hold, rotates_files, .. }: Window) {
        let pieces = self.files.next_window(self.context, size - lead, rotates_files);
        if pieces.is_empty() {
            return;
        }
        let planned = pieces.iter().map(|piece| piece.dirty).sum();
        let expected = self.controller.time_for(planned);
        let mut sent = self.flusher.send(pieces, hold, expected);
        // A folio that reaches past the awaited part takes the lead's place.
        let lead = lead.min(size - sent.cleaned());
        if lead > Bytes::ZERO {
            sent.lead_with(self.files.next_window(self.context, lead, false));
        }
        // Measuring while the disk works leaves no gap between windows. A tight hold comes first.
        self.is_measured = hold != Hold::Tight && self.context.stage().is_none();
        if self.is_measured {
            sent.surplus().for_each(|(id, bytes)| self.files.cleaned(id, bytes));
            self.in_flight = planned;
            self.measure(false);
            self.in_flight = Bytes::ZERO;
        }
        let flushed = self.flusher.wait(sent);
        let written = self.retire(flushed);
        self.observe(self.backlog());
        self.observe(Observation::Written(written));
        if self.flusher.is_ignored() {
            self.report.unpaced = Some(Unpaced::Ignored);
        } else if let Some(shortfall) = self.controller.shortfall(JOB) {
            self.report.unpaced = Some(match shortfall {
                Shortfall::NotHeld => Unpaced::NotHeld,
                Shortfall::Scattered => Unpaced::Scattered,
            });
        }
    }

    /// Takes a finished window off the files' backlog.
    fn retire(&mut self, flushed: Flushed) -> Written {
        let amount = if flushed.errors.is_empty() { Amount::Counted } else { Amount::Failed };
        flushed.errors.into_iter().for_each(|(id, error)| self.files.failed(id, error));
        let mut bytes = Bytes::ZERO;
        for (piece, held) in flushed.retired {
            self.files.written(&piece, held);
            if !self.is_measured {
                self.files.cleaned(piece.id, piece.cleaned - piece.dirty);
            }
            bytes += held;
        }
        self.files.close(self.space == Space::Ample);
        if amount == Amount::Counted {
            self.report.written += bytes;
        }
        self.counters = flushed.counters.map(|(_, after)| after);
        let neighbours = flushed.counters.map(|(before, after)| Neighbours {
            is_waiting: flushed.is_contended,
            was_served: after.reads != before.reads || after.written - before.written > bytes,
        });
        Written { bytes, amount, time: flushed.time, is_disturbed: false, neighbours }
    }

    fn pause(&mut self, length: Duration) {
        self.files.close(self.space == Space::Ample);
        sleep(length);
        let last = mem::replace(&mut self.counters, self.flusher.counters());
        let is_quiet = self.counters.is_none_or(|now| now.in_flight == 0 && Some(now) == last);
        self.observe(Observation::Queue { is_quiet });
        self.is_measured = self.context.stage().is_none();
    }

    fn show(&mut self) {
        self.report.speed = self.controller.speed().filter(|_| self.report.written > Bytes::ZERO);
        self.report.backlog = self.files.backlog();
        self.report.backlog_max = self.report.backlog_max.max(self.report.backlog);
        self.report.window = self.controller.window();
        lock(&self.mailbox.report).clone_from(&self.report);
    }
}
