//! Runs the engine on real threads and a real clock. It decides nothing.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::engine::{Engine, Lane, Op, Step};
use crate::job::{Job, Storage};

/// Keeps deadlines within what the system's clock can express.
const WAIT_MAX: Duration = Duration::from_secs(86_400);

pub struct Shared {
    state: Mutex<State>,
    /// Callers wait here for the engine's news.
    news: Condvar,
    /// Each lane's workers wait here for work.
    calls: [Condvar; 2],
    storage: Storage,
    epoch: Instant,
}

struct State {
    engine: Engine,
    callers_waiting: usize,
    /// For each lane, when each idle worker will wake by itself.
    alarms: [Vec<Duration>; 2],
    /// For each lane, whether a worker was called and has yet to answer.
    called: [bool; 2],
    stopped: bool,
}

type Guard<'a> = MutexGuard<'a, State>;

impl Shared {
    pub fn new(engine: Engine, storage: Storage) -> Self {
        let state = State {
            engine,
            callers_waiting: 0,
            alarms: Default::default(),
            called: [false; 2],
            stopped: false,
        };
        Self {
            state: Mutex::new(state),
            news: Condvar::new(),
            calls: Default::default(),
            storage,
            epoch: Instant::now(),
        }
    }

    /// Runs something that never waits.
    pub fn with<T>(&self, action: impl FnOnce(&mut Engine, Duration) -> T) -> T {
        let mut state = self.lock();
        let result = action(&mut state.engine, self.now());
        self.release(state);
        result
    }

    /// Takes one call to its end on the caller's thread.
    pub fn drive<O: Op>(&self, mut op: O) -> io::Result<O::Output> {
        let mut state = self.lock();
        let result = loop {
            state = match op.step(&mut state.engine, self.now()) {
                Err(error) => break Err(error),
                Ok(Step::Done(output)) => break Ok(output),
                Ok(Step::Sleep(until)) => {
                    self.release(state);
                    thread::sleep(until.saturating_sub(self.now()));
                    self.lock()
                }
                Ok(Step::Wait(until)) => {
                    self.summon(&mut state).ring(self);
                    state.callers_waiting += 1;
                    let mut state = self.wait(&self.news, state, until);
                    state.callers_waiting -= 1;
                    state
                }
                Ok(Step::Run(job)) => {
                    let result;
                    (state, result) = self.run(state, job);
                    if let Err(error) = result {
                        break Err(error);
                    }
                    state
                }
            };
        };
        self.release(state);
        result
    }

    /// Does the jobs of one lane until the cache stops.
    pub fn work(&self, lane: Lane) {
        let index = lane as usize;
        let mut state = self.lock();
        let mut was_called = false;
        while !state.stopped {
            let now = self.now();
            if let Some(job) = state.engine.take(lane, now) {
                was_called = false;
                // The engine keeps the error for the file's callers.
                (state, _) = self.run(state, job);
                continue;
            }
            if was_called && lane == Lane::Flusher {
                state.engine.note_fruitless_round();
            }
            let alarm = state.engine.due(lane).unwrap_or(Duration::MAX);
            state.alarms[index].push(alarm);
            self.summon(&mut state).ring(self);
            state = self.wait(&self.calls[index], state, alarm);
            if let Some(own) = state.alarms[index].iter().position(|&other| other == alarm) {
                state.alarms[index].swap_remove(own);
            }
            // Being called only to set an earlier alarm is no round.
            was_called = std::mem::take(&mut state.called[index])
                && state.engine.due(lane).is_none_or(|due| due >= alarm);
        }
    }

    pub fn stop(&self) {
        self.lock().stopped = true;
        self.calls.iter().for_each(Condvar::notify_all);
    }

    fn run<'a>(&'a self, state: Guard<'a>, mut job: Job) -> (Guard<'a>, io::Result<()>) {
        self.release(state);
        let result = self.storage.run(&mut job);
        let mut state = self.lock();
        let result = state.engine.finish(job, result, self.now());
        (state, result)
    }

    /// Wakes others only once the lock is free, or they would wake just to wait for it.
    fn release(&self, mut state: Guard<'_>) {
        let summons = self.summon(&mut state);
        drop(state);
        summons.ring(self);
    }

    fn summon(&self, state: &mut State) -> Summons {
        let callers = state.engine.take_news() && state.callers_waiting > 0;
        let lanes = [Lane::Flusher, Lane::Syncer].map(|lane| {
            let index = lane as usize;
            let Some(&alarm) = state.alarms[index].iter().min() else { return false };
            let call =
                !state.called[index] && state.engine.due(lane).is_some_and(|due| due < alarm);
            state.called[index] |= call;
            call
        });
        Summons { callers, lanes }
    }

    fn wait<'a>(&self, on: &Condvar, state: Guard<'a>, until: Duration) -> Guard<'a> {
        let time = until.saturating_sub(self.now()).min(WAIT_MAX);
        on.wait_timeout(state, time).unwrap_or_else(PoisonError::into_inner).0
    }

    /// None of the caller's code runs under the lock, so its panics leave nothing half-changed.
    fn lock(&self) -> Guard<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> Duration {
        self.epoch.elapsed()
    }
}

/// Who has to be woken.
struct Summons {
    callers: bool,
    lanes: [bool; 2],
}

impl Summons {
    fn ring(self, shared: &Shared) {
        if self.callers {
            shared.news.notify_all();
        }
        for (called, lane) in self.lanes.into_iter().zip(&shared.calls) {
            if called {
                lane.notify_one();
            }
        }
    }
}
