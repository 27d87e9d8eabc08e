//! One disk's loop: measure the backlog, set the holds, write a window.

use std::mem;
use std::sync::Arc;
use std::thread::{park_timeout, sleep};
use std::time::{Duration, Instant};

use unstall_core::{BacklogLaw, Bytes, Pattern, Rate, Speed, WindowGoal, WindowLaw};
use unstall_host::block::{Counters, Disk};
use unstall_host::mounts::Mounts;

use crate::budget::Budget;
use crate::files::{Files, History};
use crate::flush::{Flusher, Hold};
use crate::gates::Gates;
use crate::grip::Grip;
use crate::hub::{Hub, Mailbox, Stage, Touch, lock};
use crate::presence::Presence;
use crate::turns::{Pause, Turns};
use crate::volume::Kind;
use crate::{DeviceReport, Options, Unpaced};

/// Up to this many open files are looked at before every window, and more on a budget.
const FEW_FILES: usize = 4;
/// Chores take one part in this many of a core, or in the second many while a writer waits for them.
const CPU_PARTS: u32 = 200;
const CPU_PARTS_AWAITED: u32 = 8;
const RECOUNT_INTERVAL: Duration = Duration::from_millis(50);
/// Work left with the disk to cover the time between the end of a window and the next one.
const LEAD: Duration = Duration::from_micros(800);
const IDLE_MIN: Duration = Duration::from_millis(1);
const IDLE_MAX: Duration = Duration::from_millis(500);
/// While a raw disk is in use, so that an eject after the close is not taken for an accident.
const IDLE_RAW_MAX: Duration = Duration::from_millis(16);
/// A job counts as rewriting until it has not for this many times the target.
const REWRITE_MEMORY: u32 = 4;

/// What a lane leaves behind.
#[derive(Debug)]
pub struct Outcome {
    pub report: DeviceReport,
    pub files: History,
    pub presence: Presence,
}

pub struct Lane<'a> {
    hub: &'a Arc<Hub>,
    mailbox: &'a Mailbox,
    files: Files,
    /// Declared after `files`, so that they are closed before it says so.
    touch: Option<Touch<'a>>,
    gates: Gates<'a>,
    flusher: Flusher,
    presence: Presence,
    ceiling: Bytes,
    speed: Speed,
    backlog_law: BacklogLaw,
    window_law: WindowLaw,
    grip: Grip,
    turns: Turns,
    looks: Budget,
    recounts: Budget,
    /// What has passed the gates since the last recount, and not been found in a file yet.
    unplaced: Bytes,
    in_flight: Bytes,
    /// Whether the backlog was measured during the last window.
    is_measured: bool,
    rewritten_at: Option<Instant>,
    /// When `--rate` allows the next window.
    not_before: Option<Instant>,
    report: DeviceReport,
}

/// The state of the lane before a window.
#[derive(Clone, Copy)]
struct Levels {
    backlog: Bytes,
    allowed: Bytes,
    window: Bytes,
    pattern: Pattern,
}

impl<'a> Lane<'a> {
    pub fn new(hub: &'a Arc<Hub>, mailbox: &'a Mailbox, disk: Option<&Disk>) -> Self {
        let (options, ceiling) = (hub.options, hub.ceiling());
        let goal = match (options.latency, options.share) {
            (Some(time), _) => WindowGoal::Latency(time),
            (None, Some(_)) => WindowGoal::Sharing,
            (None, None) => WindowGoal::Throughput,
        };
        Self {
            hub,
            mailbox,
            files: Files::default(),
            touch: None,
            gates: Gates::new(hub.board()),
            flusher: Flusher::new(disk.and_then(Disk::meter)),
            presence: Presence::of(disk),
            ceiling,
            speed: Speed::default(),
            backlog_law: BacklogLaw::new(options.backlog, ceiling),
            window_law: WindowLaw::new(goal),
            grip: Grip::default(),
            turns: Turns::new(options.share),
            looks: Budget::default(),
            recounts: Budget::default(),
            unplaced: Bytes::ZERO,
            in_flight: Bytes::ZERO,
            is_measured: false,
            rewritten_at: None,
            not_before: None,
            report: lock(&mailbox.report).clone(),
        }
    }

