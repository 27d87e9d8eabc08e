//! Trying each candidate in turn, and putting the settings back whatever happens.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use unstall_bench::{Arm, Helper, Neighbour, Rig, Scratch, Target, Workload};
use unstall_core::{Bytes, Rate};
use unstall_settings::Store;
use unstall_text::{Align, Table, duration};
use unstall_tune::Advice;
use unstall_tune::trial::{self, Candidate, Figure, Runs};

use crate::ending::ending_signals;
use crate::output::note;

const ROUNDS: usize = 3;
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
    pub fn new(folder: &Path, speed: Rate, size: Option<Bytes>) -> Result<Self> {
        let size = size.unwrap_or(speed.over(STREAM_TIME).clamp(SIZE_MIN, SIZE_MAX));
        ensure!(size >= SIZE_MIN, "--size must be at least {SIZE_MIN}");
        let target = Target::open(folder)?;
        target.space()?.check(Workload::Stream, size).context("choose a smaller --size")?;
        Ok(Self { target, helper: super::speed::helper()?, size, speed })
    }

    pub fn announcement(&self, candidates: usize) -> String {
        let total = self.size.scale((1.0 + REWRITE_FACTOR) * (ROUNDS * candidates) as f64);
        let reading = READ_TIME * (ROUNDS * candidates) as u32;
        format!(
            "measuring {candidates} candidates {ROUNDS} times writes up to {total} in about {}, \
             and stalls others who use this disk",
            duration(self.speed.time_for(total).saturating_add(reading))
        )
    }

    /// Borrows the store from `store` for as long as it runs.
    pub fn run(&self, store: &mut Option<Store>, candidates: Vec<Candidate>) -> Result<Results> {
        let scratch = Scratch::create(&self.target, &self.helper)?;
        let mut rig = Rig::new(scratch, &[Neighbour::Commit])?;
        let trials = Trials::start(store.take())?;
        let mut runs = vec![Runs::default(); candidates.len()];
        for round in 0..ROUNDS {
            // Each round starts one further on, so that none always meets a rested disk.
            for at in (0..candidates.len()).map(|turn| (turn + round) % candidates.len()) {
                let Candidate { name, advice } = &candidates[at];
                note(format_args!("round {}/{ROUNDS}: {name}", round + 1));
                if let Some(store) = trials.store().as_mut().filter(|_| at > 0) {
                    store.trial(&advice.plan)?;
                }
                self.once(&mut rig, &mut runs[at])?;
                revert(&mut trials.store())?;
            }
        }
        *store = trials.store().take();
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
struct Trials(Arc<Mutex<Option<Store>>>);

impl Trials {
    fn start(store: Option<Store>) -> Result<Self> {
        let shared = Arc::new(Mutex::new(store));
        let mut signals = Signals::new(ending_signals()).context("cannot handle signals")?;
        let own = Self(Arc::clone(&shared));
        thread::Builder::new().spawn(move || {
            if let Some(signal) = signals.forever().next() {
                // Held to the end, so that no further trial starts.
                let mut store = own.store();
                revert(&mut store).unwrap_or_else(|error| note(format_args!("{error:#}")));
                let _ = emulate_default_handler(signal);
            }
        })?;
        Ok(Self(shared))
    }

    fn store(&self) -> MutexGuard<'_, Option<Store>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Trials {
    fn drop(&mut self) {
        revert(&mut self.store()).unwrap_or_else(|error| note(format_args!("{error:#}")));
    }
}

fn revert(store: &mut Option<Store>) -> Result<()> {
    store.as_mut().map_or(Ok(()), |store| store.revert().context(NOT_RESTORED))
}

/// What the candidates measured. The first is the present settings.
pub struct Results {
    candidates: Vec<Candidate>,
    runs: Vec<Runs>,
    best: usize,
}

impl Results {
    pub fn advice(&self) -> Advice {
        self.candidates[self.best].advice.clone()
    }

    pub fn json(&self) -> Value {
        let candidates = self.candidates.iter().zip(&self.runs).map(|(candidate, runs)| {
            json!({
                "name": candidate.name,
                "changes": super::report::changes(&candidate.advice.plan),
                "commit_p99_s": runs.of(Figure::CommitP99),
                "tail_s": runs.of(Figure::Tail),
                "stream_s": runs.of(Figure::Stream),
                "rewrite_s": runs.of(Figure::Rewrite),
                "reads_per_s": Vec::from_iter(runs.of(Figure::Reads).iter().map(|s| s.recip())),
            })
        });
        json!({
            "candidates": Vec::from_iter(candidates),
            "recommended": self.candidates[self.best].name,
        })
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles = ["Commit p99", "Tail", "Stream", "Rewrite", "Reads/s"];
        let columns = titles.map(|title| (format!("{title}  "), Align::Right));
        let mut table = Table::new([("Candidate".into(), Align::Left)].into_iter().chain(columns));
        let present = &self.runs[0];
        for (candidate, runs) in self.candidates.iter().zip(&self.runs) {
            let cells = Figure::ALL.map(|figure| {
                let value = match runs.median(figure) {
                    None => "unknown".into(),
                    Some(seconds) if figure == Figure::Reads => format!("{:.0}", seconds.recip()),
                    Some(seconds) => duration(Duration::from_secs_f64(seconds)),
                };
                let mark = match (runs.beats(present, figure), present.beats(runs, figure)) {
                    (true, _) => '+',
                    (_, true) => '-',
                    _ => ' ',
                };
                format!("{value} {mark}")
            });
            table.row([candidate.name.to_owned()].into_iter().chain(cells));
        }
        write!(f, "{table}")?;
        writeln!(f, "Medians of {ROUNDS} runs; + is better and - is worse, beyond the noise.")?;
        match self.best {
            0 => writeln!(f, "No candidate wins clearly without slowing streams or reads."),
            best => writeln!(f, "Recommended: {}.", self.candidates[best].name),
        }
    }
}
