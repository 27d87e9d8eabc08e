//! The thread that carries out the controller's actions on one device.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{mem, thread};

use unstall_control::{Action, Amount, Neighbours, Observation, Window, Written};
use unstall_core::{BacklogLaw, Bytes};
use unstall_host::block::cache::{self, Lever};
use unstall_host::block::{Counters, Disk, Meter};

use super::{Device, State};
use crate::ledger::Piece;
use crate::lock;

/// How long a small backlog waits for more. After as long with no backlog, the thread ends.
const LINGER: Duration = BacklogLaw::TARGET;

type Locked<'a> = MutexGuard<'a, State>;

pub struct Driver<'a> {
    device: &'a Device,
    /// Sent and not retired: the lead of the next window, or on NFS the round so far.
    sent: Vec<Piece>,
    /// How many of those an NFS server has answered.
    answered: usize,
    meter: Option<Meter>,
    /// The disk's counters at the last look, and what it had written at the end of the last window.
    counters: Option<Counters>,
    counted: Option<Bytes>,
    has_cache: bool,
    lever: (u64, Weak<Mutex<Lever>>),
}

fn size(pieces: &[Piece]) -> Bytes {
    pieces.iter().map(Piece::size).sum()
}

fn has_failed(pieces: &[Piece]) -> bool {
    pieces.iter().any(|piece| piece.handle.fault.check().is_err())
}

impl<'a> Driver<'a> {
    pub fn new(device: &'a Device) -> Self {
        let (sent, answered, counters, counted, lever) = Default::default();
        let meter = device.disk.as_ref().and_then(Disk::meter);
        let has_cache = device.disk.as_ref().is_none_or(Disk::has_volatile_cache);
        Self { device, sent, answered, meter, counters, counted, has_cache, lever }
    }

    fn read_counters(&mut self) -> Option<Counters> {
        self.counters = self.meter.as_ref().and_then(Meter::read);
        self.counters
    }

    /// What the disk has written for anybody since this was last asked.
    fn count_written(&mut self) -> Bytes {
        let now = self.read_counters().map(|it| it.written);
        now.zip(mem::replace(&mut self.counted, now)).map_or(Bytes::ZERO, |(now, then)| now - then)
    }

    /// Flushes the disk's cache after `piece`, and says how long that took.
    fn flush_cache(&mut self, piece: &Piece) -> Option<Duration> {
        let mut lever = lock(piece.handle.lever(&mut self.lever)?);
        let writes = lever.writes();
        let result = lever.pull();
        if writes {
            self.count_written();
        }
        if let Some(error) = result.as_ref().err().filter(|error| cache::is_disk_failure(error)) {
            piece.handle.fail(error);
        }
        result.ok()
    }