    pub fn run(mut self) -> Outcome {
        let mut idle = IDLE_MIN;
        while self.hub.stage().is_none() {
            self.keep_to_rate();
            if self.hub.must_let_go() {
                self.let_go();
            }
            self.touch = self.touch.take().or_else(|| self.hub.touch());
            if self.touch.is_none() {
                self.presence.look(&self.hub.root, self.is_raw_in_use());
                park_timeout(IDLE_MIN * 5);
                continue;
            }
            let seen = self.files.history.seen;
            if !(mem::take(&mut self.is_measured) && self.is_due(self.levels())) {
                self.gates.attend(false);
                self.measure(false);
            }
            let levels = self.levels();
            let is_due = self.is_due(levels);
            let is_raw_in_use = !is_due && self.is_raw_in_use();
            let is_waiting = self.files.live() > 0 && levels.backlog > Bytes::ZERO;
            self.presence.look(&self.hub.root, is_due || is_raw_in_use || is_waiting);
            if is_due {
                self.gates.attend(true);
                self.write_window(levels);
                idle = IDLE_MIN;
                continue;
            }
            self.let_go();
            let is_active = self.files.history.seen != seen || self.unplaced > Bytes::ZERO;
            idle = (idle * 2).min(if is_active { IDLE_MIN * 8 } else { IDLE_MAX });
            if idle > IDLE_MIN * 8 || levels.backlog < levels.allowed.scale(0.125) {
                self.backlog_law.caught_up();
            }
            park_timeout(if is_raw_in_use { idle.min(IDLE_RAW_MAX) } else { idle });
        }
        self.presence.look(&self.hub.root, self.presence.is_watched() && self.awaits_sync());
        self.drain();
        Outcome { report: self.report, files: self.files.history, presence: self.presence }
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
            || history.is_mounted(&Mounts::read(&self.hub.root).unwrap_or_default())
    }

    /// Writes what is there now. Descendants that outlive the job cannot prolong it.
    fn drain(&mut self) {
        self.measure(true);
        let goal = self.files.backlog() + self.report.written;
        while self.hub.stage() == Some(Stage::Draining)
            && !self.flusher.is_ignored()
            && self.files.backlog() > Bytes::ZERO
            && self.report.written < goal
        {
            self.keep_to_rate();
            let levels = self.levels();
            self.write_window(levels);
            self.show();
        }
        self.let_go();
    }

    fn keep_to_rate(&mut self) {
        let stage = self.hub.stage();
        while let Some(left) =
            self.not_before.and_then(|at| at.checked_duration_since(Instant::now()))
            && self.hub.stage() == stage
        {
            self.let_go();
            park_timeout(left);
        }
    }

    fn let_go(&mut self) {
        self.files.close(false);
        self.touch = None;
    }

    /// Catches up with the job's files, and sets the gates.
    fn measure(&mut self, thorough: bool) {
        let (hub, seen) = (self.hub, self.files.history.seen);
        self.unplaced += self.gates.passed();
        hub.collect_notices();
        for (volume, sighting) in mem::take(&mut *lock(&self.mailbox.inbox)) {
            match &volume.mount {
                Some(mount) if volume.kind == Kind::Foreign && self.report.unpaced.is_none() => {
                    self.report.unpaced = Some(Unpaced::FileSystem(mount.fs_type.clone()));
                }
                _ => {}
            }
            self.gates.adopt(volume.device);
            self.files.admit(hub, volume, sighting);
        }
        let awaited = self.gates.is_awaited() || self.unplaced > self.levels().allowed.scale(0.5);
        let (parts, interval) =
            if awaited { (CPU_PARTS_AWAITED, IDLE_MIN) } else { (CPU_PARTS, RECOUNT_INTERVAL) };
        let may_be_stale = self.unplaced > Bytes::ZERO || !awaited;
        if thorough || (may_be_stale && self.recounts.is_due(parts, interval)) {
            self.recounts.spend(|| self.files.look_at_live(hub, true));
            self.unplaced = Bytes::ZERO;
        } else if self.files.live() <= FEW_FILES {
            self.files.look_at_live(hub, false);
        } else if self.looks.is_due(parts, IDLE_MIN) {
            self.looks.spend(|| self.files.look_at_live(hub, false));
        }
        self.unplaced -= self.files.history.seen - seen;
        if self.files.take_rewrite() {
            self.rewritten_at = Some(Instant::now());
        }

        let levels = self.levels();
        if self.is_left_alone() {
            self.gates.open_for_good();
        } else {
            let allowed = if self.files.is_crowded() { Bytes::ZERO } else { levels.allowed };
            self.gates.publish(levels.backlog, allowed, levels.window.scale(2.0));
        }
        self.show();
    }

