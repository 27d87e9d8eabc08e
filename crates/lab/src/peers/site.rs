//! Where jobs run: a modelled disk, made anew for each run, or a folder on the machine's own.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use unstall_bench::{
    Arm, Detailed, Helper, Neighbour, NeighbourWaits, Rig, Scratch, Target, Workload,
};
use unstall_core::{Bytes, Rate};

use super::burst::{self, Reading};
use super::figures::Run;
use super::guard::Guard;
use super::jobs::{Input, run_script};
use crate::{Disk, Fs, Model};

const JOB_TIME: Duration = Duration::from_secs(10);
/// The input, the backlog and a modelled disk's contents each take this much memory.
const SIZE_MAX: Bytes = Bytes::mib(3072);

/// About ten seconds of a model's work. Burst credit comes on top, so that plenty is left after it.
pub(crate) fn modelled_size(model: Model) -> Bytes {
    let extra = model.burst.map(|burst| burst.credit + model.speed.over(burst::GRACE));
    (model.speed.over(JOB_TIME) + extra.unwrap_or_default()).min(SIZE_MAX)
}

pub(super) enum Site {
    Modelled { name: &'static str, model: Model, fs: Fs },
    Own(Target),
}

impl Site {
    pub fn own(folder: &Path) -> Result<Self> {
        let target = Target::open(folder)?;
        target.sweep();
        Ok(Self::Own(target))
    }

    pub fn model(&self) -> Option<Model> {
        match self {
            Self::Modelled { model, .. } => Some(*model),
            Self::Own(_) => None,
        }
    }

    /// About ten seconds of work.
    pub fn default_size(&self, unstall: &Helper) -> Result<Bytes> {
        let size = match self {
            Self::Modelled { model, .. } => modelled_size(*model),
            Self::Own(target) => {
                let mut rig = Rig::new(Scratch::create(target, unstall)?, &[])?;
                let time = |size| rig.time(&unstall.workload(Workload::Stream, size));
                let plan = unstall_bench::probe(Workload::Stream, target.space()?, time)?;
                plan.speed.over(JOB_TIME).min(plan.size)
            }
        };
        Ok(size.min(SIZE_MAX))
    }

    /// Sets up for one run. `setup` is a script for a modelled disk.
    pub fn stage(
        &self,
        input: &Input,
        neighbours: &[Neighbour],
        setup: Option<&str>,
    ) -> Result<Stage> {
        let (target, disk) = match self {
            Self::Modelled { model, fs, .. } => {
                // Random writes spread over four times their size.
                let room = input.size.scale(5.0).max(Bytes::mib(4096));
                // Touching fresh memory would be slower than a fast model.
                let is_fast = model.speed >= Rate::mib_per_s(500);
                let room = if is_fast { input.size.scale(3.1) } else { room };
                let disk = Disk::builder(*model).fs(*fs).size(Bytes::mib(room.0 >> 20));
                let disk = disk.preallocate(is_fast).start()?;
                disk.set_model(None)?;
                setup.map_or(Ok(()), |script| run_script(script, input, disk.path()))?;
                (Target::open(disk.path())?, Some((disk, *model)))
            }
            Self::Own(target) => (target.clone(), None),
        };
        target.space()?.check(Workload::Stream, input.size)?;
        let rig = Rig::new(Scratch::create(&target, input.unstall)?, neighbours)?;
        rig.settle()?;
        if let Some((disk, model)) = &disk {
            disk.set_model(Some(*model))?;
            disk.reset_counters()?;
        }
        Ok(Stage { guard: None, rig, disk })
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Modelled { name, model, fs } => {
                write!(f, "{name} ({}, {})", model.speed, format!("{fs:?}").to_lowercase())
            }
            Self::Own(target) => write!(f, "own disk ({})", target.fs_type().unwrap_or("unknown")),
        }
    }
}

/// A site that is ready for one run.
pub(super) struct Stage {
    // Declared first, so that these two are gone before the disk is unmounted.
    guard: Option<Guard>,
    rig: Rig,
    disk: Option<(Disk, Model)>,
}

impl Stage {
    /// Has the kernel keep the backlog under `time` of the disk's work.
    pub fn cap(&self, time: Duration) -> Result<()> {
        let (disk, model) = self.disk.as_ref().context("only a modelled disk may be capped")?;
        disk.set_cap(model.speed.over(time))
    }

    /// Applies what `unstall tune` proposes after its own write test. The settings go with the disk.
    pub fn tune(&self, unstall: &Helper) -> Result<()> {
        let (disk, model) = self.disk.as_ref().context("only a modelled disk may be tuned")?;
        let state = tempfile::tempdir()?;
        let mut command = Command::new(&unstall.0);
        command.args(["tune", "--apply", "--yes", "--state-dir"]).arg(state.path());
        let output = command.arg(disk.path()).output().context("cannot run unstall tune")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // The write test has used up burst credit, which the other arms start with.
        disk.set_model(Some(*model))?;
        disk.reset_counters()
    }

    /// Starts `unstall guard` on the disk, until the next measurement ends.
    pub fn guard(&mut self, unstall: &Helper) -> Result<()> {
        let (disk, model) = self.disk.as_ref().context("only a modelled disk may be guarded")?;
        self.guard = Some(Guard::start(unstall, disk)?);
        disk.set_model(Some(*model))?;
        disk.reset_counters()
    }

    pub fn idle(&mut self, length: Duration) -> Result<Detailed<NeighbourWaits>> {
        self.rig.idle_in_detail(length)
    }

    pub fn measure(&mut self, arm: &Arm, job: &[OsString], size: Bytes) -> Result<Run> {
        let bursting = self.disk.as_ref().filter(|(_, model)| model.burst.is_some());
        let mut readings = Vec::new();
        let run = self.rig.measure_in_detail(arm, job, Some(size), |sample| {
            if let Some(Ok(counters)) = bursting.map(|(disk, _)| disk.counters()) {
                readings.push(Reading { sample, moved: counters.written + counters.read });
            }
        })?;
        self.guard.take().map_or(Ok(()), Guard::stop)?;
        let late_backlog = bursting.and_then(|(_, model)| burst::late_backlog(model, &readings));
        Ok(Run { outcome: run.figures, details: run.details, late_backlog })
    }
}
