//! The device's speed: given, remembered, or found by a short write test.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::Serialize;
use unstall_bench::{Arm, Helper, Rig, Scratch, Target, Workload};
use unstall_core::Rate;
use unstall_host::Root;
use unstall_host::block::{Counters, Disk};
use unstall_settings::speeds::{self, Speeds};
use unstall_text::printable;
use unstall_tune::Site;

use super::Args;
use crate::output::note;

/// Disks fill up and wear, and volumes are resized.
const AGE_MAX: Duration = Duration::from_secs(90 * 24 * 3600);
/// Writes of less than this share of the test are metadata, or somebody else's.
const STRAY: f64 = 0.02;

/// Where a speed came from.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Given,
    Remembered,
    WriteTest,
}

pub fn find(args: &Args, site: &Site, folder: &Path) -> Result<(Rate, Source)> {
    if let Some(speed) = args.speed {
        return Ok((speed, Source::Given));
    }
    let known = Speeds::load(&args.state_dir).inspect_err(|error| note(error)).ok();
    let known = known.and_then(|speeds| speeds.get(site.identity())).filter(|known| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        now.as_secs().saturating_sub(known.unix_s) < AGE_MAX.as_secs()
    });
    if let Some(known) = known.filter(|_| !args.measure) {
        return Ok((known.rate, Source::Remembered));
    }
    let speed =
        write_test(site, folder).context("the write test failed (--speed does without it)")?;
    let forgotten = |why: &str| note(format_args!("the speed is not remembered: {why}"));
    match speeds::remember(&args.state_dir, site.identity(), speed) {
        Ok(true) => {}
        Ok(false) => forgotten("the device has no stable identity"),
        Err(error) => forgotten(&format!("{:#}", anyhow::Error::from(error))),
    }
    Ok((speed, Source::WriteTest))
}

fn write_test(site: &Site, folder: &Path) -> Result<Rate> {
    let (target, helper) = (Target::open(folder)?, helper()?);
    note(format_args!(
        "testing the speed: syncing {}, then writing a temporary file there for a few seconds",
        printable(folder)
    ));
    target.sweep();
    let mut rig = Rig::new(Scratch::create(&target, &helper)?, &[])?;
    let meter = Disk::named(&Root::live(), &site.device.name).and_then(|disk| disk.meter());
    let counters = || meter.as_ref()?.read();
    let time = |size| {
        rig.settle()?;
        // While the data only goes to memory, the disk has not started, and that time is not its own.
        let (before, mut idle) = (counters(), Duration::ZERO);
        let job = helper.workload(Workload::Stream, size);
        let outcome = rig.measure(&Arm::stock(), &job, Some(size), |sample| {
            let is_idle = |(now, before): (Counters, Counters)| {
                now.in_flight == 0 && now.written - before.written < size.scale(STRAY)
            };
            if counters().zip(before).is_some_and(is_idle) {
                idle = sample.at;
            }
        })?;
        Ok(outcome.total.saturating_sub(idle).max(outcome.tail))
    };
    Ok(unstall_bench::probe(Workload::Stream, target.space()?, time)?.speed)
}

pub fn helper() -> Result<Helper> {
    std::env::current_exe().map(Helper).context("cannot find unstall's own binary")
}