    fn is_left_alone(&self) -> bool {
        matches!(self.report.unpaced, Some(Unpaced::FileSystem(_) | Unpaced::Ignored))
    }

    /// The speed at which this job's backlog really goes out.
    fn pace(&self) -> Option<Rate> {
        self.speed.get().into_iter().chain(self.hub.options.rate).min()
    }

    fn levels(&self) -> Levels {
        let memory = self.hub.options.backlog.saturating_mul(REWRITE_MEMORY);
        let pattern = match self.rewritten_at {
            _ if self.files.is_scattered() => Pattern::Scattered,
            Some(at) if at.elapsed() < memory => Pattern::Rewrite,
            _ => Pattern::Stream,
        };
        let widest =
            self.hub.options.rate.map_or(self.ceiling, |rate| self.window_law.size_max(rate));
        let window = self.window_law.size().min(widest).min(self.ceiling.scale(0.5));
        let allowed = self.backlog_law.allowed(self.pace(), window, pattern);
        // Most of what a rewriter sends lands on pages that are counted already.
        let unplaced = self.unplaced.scale(if pattern == Pattern::Rewrite { 0.125 } else { 1.0 });
        let backlog = self.files.backlog() + unplaced + self.in_flight;
        Levels { backlog, allowed, window, pattern }
    }

    /// A small backlog waits, since it may yet be rewritten, deleted or merged with more.
    ///
    /// Without a shim, nothing warns of an unmount, so closed files are touched only while the job
    /// has another open, which keeps the mount busy anyway.
    fn is_due(&self, levels: Levels) -> bool {
        let nominal = self.backlog_law.nominal(self.pace(), levels.window).min(levels.allowed);
        let enough = levels.window.max(nominal.scale(1.0 / 32.0));
        let is_pressing = self.gates.is_awaited() || self.files.is_crowded();
        self.files.backlog() >= if is_pressing { Bytes(1) } else { enough }
            && (self.files.live() > 0 || !self.gates.is_empty())
            && !self.is_left_alone()
    }

