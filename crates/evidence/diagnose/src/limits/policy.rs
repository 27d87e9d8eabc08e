//! Which cap a device should have. `check` judges by it, `tune` proposes it and `guard` follows it.
//!
//! ```text
//! cap = max(speed × backlog time, floor)
//! ```
//!
//! A device goes without one if it is fast and soon writes all that the host allows, or if the cap
//! would be close to the host's limit anyway. When to move a cap is left to whoever sets it.

use std::time::Duration;

use unstall_core::{BacklogLaw, Bytes, Rate};
use unstall_timeline::DeviceInfo;

use super::{FLOOR, HOST_FLOOR, LONGEST_DRAIN, floor, floor_for_cgroup};

/// A cap is worth having only if the host's limit is more than this many times as large.
const GAIN_MIN: f64 = 1.5;
/// The kernel keeps a cap as a share of a limit that drifts with free memory, so one that was set at
/// its floor may sink. Under this part of the floor it is due to be set again.
const DRIFT_RESET: f64 = 0.8;
/// Under this part it is reported. It is the lower, so that a cap that is on target draws no warning.
const DRIFT_REPORTED: f64 = 0.75;

/// The backlog that suits one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CapPolicy {
    /// The device's sustained speed.
    pub speed: Rate,
    /// Whether it counts as [`FAST`](super::FAST). Whoever follows a changing speed adds hysteresis.
    pub is_fast: bool,
    /// How long the backlog may take to write. If given, it holds for a fast device too.
    pub backlog: Option<Duration>,
}

impl CapPolicy {
    /// The backlog to aim for, before any floor.
    pub fn target(self) -> Bytes {
        self.speed.over(self.backlog.unwrap_or(BacklogLaw::TARGET))
    }

    /// The cap to set.
    pub fn cap(self, floor: Bytes) -> Bytes {
        self.target().max(floor)
    }

    /// Whether the device is so fast that a backlog of `limit` needs no bound.
    pub fn tolerates(self, limit: Bytes) -> bool {
        self.is_fast && self.backlog.is_none() && self.speed.time_for(limit) <= LONGEST_DRAIN
    }
}

/// Whether `cap` is far enough under the host's `limit` to be worth having.
pub fn is_worthwhile(cap: Bytes, limit: Bytes) -> bool {
    cap.scale(GAIN_MIN) < limit
}

/// The least limit that is safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Floor {
    /// How much.
    pub size: Bytes,
    /// Why no less.
    pub reason: FloorReason,
}

/// What sets a floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloorReason {
    /// Programs that rewrite the same pages.
    Rewrites,
    /// The metadata that btrfs holds back.
    Btrfs,
    /// A cgroup with this much memory, which gets only a part of any limit.
    Cgroup(Bytes),
}

impl Floor {
    /// For the file systems on `devices`.
    pub fn of<'a>(devices: impl IntoIterator<Item = &'a DeviceInfo>) -> Self {
        let mounts = devices.into_iter().flat_map(|device| &device.mounts);
        let size = floor(mounts.map(|mount| mount.fs_type.as_str()));
        Self { size, reason: if size > FLOOR { FloorReason::Btrfs } else { FloorReason::Rewrites } }
    }

    /// Raised if need be for a writer whose cgroup may use `cgroup` of the `dirtyable` memory.
    pub fn with_cgroup(self, dirtyable: Bytes, cgroup: Option<Bytes>) -> Self {
        let Some(memory) = cgroup else { return self };
        let size = floor_for_cgroup(dirtyable, memory);
        if size > self.size { Self { size, reason: FloorReason::Cgroup(memory) } } else { self }
    }

    /// The least host-wide limit to propose.
    pub fn for_host(self) -> Bytes {
        self.size.max(HOST_FLOOR)
    }

    /// Whether `cap` has sunk so far that it should be set again.
    pub fn needs_reset(self, cap: Bytes) -> bool {
        cap < self.size.scale(DRIFT_RESET)
    }

    /// Whether `cap` is further under this than drift explains.
    pub fn is_breached_by(self, cap: Bytes) -> bool {
        cap < self.size.scale(DRIFT_REPORTED)
    }

    /// Whether `cap` is further over this than drift explains, so that it could be lowered.
    pub fn leaves_room_under(self, cap: Bytes) -> bool {
        cap.scale(DRIFT_REPORTED) > self.size
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::FAST;

    #[test]
    fn a_fast_device_goes_uncapped_unless_a_backlog_is_given_or_the_limit_is_long() {
        let policy = CapPolicy { speed: FAST, is_fast: true, backlog: None };
        let limit = FAST.over(LONGEST_DRAIN);
        assert!(policy.tolerates(limit) && !policy.tolerates(limit.scale(1.1)));
        assert!(!CapPolicy { backlog: Some(BacklogLaw::TARGET), ..policy }.tolerates(limit));
        assert!(!CapPolicy { is_fast: false, ..policy }.tolerates(limit));
    }

    #[test]
    fn a_cap_is_worthwhile_under_two_thirds_of_the_limit() {
        let found = [199, 200].map(|mib| is_worthwhile(Bytes::mib(mib), Bytes::mib(300)));
        assert_eq!(found, [true, false]);
    }

    #[test]
    fn only_a_small_cgroup_raises_the_floor() {
        let floor = |mib| Floor::of([]).with_cgroup(Bytes::mib(4096), Some(Bytes::mib(mib)));
        assert_eq!(floor(4096), Floor { size: FLOOR, reason: FloorReason::Rewrites });
        let reason = FloorReason::Cgroup(Bytes::mib(512));
        assert_eq!(floor(512), Floor { size: Bytes::mib(128), reason });
    }
}
