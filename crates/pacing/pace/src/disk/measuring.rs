//! Finding out what the job has written, and what it is about to read.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use unstall_control::{Backlog, Holds, Observation, Space};
use unstall_core::Bytes;
use unstall_host::memory::Unwritten;

use super::{DiskDriver, IDLE_MIN};
use crate::Unpaced;
use crate::context::{JOB, READS, lock};
use crate::folders::Folders;
use crate::peers::SETTLING_MAX;
use crate::router::{Access, FoundFile};
use crate::volume::Volume;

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
/// At the end, watched folders are asked for more this many times. Strangers cannot prolong that.
const LAST_LOOKS_MAX: usize = 32;
/// The most of others' backlog, on the whole machine, that a sync may take along.
const OTHERS_MAX: Bytes = Bytes::mib(32);

impl DiskDriver<'_> {
    /// Catches up with the job's files, and sets the gates.
    pub(super) fn measure(&mut self, is_thorough: bool) {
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
        let is_unheld = context.has_unheld_writes();
        for (volume, file) in found {
            if is_unheld {
                self.watch_around(&volume, &file);
            }
            self.files.admit(context, volume, file);
        }
        self.look_at_folders(is_unheld, is_thorough);
        self.look_at_files(is_thorough);
        self.unplaced -= self.files.history.seen - seen;
        self.files.awaits_sync = self.may_sync();
        if self.files.take_rewrite() {
            self.observe(Observation::Rewrite(JOB));
        }

        let peers = self.peers.observation();
        self.observe(peers);
        self.observe(self.backlog());
        let is_held = matches!(peers, Observation::Peers { is_syncing: true, .. });
        let is_due = self.controller.is_due(context.now(), JOB);
        self.show_backlog(is_due, is_held);
        if self.is_left_alone() {
            self.gates.open_for_good();
        } else {
            self.gates.publish(self.controller.limit(context.now(), JOB));
        }
        self.show();
    }

    /// Has others wait before they sync, unless the backlog would outlast their patience anyway.
    pub(super) fn show_backlog(&mut self, is_due: bool, is_held: bool) {
        let time = self.controller.speed().map(|speed| speed.time_for(self.files.backlog()));
        let is_hopeless = time > Some(SETTLING_MAX / 2);
        self.peers.show_backlog(is_due && !is_hopeless, is_held || is_hopeless);
    }

    /// Whether the job's files are best written by syncing their file system, and that harms nobody.
    fn may_sync(&self) -> bool {
        let [volume] = &self.files.history.volumes[..] else { return false };
        let is_held = !self.gates.is_empty() && self.folders.is_empty();
        // What the job has written since the last look may be as much again.
        let own = (self.files.backlog() + self.unplaced + self.controller.window()).scale(2.0);
        (self.can_sync && is_held && self.files.are_tiny())
            && (self.space == Space::Ample && !self.context.options.drop_cache)
            && (volume.mount.is_some() && !self.is_left_alone())
            && Unwritten::read(&self.context.root).is_ok_and(|all| all.dirty <= own + OTHERS_MAX)
    }

    /// Tells the controller what the job's readers need.
    pub(super) fn look_at_readers(&mut self) {
        self.readers.adopt(lock(&self.mailbox.read_from).drain(..));
        let is_running = self.context.stage().is_none();
        let lead = self.controller.read_lead(self.readers.read_ahead).filter(|_| is_running);
        let (queued, holds) = (self.readers.look(lead), Holds::Caller);
        let reads = Backlog { queued, holds, is_read: true, ..Backlog::default() };
        self.observe(Observation::Backlog(READS, reads));
    }

    fn watch_around(&mut self, volume: &Arc<Volume>, file: &FoundFile) {
        let Access::Open(holder) = file.access else { return };
        let is_watchable = volume.storage.is_paceable() && !volume.is_raw;
        if !is_watchable || self.context.router.writes_through_shim(holder.pid) {
            return;
        }
        if !self.folders.iter().any(|(_, it)| it.device == volume.device) {
            self.folders.extend(Folders::on(volume.device).map(|it| (Arc::clone(volume), it)));
        }
        let own = self.folders.iter_mut().filter(|(_, it)| it.device == volume.device);
        own.for_each(|(_, folders)| folders.watch_around(self.context, &file.path, holder));
    }

    /// Takes in the files of watched folders, while the job `is_writing` past the shim.
    fn look_at_folders(&mut self, is_writing: bool, is_last: bool) {
        let context = self.context;
        self.is_anchored = !self.folders.is_empty();
        for (volume, folders) in &mut self.folders {
            let has_work = is_writing || self.files.backlog() > Bytes::ZERO;
            let is_anchored =
                has_work && self.space == Space::Ample && folders.is_anchored(context);
            if !(is_writing || is_last) {
                folders.pass_over();
            } else if is_last || (is_anchored && !self.files.is_crowded()) {
                let looks = if is_last { LAST_LOOKS_MAX } else { 1 };
                for file in (0..looks).map_while(|_| folders.take(context)).flatten() {
                    self.files.admit(context, Arc::clone(volume), file);
                }
            }
            let is_unheard = is_writing && self.files.is_crowded();
            self.is_anchored &= is_anchored && (is_unheard || folders.is_in_use());
        }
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
}
