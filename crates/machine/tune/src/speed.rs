//! The device's speed: remembered, or found by a short write test.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::Serialize;
use unstall_bench::{Arm, Helper, Rig, Scratch, Target, Workload};
use unstall_core::{Bytes, Rate};
use unstall_host::Root;
use unstall_host::block::{Counters, Disk};
use unstall_settings::speeds::{self, Learned, Speeds};
use unstall_text::printable;

use crate::{Note, Site};

/// Disks fill up and wear, and volumes are resized.
const AGE_MAX: Duration = Duration::from_secs(90 * 24 * 3600);
/// Writes of less than this share of the test are metadata, or somebody else's.
const STRAY: f64 = 0.02;

/// Where a speed came from.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The user said so.
    Given,
    /// It was measured earlier.
    Remembered,
    /// It has just been measured.
    WriteTest,
}

/// The speed that was measured earlier, unless it is too old to trust.
pub fn remembered(site: &Site, state_dir: &Path, note: Note) -> Option<Rate> {
    let speeds = Speeds::load(state_dir).inspect_err(|error| note(format_args!("{error}"))).ok()?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    speeds.get(site.identity()).filter(|learned| is_recent(learned, now)).map(|it| it.rate)
}

fn is_recent(learned: &Learned, since_epoch: Duration) -> bool {
    since_epoch.saturating_sub(Duration::from_secs(learned.unix_s)) < AGE_MAX
}

/// Measures the speed with a temporary file in `folder`, and remembers it if it can.
pub fn measure(
    site: &Site,
    folder: &Path,
    helper: &Helper,
    state_dir: &Path,
    note: Note,
) -> Result<Rate> {
    let speed = write_test(site, folder, helper, note)?;
    let forgotten = |why: &str| note(format_args!("the speed is not remembered: {why}"));
    match speeds::remember(state_dir, site.identity(), speed) {
        Ok(true) => {}
        Ok(false) => forgotten("the device has no stable identity"),
        Err(error) => forgotten(&format!("{:#}", anyhow::Error::from(error))),
    }
    Ok(speed)
}

fn write_test(site: &Site, folder: &Path, helper: &Helper, note: Note) -> Result<Rate> {
    let target = Target::open(folder)?;
    note(format_args!(
        "testing the speed: syncing {}, then writing a temporary file there for a few seconds",
        printable(folder)
    ));
    target.sweep();
    let mut rig = Rig::new(Scratch::create(&target, helper)?, &[])?;
    let meter = Disk::named(&Root::live(), &site.device.name).and_then(|disk| disk.meter());
    let counters = || meter.as_ref()?.read();
    let time = |size| {
        rig.settle()?;
        // While the data only goes to memory, the disk has not started, and that time is not its own.
        let (before, mut idle) = (counters(), Duration::ZERO);
        let job = helper.workload(Workload::Stream, size);
        let outcome = rig.measure(&Arm::stock(), &job, Some(size), |sample| {
            if before.zip(counters()).is_some_and(|(before, now)| is_idle(before, now, size)) {
                idle = sample.at;
            }
        })?;
        Ok(outcome.total.saturating_sub(idle).max(outcome.tail))
    };
    Ok(unstall_bench::probe(Workload::Stream, target.space()?, time)?.speed)
}

/// Whether the disk has yet to start on a test of `size`.
fn is_idle(before: Counters, now: Counters, size: Bytes) -> bool {
    now.in_flight == 0 && now.written - before.written < size.scale(STRAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_speed_is_trusted_until_it_is_old() {
        let learned = Learned { rate: Rate(1), unix_s: 1000 };
        let then = Duration::from_secs(learned.unix_s);
        let times = [Duration::ZERO, then + AGE_MAX / 2, then + AGE_MAX];
        assert_eq!(times.map(|now| is_recent(&learned, now)), [true, true, false]);
    }

    #[test]
    fn stray_writes_do_not_start_the_test() {
        let idle = |mib, in_flight| {
            let now = Counters { written: Bytes::mib(mib), in_flight, ..Counters::default() };
            is_idle(Counters::default(), now, Bytes::mib(100))
        };
        assert_eq!([idle(1, 0), idle(1, 1), idle(3, 0)], [true, false, false]);
    }
}