    /// Works until there has been nothing to write for a while.
    pub fn run(mut self) {
        let mut has_lead = false;
        loop {
            let mut state = self.device.state();
            // Each piece is waited for once the next is on its way, so there is always room.
            state.observe(Observation::Unanswered(Some(Bytes::ZERO)));
            let (now, backlog) = (state.epoch.elapsed(), state.backlog());
            match state.controller.step(now, backlog) {
                Action::Write(window) => {
                    self.write(state, window);
                    has_lead = !self.sent.is_empty();
                }
                Action::Send(_, piece) => self.send(state, piece),
                Action::Commit => self.commit(state),
                Action::Idle if mem::take(&mut has_lead) => {
                    drop(state);
                    let lead = mem::take(&mut self.sent);
                    lead.iter().for_each(Piece::wait);
                    self.retire(self.device.state(), lead, None);
                }
                Action::Idle | Action::AwaitAnswers => {
                    let due = &self.device.due;
                    let waited = due.wait_timeout_while(state, LINGER, |state| !state.is_due());
                    let (mut state, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
                    if state.ledger.backlog == Bytes::ZERO {
                        state.is_running = false;
                        return;
                    } else if outcome.timed_out() {
                        state.overdue = state.ledger.backlog;
                    }
                }
                Action::Pause(length) | Action::Rest(length) => {
                    drop(state);
                    thread::sleep(length);
                    let (last, now) = (self.counters, self.read_counters());
                    let is_quiet = now.is_none_or(|it| it.is_quiet_since(last));
                    self.device.state().observe(Observation::Queue { is_quiet });
                }
            }
        }
    }

    /// Writes a window that begins with the last one's lead, and leaves its own lead on the way.
    fn write(&mut self, mut state: Locked, window: Window) {
        let grain = state.controller.grain();
        let ledger = &mut state.ledger;
        // Cuts round up to the grain, so half of one comes off first.
        let wanted = (window.size - size(&self.sent) - Bytes(grain.0 / 2)).max(Bytes(1));
        let rest = ledger.take(wanted, grain, true);
        let lead = if ledger.queued > grain { window.lead } else { Bytes::ZERO };
        let lead = ledger.take(lead, grain, false);
        drop(state);

        let began = Instant::now();
        rest.iter().chain(&lead).for_each(Piece::start);
        let mut awaited = mem::replace(&mut self.sent, lead);
        awaited.extend(rest);
        awaited.iter().for_each(Piece::wait);
        // Somebody who has queued behind the lead gets their turn once it is done.
        let in_flight = self.read_counters().map_or(0, |it| it.in_flight);
        if in_flight > self.sent.len() as u64 {
            self.sent.iter().for_each(Piece::wait);
            awaited.append(&mut self.sent);
        }
        let mut all = self.count_written();
        // A flush can commit the journal, and on a failing disk that makes the file system read-only.
        let flushes = window.flushes && self.has_cache && !has_failed(&awaited);
        let last = awaited.last().filter(|_| flushes);
        let flush = last.and_then(|piece| self.flush_cache(piece));
        let time = began.elapsed();
        if flush.is_some() {
            all += self.count_written();
        }
        let neighbours = self.counters.map(|now| Neighbours {
            is_waiting: now.in_flight > self.sent.len() as u64,
            was_served: false,
            written: all,
        });

        let mut state = self.device.state();
        let written = Written {
            bytes: size(&awaited),
            amount: if has_failed(&awaited) { Amount::Failed } else { Amount::Assumed },
            time,
            flush,
            is_disturbed: mem::take(&mut state.has_synced) || state.syncs > 0,
            neighbours,
        };
        self.retire(state, awaited, Some(Observation::Written(written)));
    }

    /// Sends a piece to an NFS server, and waits for its answer to the one before.
    fn send(&mut self, mut state: Locked, piece: Bytes) {
        let grain = state.controller.grain();
        let pieces = state.ledger.take(piece, grain, true);
        drop(state);
        pieces.iter().for_each(Piece::start);
        self.sent[self.answered..].iter().for_each(Piece::wait);
        self.answered = self.sent.len();
        self.sent.extend(pieces);
    }

    /// Ends an NFS round. The commit takes along whatever else its files have queued.
    fn commit(&mut self, mut state: Locked) {
        let (queued, grain) = (state.ledger.queued, state.controller.grain());
        let mut round = mem::take(&mut self.sent);
        round.extend(state.ledger.take(queued, grain, true));
        self.answered = 0;
        drop(state);

        let mut files = HashSet::new();
        for piece in round.iter().filter(|piece| files.insert(piece.id)) {
            piece.handle.commit();
        }
        let result = Observation::Committed { bytes: size(&round), has_failed: has_failed(&round) };
        self.retire(self.device.state(), round, Some(result));
    }

    fn retire(&self, mut state: Locked, pieces: Vec<Piece>, result: Option<Observation>) {
        state.overdue -= size(&pieces);
        let done = pieces.into_iter().filter_map(|piece| state.ledger.retire(piece));
        let (ids, handles): (Vec<_>, Vec<_>) = done.unzip();
        if let Some(result) = result {
            state.observe(result);
        }
        state.refresh();
        // A close can take long, as on NFS, so no writer waits for the lock meanwhile.
        drop(state);
        drop(handles);
        let mut state = self.device.state();
        ids.into_iter().for_each(|id| state.ledger.closed(id));
        self.device.retired.notify_all();
    }
}
