//! One device's shared state, and the thread that writes its backlog a window at a time.

mod round;

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{io, mem, process, thread};

use unstall_core::Bytes;
use unstall_host::{Root, memory};

use crate::control::{Control, Sample, TARGET};
use crate::ledger::{Ledger, Piece};
use crate::lock;
use crate::place::{Kind, Place};

/// A queue that stays empty for this long has caught up with its writers.
const CAUGHT_UP: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct State {
    pub ledger: Ledger,
    pub control: Control,
    /// Threads that wait for the backlog to shrink.
    waiters: usize,
    /// Syncs in progress, and whether any has ended since the last window.
    syncs: usize,
    has_synced: bool,
    is_running: bool,
}

impl State {
    /// How far the backlog is over its allowance.
    pub fn excess(&self) -> Bytes {
        self.ledger.backlog - self.control.allowed(self.ledger.pattern())
    }

    /// Less than a window waits, since it may yet be rewritten or merged with more.
    fn is_due(&self) -> bool {
        self.ledger.queued >= if self.is_pressing() { Bytes(1) } else { self.control.window() }
    }

    fn is_pressing(&self) -> bool {
        self.waiters > 0 || self.ledger.dropped > 0 || self.excess() > Bytes::ZERO
    }
}

#[derive(Debug)]
pub struct Lane {
    state: Mutex<State>,
    /// Signalled when a window is due.
    due: Condvar,
    /// Signalled when a window is written.
    retired: Condvar,
}

impl Lane {
    /// The lane of a device in this process.
    pub fn shared(Place { device, kind }: &Place) -> Arc<Self> {
        type Key = (String, Option<u64>);
        static LANES: Mutex<BTreeMap<Key, Weak<Lane>>> = Mutex::new(BTreeMap::new());
        // A name passes to the next disk that is plugged in, which must not inherit a speed.
        let sequence = Root::live().value::<u64>(format!("sys/block/{device}/diskseq"));
        let key = (device.clone(), sequence);
        let mut lanes = lock(&LANES);
        lanes.retain(|_, lane| lane.strong_count() > 0);
        lanes.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (ledger, waiters, syncs, has_synced, is_running) = Default::default();
            let ceiling = memory::backlog_ceiling(&Root::live(), process::id());
            let control = match kind {
                Kind::Nfs => Control::for_nfs(ceiling),
                _ => Control::new(ceiling),
            };
            let state = State { ledger, control, waiters, syncs, has_synced, is_running };
            let (due, retired) = Default::default();
            let lane = Arc::new(Self { state: Mutex::new(state), due, retired });
            lanes.insert(key, Arc::downgrade(&lane));
            lane
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Sees to it that the backlog is being written.
    pub fn wake(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        if !state.is_running && state.ledger.queued > Bytes::ZERO {
            let lane = self.clone();
            thread::Builder::new().name("unstall-pacer".into()).spawn(move || lane.run())?;
            state.is_running = true;
        } else if state.is_due() {
            self.due.notify_one();
        }
        Ok(())
    }

    /// Waits for at most `limit` until `is_so`, and says whether it is.
    pub fn wait(
        self: &Arc<Self>,
        limit: Duration,
        mut is_so: impl FnMut(&State) -> bool,
    ) -> io::Result<bool> {
        let mut state = self.state();
        if is_so(&state) {
            return Ok(true);
        }
        self.wake(&mut state)?;
        state.waiters += 1;
        self.due.notify_one();
        let waited = self.retired.wait_timeout_while(state, limit, |state| !is_so(state));
        let (mut state, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
        state.waiters -= 1;
        Ok(!outcome.timed_out())
    }

    /// Does `sync`, and keeps the window law from learning anything meanwhile.
    pub fn while_syncing<T>(&self, sync: impl FnOnce() -> T) -> T {
        self.state().syncs += 1;
        let result = sync();
        let mut state = self.state();
        (state.syncs, state.has_synced) = (state.syncs - 1, true);
        result
    }

    /// Writes windows until there has been nothing to write for a while.
    fn run(&self) {
        let mut lead = Vec::new();
        loop {
            let mut state = self.state();
            if lead.is_empty() && !state.is_due() {
                let began = Instant::now();
                let waited = self.due.wait_timeout_while(state, TARGET, |state| !state.is_due());
                state = waited.unwrap_or_else(PoisonError::into_inner).0;
                if began.elapsed() >= CAUGHT_UP {
                    state.control.caught_up();
                }
                if state.ledger.queued == Bytes::ZERO {
                    state.is_running = false;
                    return;
                }
            }
            match state.control.rounds {
                Some(_) => self.write_round(state),
                None => lead = self.write_window(state, lead),
            }
        }
    }

    /// Writes a window that begins with `sent`, and returns the next one's beginning: that is
    /// sent too, and not waited for, so that the device never falls idle.
    fn write_window(&self, mut state: MutexGuard<State>, mut sent: Vec<Piece>) -> Vec<Piece> {
        let size = |pieces: &[Piece]| pieces.iter().map(Piece::size).sum::<Bytes>();
        let State { ledger, control, .. } = &mut *state;
        let is_full = ledger.backlog > control.allowed(ledger.pattern()).scale(0.5);
        let (grain, lead) = (control.grain(), control.lead());
        // Cuts round up to the grain, so half of one comes off first.
        let wanted = (control.window() - size(&sent) - grain.scale(0.5)).max(Bytes(1));
        let rest = ledger.take(wanted, grain, true);
        let lead =
            ledger.take(if ledger.queued > grain { lead } else { Bytes::ZERO }, grain, false);
        drop(state);

        let began = Instant::now();
        rest.iter().chain(&lead).for_each(|piece| piece.handle.start(piece.range.clone()));
        sent.extend(rest);
        sent.iter().for_each(|piece| piece.handle.wait(piece.range.clone()));
        let (bytes, time) = (size(&sent), began.elapsed());

        let mut state = self.state();
        let is_disturbed = mem::take(&mut state.has_synced) || state.syncs > 0;
        if sent.iter().all(|piece| piece.handle.fault.check().is_ok()) {
            state.control.record(Sample { bytes, time, is_full, is_disturbed });
        }
        self.retire(state, sent);
        lead
    }

    fn retire(&self, mut state: MutexGuard<State>, sent: Vec<Piece>) {
        let done = sent.into_iter().filter_map(|piece| state.ledger.retire(piece));
        let (ids, handles): (Vec<_>, Vec<_>) = done.unzip();
        // A close can take long, as on NFS, so no writer waits for the lock meanwhile.
        drop(state);
        drop(handles);
        let mut state = self.state();
        ids.into_iter().for_each(|id| state.ledger.closed(id));
        self.retired.notify_all();
    }
}
