//! Trying each candidate in turn, and putting the settings back whatever happens.

use std::ffi::c_int;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use unstall_bench::{Arm, Helper, Neighbour, Rig, Scratch, Target, Workload};
use unstall_core::{Bytes, Rate};
use unstall_settings::Store;
use unstall_text::duration;

use crate::Note;
use crate::trial::{self, Candidate, Figure, Runs};

/// How often each candidate is measured.
pub const ROUNDS: usize = 3;
const STREAM_TIME: Duration = Duration::from_secs(4);
const SIZE_MIN: Bytes = Bytes::mib(1);
/// The most that one stream writes unasked.
const SIZE_MAX: Bytes = Bytes::mib(1024);
/// The rewrite is this many streams long, so that its file outgrows a cap of one second.
const REWRITE_FACTOR: f64 = 2.0;
const READERS: usize = 32;
const READ_TIME: Duration = Duration::from_millis(500);
const NOT_RESTORED: &str = "the trial's settings are still in force; run `unstall undo`";

/// What each candidate is put through.
pub struct Job {
    target: Target,
    helper: Helper,
    size: Bytes,
    speed: Rate,
}

impl Job {
    /// In `folder`, on a device of this `speed`. `size` is that of one stream.
    pub fn new(folder: &Path, helper: Helper, speed: Rate, size: Option<Bytes>) -> Result<Self> {
        let size = size.unwrap_or(speed.over(STREAM_TIME).clamp(SIZE_MIN, SIZE_MAX));
        ensure!(size >= SIZE_MIN, "--size must be at least {SIZE_MIN}");
        let target = Target::open(folder)?;
        target.space()?.check(Workload::Stream, size).context("choose a smaller --size")?;
        Ok(Self { target, helper, size, speed })
    }

    /// What measuring this many candidates will cost, in words.
    pub fn announcement(&self, candidates: usize) -> String {
        let total = self.size.scale((1.0 + REWRITE_FACTOR) * (ROUNDS * candidates) as f64);
        let reading = READ_TIME * (ROUNDS * candidates) as u32;
        format!(
            "measuring {candidates} candidates {ROUNDS} times writes up to {total} in about {}, \
             and stalls others who use this disk",
            duration(self.speed.time_for(total).saturating_add(reading))
        )
    }

    /// Borrows the store from `store` for as long as it runs. From then on, any of `signals` takes
    /// back a trial's settings before it ends the process.
    pub fn run(
        &self,
        store: &mut Option<Store>,
        candidates: Vec<Candidate>,
        signals: impl Iterator<Item = c_int>,
        note: Note,
    ) -> Result<Results> {
        let scratch = Scratch::create(&self.target, &self.helper)?;
        let mut rig = Rig::new(scratch, &[Neighbour::Commit])?;
        let rollback = Rollback::start(store.take(), signals, note)?;
        let mut runs = vec![Runs::default(); candidates.len()];
        for round in 0..ROUNDS {
            // Each round starts one further on, so that none always meets a rested disk.
            for at in (0..candidates.len()).map(|turn| (turn + round) % candidates.len()) {
                let Candidate { name, advice } = &candidates[at];
                note(format_args!("round {}/{ROUNDS}: {name}", round + 1));
                if let Some(store) = rollback.store().as_mut().filter(|_| at > 0) {
                    store.trial(&advice.plan)?;
                }
                self.once(&mut rig, &mut runs[at])?;
                revert(&mut rollback.store())?;
            }
        }
        *store = rollback.store().take();
        Ok(Results { best: trial::choose(&runs), candidates, runs })
    }

    fn once(&self, rig: &mut Rig, runs: &mut Runs) -> Result<()> {
        let job = self.helper.workload(Workload::Stream, self.size);
        let stream = rig.measure(&Arm::stock(), &job, Some(self.size), |_| ())?;
        if let Some(waits) = stream.waits.get(&Neighbour::Commit) {
            runs.record(Figure::CommitP99, waits.p99.as_secs_f64());
        }
        runs.record(Figure::Tail, stream.tail.as_secs_f64());
        runs.record(Figure::Stream, stream.total.as_secs_f64());
        let job = self.helper.workload(Workload::Rewrite, self.size.scale(REWRITE_FACTOR));
        runs.record(Figure::Rewrite, rig.time(&job)?.as_secs_f64());
        if let Some(rate) = rig.parallel_reads(READERS, READ_TIME)? {
            runs.record(Figure::Reads, rate.recip());
        }
        Ok(())
    }
}

/// Ends the trial on an error, a panic or a signal. After SIGKILL, the journal remains.
struct Rollback {
    store: Arc<Mutex<Option<Store>>>,
    note: Note,
}

impl Rollback {
    fn start(
        store: Option<Store>,
        signals: impl Iterator<Item = c_int>,
        note: Note,
    ) -> Result<Self> {
        let store = Arc::new(Mutex::new(store));
        let mut signals = Signals::new(signals).context("cannot handle signals")?;
        let own = Self { store: Arc::clone(&store), note };
        thread::Builder::new().spawn(move || {
            if let Some(signal) = signals.forever().next() {
                // Held to the end, so that no further trial starts.
                let mut store = own.store();
                revert(&mut store).unwrap_or_else(|error| note(format_args!("{error:#}")));
                if let Err(error) = emulate_default_handler(signal) {
                    note(format_args!("cannot end on signal {signal}: {error}"));
                }
            }
        })?;
        Ok(Self { store, note })
    }

    fn store(&self) -> MutexGuard<'_, Option<Store>> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Rollback {
    fn drop(&mut self) {
        revert(&mut self.store()).unwrap_or_else(|error| (self.note)(format_args!("{error:#}")));
    }
}

fn revert(store: &mut Option<Store>) -> Result<()> {
    store.as_mut().map_or(Ok(()), |store| store.revert().context(NOT_RESTORED))
}

/// What the candidates measured.
pub struct Results {
    /// The first is the present settings.
    pub candidates: Vec<Candidate>,
    /// In the same order.
    pub runs: Vec<Runs>,
    /// The place of the one to recommend.
    pub best: usize,
}

impl Results {
    /// The one to recommend.
    pub fn recommended(&self) -> &Candidate {
        &self.candidates[self.best]
    }
}