    fn write_window(&mut self, Levels { backlog, allowed, window, pattern }: Levels) {
        let began = Instant::now();
        let is_full = backlog > allowed.scale(0.5);
        let is_escaping = backlog > allowed + window.scale(2.0) && self.files.live() > 0;
        // Each moment that a rewriter waits, the disk writes data that is about to be replaced.
        let has_room = !is_full || (pattern == Pattern::Rewrite && backlog < allowed);
        let hold = match self.speed.get() {
            _ if is_escaping => Hold::Tight,
            Some(_) if has_room && self.files.live() > 0 => Hold::Loose,
            _ => Hold::Firm,
        };
        let rotate = is_escaping && self.gates.is_empty();
        let widened = self.grip.widen(window);
        let Options { share, rate, drop_cache, .. } = self.hub.options;
        let is_unbroken = share.is_none() && rate.is_none() && !drop_cache;
        let leads = hold != Hold::Tight && is_unbroken && backlog > widened.scale(2.0);
        let lead = self
            .speed
            .get()
            .filter(|_| leads)
            .map(|speed| speed.over(LEAD).min(widened.scale(0.25)));
        let pieces = self.files.next_window(self.hub, widened - lead.unwrap_or_default(), rotate);
        if pieces.is_empty() {
            return;
        }
        let planned = pieces.iter().map(|piece| piece.dirty).sum();
        let expected = self.speed.get().map_or(Duration::ZERO, |speed| speed.time_for(planned));
        let mut sent = self.flusher.send(pieces, hold, expected.min(Duration::from_secs(1)));
        if let Some(lead) = lead.filter(|_| !sent.has_swollen()) {
            sent.lead_with(self.files.next_window(self.hub, lead, false));
        }
        // Chores done while the disk works leave no gap between windows. A tight hold comes first.
        self.is_measured = hold != Hold::Tight && self.hub.stage().is_none();
        if self.is_measured {
            sent.surplus().for_each(|(id, bytes)| self.files.cleaned(id, bytes));
            self.in_flight = planned;
            self.measure(false);
            self.in_flight = Bytes::ZERO;
        }
        let flushed = self.flusher.wait(sent);
        let has_failed = !flushed.errors.is_empty();
        flushed.errors.into_iter().for_each(|(id, error)| self.files.failed(id, error));
        let mut retired = Bytes::ZERO;
        for (piece, held) in flushed.retired {
            self.files.written(&piece, held);
            if !self.is_measured {
                self.files.cleaned(piece.id, piece.cleaned - piece.dirty);
            }
            retired += held;
        }
        self.files.close(true);

        if retired > Bytes::ZERO && !has_failed {
            self.report.written += retired;
            self.speed.record(retired, flushed.time);
        }
        self.backlog_law.record(retired, flushed.time, is_full);
        if let Some(speed) = self.speed.get() {
            if widened == window {
                self.window_law.record(retired, flushed.time, speed);
            }
            let bound = self.backlog_law.nominal(self.pace(), window).max(allowed);
            self.grip.record(backlog, bound.scale(1.1), window, self.window_law.size_max(speed));
        }
        self.note_limits();

        if let Some((before, after)) = flushed.counters
            && (!is_escaping || self.hub.options.share.is_some() || !self.gates.is_empty())
        {
            let active = after.reads != before.reads || after.written - before.written > retired;
            if let Some(pause) =
                self.turns.after(flushed.time, expected, flushed.is_contended, active)
            {
                self.pause(pause, after);
            }
        }
        self.not_before = self.hub.options.rate.map(|rate| began + rate.time_for(retired));
    }

    fn pause(&mut self, pause: Pause, mut last: Counters) {
        let Some(meter) = &self.flusher.meter else { return };
        let (began, mut quiet) = (Instant::now(), 0);
        while quiet < pause.quiet_glances && began.elapsed() < pause.length_max {
            sleep(pause.glance);
            let Some(now) = meter.read() else { break };
            quiet = if now.in_flight == 0 && now == last { quiet + 1 } else { 0 };
            last = now;
        }
        self.turns.paused(began.elapsed());
    }

    fn note_limits(&mut self) {
        let nominal = self.backlog_law.nominal(self.pace(), self.window_law.size());
        let is_over = self.files.backlog() > nominal.scale(2.0) + Bytes::mib(32);
        if self.flusher.is_ignored() {
            self.report.unpaced = Some(Unpaced::Ignored);
        } else if is_over && self.files.is_scattered() {
            self.report.unpaced = Some(Unpaced::Scattered);
        } else if is_over && self.grip.has_slipped() {
            self.report.unpaced = Some(Unpaced::NotHeld);
        }
    }

    fn show(&mut self) {
        self.report.speed = self.pace().filter(|_| self.report.written > Bytes::ZERO);
        self.report.backlog = self.files.backlog();
        self.report.backlog_max = self.report.backlog_max.max(self.report.backlog);
        self.report.window = self.window_law.size();
        lock(&self.mailbox.report).clone_from(&self.report);
    }
}
