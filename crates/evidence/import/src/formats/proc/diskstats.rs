//! A line of /proc/diskstats. Pure.

use unstall_core::diskstats::DiskStats;
use unstall_timeline::raw::Device;

/// The name, and the counters without it.
pub fn parse(text: &str) -> Option<(&str, Device)> {
    let mut words = text.split_ascii_whitespace();
    let (_major, _minor): (u32, u32) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    let name = words.next().filter(|name| name.starts_with(|c: char| c.is_ascii_lowercase()))?;
    let mut device = Device::default();
    device.set_counters(&DiskStats::parse_exact(words)?);
    Some((name, device))
}

/// Whether `name` is a partition of `disk`: `sda1` of `sda`, `md1p2` of `md1`, but not `md12`.
pub fn is_partition(name: &str, disk: &str) -> bool {
    let mark = if disk.ends_with(|last: char| last.is_ascii_digit()) { "p" } else { "" };
    let number = name.strip_prefix(disk).and_then(|rest| rest.strip_prefix(mark));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}
