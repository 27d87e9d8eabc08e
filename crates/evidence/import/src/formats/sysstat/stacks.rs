//! Tells, from names and totals alone, which devices repeat the traffic of another. Pure.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use unstall_timeline::Tick;

/// Totals that differ by no more than this part are the same data.
const TOLERANCE: f64 = 0.03;
/// Stacks are looked for one by one only among this many.
const STACKS_MAX: usize = 256;

/// Marks partitions whose disk is listed, and disks that write just what a stack writes.
pub fn mark(ticks: &mut [Tick]) {
    let mut written: HashMap<Arc<str>, f64> = HashMap::new();
    for device in ticks.iter().flat_map(|tick| &tick.devices) {
        *written.entry(device.name.clone()).or_default() +=
            device.writing.map_or(0.0, |rate| rate.0 as f64);
    }
    let is_partition = |name: &str| disk_of(name).is_some_and(|disk| written.contains_key(disk));
    let (partitions, whole): (Vec<_>, Vec<_>) = written.iter().partition(|d| is_partition(d.0));
    let (stacks, disks): (Vec<_>, Vec<_>) = whole.into_iter().partition(|d| is_stack(d.0));
    let mut above = vec![stacks.iter().map(|stack| *stack.1).sum::<f64>()];
    if stacks.len() <= STACKS_MAX {
        above.extend(stacks.iter().map(|stack| *stack.1));
    }
    let is_above = |sum: f64| above.iter().any(|it| (it - sum).abs() < it * TOLERANCE);
    let is_striped = is_above(disks.iter().map(|disk| *disk.1).sum())
        && !disks.iter().any(|disk| is_above(*disk.1));
    let beneath = disks.into_iter().filter(|d| *d.1 > 0.0 && (is_striped || is_above(*d.1)));
    let members: HashSet<_> = beneath.chain(partitions).map(|device| device.0).collect();
    for device in ticks.iter_mut().flat_map(|tick| &mut tick.devices) {
        device.is_member = members.contains(&device.name);
    }
}

fn is_stack(name: &str) -> bool {
    ["dm-", "md", "dev9-", "dev253-"].iter().any(|prefix| name.starts_with(prefix))
}

/// `sda` for `sda1`, and `nvme0n1` for `nvme0n1p2`.
fn disk_of(name: &str) -> Option<&str> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let numbered = stem.strip_suffix('p').filter(|it| it.ends_with(|c: char| c.is_ascii_digit()));
    (stem.len() < name.len()).then(|| numbered.unwrap_or(stem))
}
