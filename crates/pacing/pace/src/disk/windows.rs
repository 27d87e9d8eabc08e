//! Carrying out one window, or one pause.

use std::mem;
use std::thread::sleep;
use std::time::{Duration, Instant};

use unstall_control::{Amount, Hold, Neighbours, Observation, Shortfall, Space, Window, Written};
use unstall_core::Bytes;
use unstall_host::block::Counters;
use unstall_host::block::cache::{Lever, is_disk_failure};
use unstall_host::file::FileId;

use super::DiskDriver;
use crate::Unpaced;
use crate::context::{JOB, lock};
use crate::flush::Flushed;

impl DiskDriver<'_> {
    pub(super) fn write(
        &mut self,
        Window { size, lead, hold, rotates_files, flushes, .. }: Window,
    ) {
        let pieces = self.files.next_window(self.context, size - lead, rotates_files);
        let Some(first) = pieces.first().map(|piece| piece.id) else { return };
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
        let mut written = self.retire(flushed);
        // A flush can commit the journal, and on a failing disk that makes the file system read-only.
        if flushes && self.has_cache && written.amount != Amount::Failed {
            self.flush_cache(first, &mut written);
        }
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
        let neighbours = flushed.counters.map(|(before, after)| Neighbours {
            is_waiting: flushed.is_contended,
            was_served: after.reads != before.reads || after.written - before.written > bytes,
            written: self.count_written(before, after),
        });
        Written { bytes, amount, time: flushed.time, neighbours, ..Written::default() }
    }

    /// What the disk has written since the last window, or during this one if others take turns.
    fn count_written(&mut self, before: Counters, after: Counters) -> Bytes {
        self.counters = Some(after);
        let is_alone = self.peers.count() == 0 && !self.turns.has_guard();
        after.written
            - self.counted.replace(after.written).filter(|_| is_alone).unwrap_or(before.written)
    }

    /// Writes the whole backlog by syncing its file system.
    pub(super) fn sync(&mut self) {
        let Some(lever) = self.files.first().and_then(|id| self.take_lever(id)) else {
            (self.can_sync, self.files.awaits_sync) = (false, false);
            return;
        };
        self.files.close(false);
        let (before, began) = (self.flusher.counters(), Instant::now());
        let (result, time) = (lever.sync_all(), began.elapsed());
        self.lever = Some(lever);
        let mut written = Written { bytes: self.files.synced(), time, ..Written::default() };
        if let Err(error) = result {
            self.gates.pass_on(&error);
            self.files.history.fail_volume(error);
            (self.can_sync, written.amount) = (false, Amount::Failed);
        } else {
            self.report.written += written.bytes;
        }
        // What a sync writes includes metadata, so it does not tell whether others were served.
        written.neighbours = before.zip(self.flusher.counters()).map(|(before, after)| {
            self.count_written(before, after);
            let is_waiting = after.in_flight > 0;
            Neighbours {
                is_waiting,
                was_served: after.reads != before.reads,
                written: written.bytes,
            }
        });
        self.observe(self.backlog());
        self.observe(Observation::Written(written));
    }

    /// A lever on the file system of the file `id`.
    fn take_lever(&mut self, id: FileId) -> Option<Lever> {
        let (volume, path) = self.files.place(id).filter(|(it, _)| !it.is_raw)?;
        let top = volume.mount.as_ref().map(|mount| &*mount.point);
        let mut places = top.into_iter().chain(path.parent());
        let kept = self.lever.take().filter(|lever| lever.device == id.device);
        kept.or_else(|| places.find_map(|it| Lever::new(it, id.device).ok()))
    }

    /// Flushes the disk's cache after a window that began with the file `id`, and adds that to it.
    fn flush_cache(&mut self, id: FileId, written: &mut Written) {
        let Some(mut lever) = self.take_lever(id) else { return };
        let (began, writes) = (Instant::now(), lever.writes());
        match lever.pull() {
            Ok(time) => written.flush = Some(time),
            Err(error) if is_disk_failure(&error) => self.files.failed(id, error),
            Err(_) => {}
        }
        self.lever = Some(lever);
        written.time += began.elapsed();
        if let Some(((before, after), neighbours)) =
            self.counters.zip(self.flusher.counters()).zip(written.neighbours.as_mut())
        {
            let others = self.count_written(before, after);
            neighbours.is_waiting = after.in_flight > 0;
            neighbours.written += if writes { Bytes::ZERO } else { others };
            neighbours.was_served |= neighbours.written > written.bytes;
        }
    }

    pub(super) fn read(&mut self, window: Window) {
        let (before, began, mut is_waiting) = (self.flusher.counters(), Instant::now(), false);
        let bytes = self.readers.read(window, |has_lead| {
            let in_flight = self.flusher.counters().map_or(0, |now| now.in_flight);
            is_waiting = in_flight > u64::from(has_lead);
            is_waiting
        });
        let time = began.elapsed();
        *lock(&self.context.read_ahead) += bytes;
        let neighbours = before.zip(self.flusher.counters()).map(|(before, after)| Neighbours {
            is_waiting,
            was_served: after.written != before.written,
            written: self.count_written(before, after),
        });
        self.observe(Observation::Written(Written {
            bytes,
            time,
            neighbours,
            ..Written::default()
        }));
    }

    pub(super) fn pause(&mut self, length: Duration) {
        self.files.close(self.space == Space::Ample);
        sleep(length);
        let last = mem::replace(&mut self.counters, self.flusher.counters());
        let is_quiet = self.counters.is_none_or(|now| now.is_quiet_since(last));
        self.observe(Observation::Queue { is_quiet });
        self.is_measured = self.context.stage().is_none();
    }
}
