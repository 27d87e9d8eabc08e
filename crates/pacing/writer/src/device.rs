//! What the writers of one device share: their backlog, and the controller that paces it.

mod driver;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{io, process, thread};

use unstall_control::{Backlog, Controller, Holds, JobId, Limit, Observation, Settings, Urgency};
use unstall_core::Bytes;
use unstall_host::block::Disk;
use unstall_host::storage::Storage;
use unstall_host::{Root, memory};

use self::driver::Driver;
use crate::ledger::{Id, Ledger};
use crate::lock;
use crate::place::Place;

/// The whole process is one job. Its files take turns in the ledger.
const JOB: JobId = JobId(0);

#[derive(Debug)]
pub struct State {
    pub ledger: Ledger,
    pub controller: Controller,
    /// Where the controller's clock starts.
    epoch: Instant,
    /// Threads that wait for the backlog to shrink.
    waiters: usize,
    /// What has waited for more data so long that it goes out as it is.
    overdue: Bytes,
    /// Syncs in progress, and whether any has ended since the last window.
    syncs: usize,
    has_synced: bool,
    is_running: bool,
}

impl State {
    fn new(storage: Storage) -> Self {
        let settings = Settings::new(memory::backlog_ceiling(&Root::live(), process::id()));
        let controller = match storage {
            Storage::Nfs => Controller::for_nfs(settings),
            _ => Controller::for_disk(settings),
        };
        let (ledger, waiters, overdue, syncs, has_synced, is_running) = Default::default();
        let epoch = Instant::now();
        Self { ledger, controller, epoch, waiters, overdue, syncs, has_synced, is_running }
    }

    /// Notes a write to `range` of a file, which must not be empty.
    pub fn wrote(&mut self, id: Id, range: Range<u64>) {
        let is_rewrite = self.ledger.add(id, range);
        if is_rewrite {
            self.observe(Observation::Rewrite(JOB));
        }
    }

    pub fn limit(&self) -> Limit {
        self.controller.limit(self.epoch.elapsed(), JOB)
    }

    /// How long a writer should sleep before it writes more.
    pub fn delay(&self) -> Duration {
        self.controller.delay(self.epoch.elapsed(), JOB)
    }

    fn is_due(&self) -> bool {
        self.controller.is_due(self.epoch.elapsed(), JOB)
    }

    fn observe(&mut self, observation: Observation) {
        self.controller.observe(self.epoch.elapsed(), observation);
    }

    fn backlog(&self) -> Observation {
        let Ledger { queued, backlog, dropped, is_scattered, .. } = self.ledger;
        let is_awaited = self.waiters > 0 || dropped > 0 || self.overdue > Bytes::ZERO;
        let backlog = Backlog {
            queued,
            in_flight: backlog - queued,
            is_scattered,
            has_open_file: true,
            holds: Holds::Caller,
            urgency: if is_awaited { Urgency::Awaited } else { Urgency::None },
            ..Backlog::default()
        };
        Observation::Backlog(JOB, backlog)
    }

    /// Tells the controller of a change to the ledger or the waiters.
    fn refresh(&mut self) {
        self.observe(self.backlog());
    }
}

#[derive(Debug)]
pub struct Device {
    state: Mutex<State>,
    disk: Option<Disk>,
    /// Signalled when a window is due.
    due: Condvar,
    /// Signalled when a window is written.
    retired: Condvar,
}

impl Device {
    /// The one value that this process has for the device at `place`.
    pub fn shared(place: &Place) -> Arc<Self> {
        type Key = (String, Option<u64>);
        static DEVICES: Mutex<BTreeMap<Key, Weak<Device>>> = Mutex::new(BTreeMap::new());
        // A name passes to the next disk that is plugged in, which must not inherit a speed.
        let sequence = Root::live().value::<u64>(format!("sys/block/{}/diskseq", place.device));
        let key = (place.device.clone(), sequence);
        let mut devices = lock(&DEVICES);
        devices.retain(|_, device| device.strong_count() > 0);
        devices.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (due, retired) = Default::default();
            let state = Mutex::new(State::new(place.storage));
            let device = Arc::new(Self {
                state,
                disk: Disk::named(&Root::live(), &place.device),
                due,
                retired,
            });
            devices.insert(key, Arc::downgrade(&device));
            device
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Sees to it that the backlog is being written. Call this after each change to the ledger.
    pub fn wake(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        state.refresh();
        if !state.is_running && state.ledger.queued > Bytes::ZERO {
            let device = self.clone();
            let run = move || Driver::new(&device).run();
            thread::Builder::new().name("unstall-pacer".into()).spawn(run)?;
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
        state.refresh();
        self.due.notify_one();
        let waited = self.retired.wait_timeout_while(state, limit, |state| !is_so(state));
        let (mut state, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
        state.waiters -= 1;
        state.refresh();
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
}
