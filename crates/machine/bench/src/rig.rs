//! Measuring: one job at a time, beside the neighbours, with the backlog sampled.

use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Context, Result};
use unstall_core::{Bytes, Rate};
use unstall_host::Root;
use unstall_host::block::{Disk, Meter};
use unstall_host::memory::Unwritten;
use unstall_host::mounts::Mounts;

use crate::detail::Pauses;
use crate::neighbour::Resident;
use crate::waits::Schedule;
use crate::{Arm, Detailed, Neighbour, NeighbourWaits, PacerReport, Scratch, leftovers};

const SAMPLE_PERIOD: Duration = Duration::from_millis(20);

/// The backlog at one moment of an arm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The time since the job started.
    pub at: Duration,
    /// The whole machine's Dirty plus Writeback, over its level before the job.
    pub backlog: Bytes,
}

/// What one arm measured.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The job, and a closing syncfs.
    pub total: Duration,
    /// The part of `total` after the job's own end: the pacer's drain, if any, and the syncfs.
    pub tail: Duration,
    /// What the job wrote, if that is known.
    pub written: Option<Bytes>,
    /// The largest backlog; unknown if the job was over before the first sample.
    pub backlog_max: Option<Bytes>,
    /// How long the neighbours waited.
    pub waits: NeighbourWaits,
    /// The pacer's own account, for a paced arm.
    pub pacer: Option<PacerReport>,
}

impl Outcome {
    /// What was written, over the total time.
    pub fn throughput(&self) -> Option<Rate> {
        self.written?.per(self.total)
    }
}

/// A scratch folder with neighbours in it.
pub struct Rig {
    // Declared first, so that their files are closed before the folder is removed.
    residents: Vec<Resident>,
    scratch: Scratch,
}

impl Rig {
    /// Creates the files of `neighbours` in `scratch`.
    pub fn new(scratch: Scratch, neighbours: &[Neighbour]) -> Result<Self> {
        let mut kinds = neighbours.to_vec();
        kinds.sort();
        kinds.dedup();
        let create = |kind: Neighbour| {
            Resident::create(kind, &scratch.handle.join(""))
                .with_context(|| format!("cannot set up the {} neighbour", kind.name()))
        };
        Ok(Self { residents: kinds.into_iter().map(create).collect::<Result<_>>()?, scratch })
    }

    /// Removes the last job's files, and waits until the file system has nothing left to write.
    ///
    /// Every measurement starts with this; calling it first only takes that wait out of the call.
    pub fn settle(&self) -> Result<()> {
        self.scratch.reset()
    }

    /// How long `job` and a closing syncfs take without neighbours.
    pub fn time(&mut self, job: &[OsString]) -> Result<Duration> {
        self.settle()?;
        let start = Instant::now();
        self.scratch.run(job)?;
        self.scratch.sync()?;
        Ok(start.elapsed())
    }

    /// How long the neighbours wait with no job beside them.
    pub fn idle(&mut self, length: Duration) -> Result<NeighbourWaits> {
        Ok(self.idle_in_detail(length)?.figures)
    }

    /// [`Self::idle`], with the details.
    #[doc(hidden)]
    pub fn idle_in_detail(&mut self, length: Duration) -> Result<Detailed<NeighbourWaits>> {
        self.settle()?;
        let ((), records) = beside(&mut self.residents, || thread::sleep(length))?;
        Ok(records.waits(&Pauses::default()))
    }

    /// How many 4 KiB random reads a second `readers` threads get from the idle disk.
    ///
    /// Unknown where reads cannot bypass the page cache.
    pub fn parallel_reads(&mut self, readers: usize, length: Duration) -> Result<Option<f64>> {
        self.settle()?;
        let reader = Resident::create(Neighbour::Read, &self.scratch.job_folder());
        let reader = reader.context("cannot write the file to read from")?;
        reader.reads_per_s(readers, length).context("the parallel reads failed")
    }

    /// Runs `job` under `arm`, passing each sample to `observe`.
    ///
    /// `size` is what the job writes. Without it, the files that the job leaves are counted.
    pub fn measure(
        &mut self,
        arm: &Arm,
        job: &[OsString],
        size: Option<Bytes>,
        observe: impl FnMut(Sample) + Send,
    ) -> Result<Outcome> {
        Ok(self.measure_in_detail(arm, job, size, observe)?.figures)
    }

