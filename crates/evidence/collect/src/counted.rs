//! What a disk's counters since boot say of its speed. Pure.
//!
//! The kernel prints their times as milliseconds in 32 bits, so each starts again from zero after
//! 49.7 days. The true busy time is the printed one plus some number of those periods, and is
//! bounded by the uptime and by the work that was done.
//!
//! A 32-bit kernel's count of sectors also starts again, after 2 TiB. That only lowers the speed.

use std::time::Duration;

use unstall_core::diskstats::DiskStats;
use unstall_core::{Bytes, Rate};
use unstall_timeline::{DeviceInfo, DeviceKind};

const TIME_PERIOD: Duration = Duration::from_millis(1 << 32);
/// Busy time and uptime go by different clocks, so the first may be ahead by this factor.
const CLOCK_SLACK: f64 = 1.01;
/// The time of writes is summed over all that wait at once, which may be this many.
const QUEUE_MAX: u32 = 1024;

/// The slowest that a kind of disk is taken to be, for weeks on end.
#[derive(Clone, Copy, Debug)]
pub struct Slowest {
    transfer: Rate,
    /// On top of that, for each request.
    request: Duration,
}

impl Slowest {
    /// Covers a memory card's transfers, and a hard disk's seeks.
    const ANY: Self = Self { transfer: Rate::mib_per_s(1), request: Duration::from_millis(20) };
    const SSD: Self = Self { transfer: Rate::mib_per_s(10), request: Duration::from_millis(2) };

    pub fn of(device: &DeviceInfo) -> Self {
        let flag = |name| device.settings.get(name).map(String::as_str);
        let is_card = device.name.starts_with("mmcblk") || flag("removable") == Some("1");
        let is_solid = device.kind == DeviceKind::Disk && flag("queue/rotational") == Some("0");
        if is_solid && !is_card { Self::SSD } else { Self::ANY }
    }
}

/// Bytes written per busy second. The two are equal unless the busy time may have wrapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CountedSpeed {
    pub least: Rate,
    pub most: Rate,
}

impl CountedSpeed {
    /// `None` unless the device has mostly been busy with large writes.
    pub fn of(stats: &DiskStats, uptime: Option<Duration>, slowest: Slowest) -> Option<Self> {
        let (written, busy) = (stats.written?, stats.busy?);
        let longest = longest_busy(stats, uptime, slowest)?;
        let is_telling = written >= Bytes::mib(256)
            && longest >= Duration::from_secs(2)
            && written.0.checked_div(stats.writes?)? >= Bytes::kib(128).0
            && stats.read? <= written
            && are_reads_minor(stats, longest)?;
        let most = written.per(busy.max(Duration::from_millis(1)))?;
        is_telling.then_some(Self { least: written.per(longest)?, most })
    }
}

/// The longest busy time that would be printed as that of `stats`, and is possible.
fn longest_busy(stats: &DiskStats, uptime: Option<Duration>, slowest: Slowest) -> Option<Duration> {
    let busy = stats.busy?;
    let requests = stats.reads?.saturating_add(stats.writes?);
    let work_s = slowest.transfer.time_for(stats.read? + stats.written?).as_secs_f64()
        + slowest.request.as_secs_f64() * requests as f64;
    // A container may be shown an uptime of its own, which gives itself away if it is too short.
    let uptime_s = uptime.map(|uptime| uptime.as_secs_f64() * CLOCK_SLACK);
    let uptime_s = uptime_s.filter(|&uptime_s| uptime_s >= busy.as_secs_f64());
    let bound_s = uptime_s.map_or(work_s, |uptime_s| uptime_s.min(work_s));
    let wraps = ((bound_s - busy.as_secs_f64()) / TIME_PERIOD.as_secs_f64()) as u32;
    Some(busy.saturating_add(TIME_PERIOD.saturating_mul(wraps)))
}

/// By their time. Behind a long queue that of writes wraps within hours, so their number will do too.
fn are_reads_minor(stats: &DiskStats, busy: Duration) -> Option<bool> {
    let may_have_wrapped = busy.saturating_mul(QUEUE_MAX) >= TIME_PERIOD;
    let are_few = stats.reads? <= stats.writes? / 4;
    Some(stats.read_time? <= stats.write_time? / 4 || (may_have_wrapped && are_few))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_S: u64 = 86_400;

    /// What the kernel prints after `busy_s` of writing at `mib_per_s`, with `queue` requests of
    /// 512 KiB waiting and a read every 10 s. Returns the bounds in MiB/s.
    fn bounds(mib_per_s: u64, busy_s: u64, queue: u64, uptime_s: Option<u64>) -> Option<[u64; 2]> {
        let (mib, reads) = (mib_per_s * busy_s, busy_s / 10);
        let [read_ms, write_ms, busy_ms] =
            [reads * 100, busy_s * 1000 * queue, busy_s * 1000].map(|ms| ms as u32);
        let (read, writes, written) = (reads * 8, mib * 2, mib * 2048);
        let line =
            format!("{reads} 0 {read} {read_ms} {writes} 0 {written} {write_ms} 0 {busy_ms} 0");
        let stats = DiskStats::parse(line.split(' '));
        let speed = CountedSpeed::of(&stats, uptime_s.map(Duration::from_secs), Slowest::ANY)?;
        Some([speed.least, speed.most].map(|rate| (rate.0 + (1 << 19)) >> 20))
    }

    #[test]
    fn a_busy_time_that_wrapped_does_not_make_a_disk_fast() {
        assert_eq!(bounds(100, 49 * DAY_S, 1, Some(60 * DAY_S)), Some([100, 100]));
        assert_eq!(bounds(100, 51 * DAY_S, 1, Some(60 * DAY_S)), Some([100, 3954]));
    }

    #[test]
    fn the_true_speed_lies_within_the_bounds_at_any_age() {
        for (mib_per_s, queue) in [(2, 1), (100, 1), (100, 128), (3000, 16)] {
            for busy_s in (1..400).map(|days| days * DAY_S) {
                for uptime_s in [Some(busy_s), Some(3 * busy_s), None] {
                    let [least, most] = bounds(mib_per_s, busy_s, queue, uptime_s).unwrap();
                    assert!((least..=most).contains(&mib_per_s), "{busy_s} s: {least} to {most}");
                }
            }
        }
    }

    #[test]
    fn too_little_work_rules_a_wrap_out_at_any_uptime() {
        for uptime_s in [Some(900 * DAY_S), None] {
            assert_eq!(bounds(100, 3600, 1, uptime_s), Some([100, 100]));
        }
    }

    #[test]
    fn an_uptime_below_the_busy_time_rules_nothing_out() {
        let [least, _] = bounds(100, 51 * DAY_S, 1, Some(60)).unwrap();
        assert!(least <= 100, "{least}");
    }

    #[test]
    fn a_time_of_writes_that_wrapped_does_not_make_reads_look_large() {
        assert_eq!(bounds(100, 33_555, 128, Some(DAY_S)), Some([100, 100]));
    }

    #[test]
    fn the_largest_numbers_do_not_overflow() {
        let most = u64::MAX.to_string();
        let stats = DiskStats::parse(std::iter::repeat(most.as_str()));
        assert_eq!(CountedSpeed::of(&stats, Some(Duration::MAX), Slowest::ANY), None);
    }
}
