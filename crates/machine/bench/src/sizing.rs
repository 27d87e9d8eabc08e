//! Choosing a size at which the benchmark takes about a minute.

use std::time::Duration;

use anyhow::Result;
use unstall_core::{Bytes, Rate};

use crate::{Space, Workload};

/// Two arms of this length, the probe and the idle measurement add up to about a minute.
const ARM_TIME: Duration = Duration::from_secs(22);
/// A probe this long is not dominated by the fixed cost of a sync.
const PROBE_TIME: Duration = Duration::from_millis(750);
const PROBE_GROWTH: f64 = 4.0;
const PROBE_MAX: Bytes = Bytes::mib(256);
const SIZE_MIN: Bytes = Bytes::mib(1);

/// The size to run, and what it rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// What each arm writes.
    pub size: Bytes,
    /// The workload's speed in the probe.
    pub speed: Rate,
}

/// Sizes `workload` from a few growing trials. `time` writes a size and syncs it.
pub fn probe(
    workload: Workload,
    space: Space,
    mut time: impl FnMut(Bytes) -> Result<Duration>,
) -> Result<Plan> {
    space.check(workload, SIZE_MIN)?;
    let ceiling = ceiling(workload, space);
    let mut trial = SIZE_MIN;
    loop {
        let took = time(trial)?;
        let next = trial.scale(PROBE_GROWTH);
        if took >= PROBE_TIME || next > ceiling.min(PROBE_MAX) {
            let speed = trial.per(took).unwrap_or(Rate(u64::MAX));
            let size = Bytes::mib(speed.over(ARM_TIME).0 >> 20).clamp(SIZE_MIN, ceiling);
            return Ok(Plan { size, speed });
        }
        trial = next;
    }
}

/// The most that an arm writes unasked: little wear on a fast disk, and half the room at most.
fn ceiling(workload: Workload, space: Space) -> Bytes {
    let half = Space { free: space.free.scale(0.5), files: space.files.map(|n| n / 2), ..space };
    let mut size = match workload {
        Workload::Stream | Workload::Rewrite => Bytes::mib(4096),
        Workload::Random | Workload::SmallFiles => Bytes::mib(1024),
    };
    while size > SIZE_MIN && half.check(workload, size).is_err() {
        size = size.scale(0.5);
    }
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOMY: Space = Space { free: Bytes::mib(1 << 20), files: None, block: Bytes::kib(4) };

    /// The plan for a disk of a given speed, and the time that probing it took.
    fn plan(workload: Workload, space: Space, speed: Rate) -> Result<(Plan, Duration)> {
        let mut spent = Duration::ZERO;
        let plan = probe(workload, space, |size| {
            let took = speed.time_for(size) + Duration::from_millis(30);
            spent += took;
            Ok(took)
        })?;
        Ok((plan, spent))
    }

    #[test]
    fn slow_disks_take_about_a_minute() {
        for speed in [Rate(300 << 10), Rate::mib_per_s(5), Rate::mib_per_s(150)] {
            let (plan, probing) = plan(Workload::Stream, ROOMY, speed).unwrap();
            let total = probing + speed.time_for(plan.size) * 2;
            assert!((40..55).contains(&total.as_secs()), "{speed}: {total:?}");
        }
    }

    #[test]
    fn fast_disks_are_capped() {
        let (plan, _) = plan(Workload::Stream, ROOMY, Rate::mib_per_s(5000)).unwrap();
        assert_eq!(plan.size, Bytes::mib(4096));
    }

    #[test]
    fn half_the_space_and_inodes_stay_free() {
        let size = |workload, space| plan(workload, space, Rate::mib_per_s(500)).unwrap().0.size;
        let tight = Space { free: Bytes::mib(1000), ..ROOMY };
        assert_eq!(size(Workload::Stream, tight), Bytes::mib(256));
        assert_eq!(size(Workload::Random, tight), Bytes::mib(64));
        assert_eq!(
            size(Workload::SmallFiles, Space { files: Some(2000), ..ROOMY }),
            Bytes::mib(16)
        );
    }

    #[test]
    fn a_full_disk_is_refused() {
        let full = Space { free: Bytes::mib(2), ..ROOMY };
        let error = plan(Workload::Stream, full, Rate(1)).unwrap_err();
        assert!(error.to_string().ends_with("of free space, and there is 2.0 MiB"), "{error}");
    }
}