    /// [`Self::measure`], with the details.
    #[doc(hidden)]
    pub fn measure_in_detail(
        &mut self,
        arm: &Arm,
        job: &[OsString],
        size: Option<Bytes>,
        observe: impl FnMut(Sample) + Send,
    ) -> Result<Detailed<Outcome>> {
        self.settle()?;
        let meter = meter_under(self.scratch.path());
        let command = arm.command(job);
        let scratch = &mut self.scratch;
        let timed = || -> Result<_> {
            let start = Instant::now();
            scratch.run(&command)?;
            let ended = start.elapsed();
            scratch.sync()?;
            Ok((ended, start.elapsed()))
        };
        let ((times, backlog_max, pauses), records) =
            beside(&mut self.residents, || sampled(meter, observe, timed))?;
        let (ended, total) = times?;
        let pacer = arm.take_report()?;
        let drain = pacer.as_ref().map(PacerReport::drain).unwrap_or_default();
        let left = || Some(leftovers::file_bytes(&self.scratch.job_folder()));
        let written = size.or_else(left).filter(|&bytes| bytes > Bytes::ZERO);
        let tail = total - ended + drain.min(ended);
        let Detailed { figures: waits, details } = records.waits(&pauses);
        Ok(Detailed {
            figures: Outcome { total, tail, written, backlog_max, waits, pacer },
            details,
        })
    }
}

/// The counters of the disk that holds `path`. Without them, no wait is blamed on the disk.
fn meter_under(path: &Path) -> Option<Meter> {
    let root = Root::live();
    let mounts = Mounts::read(&root).ok()?;
    Disk::under(&root, &mounts, mounts.containing(path)?)?.meter()
}

/// What the neighbours recorded, in times that count from `start`.
struct Records {
    start: Instant,
    schedules: Vec<(Neighbour, Schedule)>,
}

impl Records {
    fn waits(&self, pauses: &Pauses) -> Detailed<NeighbourWaits> {
        let is_pause = |span: &Range<Duration>| {
            pauses.explain(&(self.start + span.start..self.start + span.end))
        };
        let mut all = Detailed::<NeighbourWaits>::default();
        for (kind, schedule) in &self.schedules {
            if let Some((waits, detail)) = schedule.figures(is_pause) {
                all.figures.insert(*kind, waits);
                all.details.insert(*kind, detail);
            }
        }
        all
    }
}

/// Does `work` with each neighbour running on a thread of its own.
fn beside<T>(residents: &mut [Resident], work: impl FnOnce() -> T) -> Result<(T, Records)> {
    thread::scope(|scope| {
        let start = Instant::now();
        let mut running = Vec::new();
        for resident in residents {
            let (end, stop) = mpsc::channel();
            running.push((resident.kind, end, scope.spawn(move || resident.run(start, &stop))));
        }
        let result = work();
        for (_, end, _) in &running {
            // A neighbour that is no longer listening has failed, and says so below.
            let _ = end.send(Instant::now());
        }
        let mut schedules = Vec::new();
        for (kind, _, thread) in running {
            let record = thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
            let schedule =
                record.with_context(|| format!("the {} neighbour failed", kind.name()))?;
            schedules.push((kind, schedule));
        }
        Ok((result, Records { start, schedules }))
    })
}

/// Does `work` while sampling the backlog and the disk. Adds the largest backlog and the pauses.
fn sampled<T>(
    meter: Option<Meter>,
    mut observe: impl FnMut(Sample) + Send,
    work: impl FnOnce() -> T,
) -> (T, Option<Bytes>, Pauses) {
    let level = || Unwritten::read(&Root::live()).ok().map(Unwritten::backlog);
    let (before, start) = (level(), Instant::now());
    thread::scope(|scope| {
        let (working, stop) = mpsc::channel::<()>();
        let sampler = scope.spawn(move || {
            let (mut largest, mut pauses) = (None, Pauses::default());
            while stop.recv_timeout(SAMPLE_PERIOD) == Err(RecvTimeoutError::Timeout) {
                pauses.observe(Instant::now(), meter.as_ref().and_then(Meter::read));
                let (Some(level), Some(before)) = (level(), before) else { continue };
                let backlog = level - before;
                largest = largest.max(Some(backlog));
                observe(Sample { at: start.elapsed(), backlog });
            }
            (largest, pauses)
        });
        let result = work();
        drop(working);
        let (largest, pauses) = sampler.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        (result, largest, pauses)
    })
}
