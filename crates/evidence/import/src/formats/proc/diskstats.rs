//! A line of /proc/diskstats. Pure.

use std::time::Duration;

use unstall_core::Bytes;
use unstall_timeline::raw::{Device, Queue};

/// The name, and the counters without it.
pub fn parse(text: &str) -> Option<(&str, Device)> {
    let mut words = text.split_ascii_whitespace();
    let (_major, _minor): (u32, u32) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    let name = words.next().filter(|name| name.starts_with(|c: char| c.is_ascii_lowercase()))?;
    let (mut fields, mut count) = ([0_u64; 17], 0);
    for word in words {
        *fields.get_mut(count)? = word.parse().ok()?;
        count += 1;
    }
    // Discards came with Linux 4.18, and flushes with 5.5.
    if ![11, 15, 17].contains(&count) {
        return None;
    }
    let time = |at: usize| Duration::from_millis(fields[at]);
    let sectors = |at: usize| Some(Bytes(fields[at].saturating_mul(512)));
    let queue = Queue {
        reads: fields[0],
        read_time: time(3),
        writes: fields[4],
        write_time: time(7),
        flushes: (count == 17).then_some(fields[15]),
        flush_time: time(16),
        in_flight: fields[8],
        busy: time(9),
        weighted: time(10),
    };
    Some((
        name,
        Device { read: sectors(2), written: sectors(6), queue: Some(queue), ..Device::default() },
    ))
}

/// Whether `name` is a partition of `disk`: `sda1` of `sda`, `md1p2` of `md1`, but not `md12`.
pub fn is_partition(name: &str, disk: &str) -> bool {
    let mark = if disk.ends_with(|last: char| last.is_ascii_digit()) { "p" } else { "" };
    let number = name.strip_prefix(disk).and_then(|rest| rest.strip_prefix(mark));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}
