//! All that the inputs say of one mount.

use std::collections::BTreeMap;
use std::time::Duration;

use unstall_text::printable;
use unstall_timeline::{DeviceTick, NfsMount, Tick, Timeline};

/// One tick's calls.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub tick: &'a Tick,
    pub device: &'a DeviceTick,
    pub calls: &'a NfsMount,
}

#[derive(Default)]
pub struct Mount<'a> {
    pub name: &'a str,
    pub point: &'a str,
    /// For people.
    pub place: String,
    /// Rows that cover the time since it was mounted.
    pub totals: Vec<Row<'a>>,
    /// Rows that cover their tick, in order.
    pub intervals: Vec<Row<'a>>,
}

pub fn all(timeline: &Timeline) -> Vec<Mount<'_>> {
    let mut mounts: BTreeMap<&str, Mount> = BTreeMap::new();
    for tick in &timeline.ticks {
        for device in &tick.devices {
            let Some(calls) = device.nfs.as_deref() else { continue };
            let mount = mounts.entry(&device.name).or_insert_with(|| new(timeline, &device.name));
            let rows = if calls.is_total { &mut mount.totals } else { &mut mount.intervals };
            rows.push(Row { tick, device, calls });
        }
    }
    mounts.into_values().collect()
}

/// Other tools' output calls a mount by its mount point.
fn new<'a>(timeline: &'a Timeline, name: &'a str) -> Mount<'a> {
    let info = timeline.machine.device(name);
    let point = info.and_then(|info| info.mounts.first()).map_or(name, |mount| &mount.point);
    let place = match info.and_then(|info| info.label.as_ref()) {
        Some(export) => format!("{} ({})", printable(export), printable(point)),
        None => printable(point),
    };
    Mount { name, point, place, ..Mount::default() }
}

impl<'a> Mount<'a> {
    /// The intervals or, if there are none, the totals.
    pub fn latest(&self) -> &[Row<'a>] {
        if self.intervals.is_empty() { &self.totals } else { &self.intervals }
    }

    /// The least mean round trip of any kind of call in any row. The network takes no longer.
    pub fn quickest(&self) -> Option<Duration> {
        let kinds = self.totals.iter().chain(&self.intervals).flat_map(|row| row.calls.kinds());
        kinds.filter_map(|(_, calls)| calls.mean_round_trip()).min()
    }
}
