//! Timelines for the rules' tests, written as runs of like rows.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_timeline::{
    Backlog, Clock, DeviceTick, Fraction, Input, Origin, Process, Tick, Time, Timeline, Wait,
    Waiter,
};

use crate::{Finding, diagnose};

/// One second. Sizes are in MiB, and parts in percent.
#[derive(Clone)]
pub struct Row(Tick);

fn part(percent: u32) -> Option<Fraction> {
    Some(Fraction(percent as f32 / 100.0))
}

impl Row {
    pub fn new() -> Self {
        Self(Tick { interval: Duration::from_secs(1), ..Tick::default() })
    }

    pub fn with(mut self, change: impl FnOnce(&mut Tick)) -> Self {
        change(&mut self.0);
        self
    }

    pub fn tasks(self, blocked: u32, iowait: u32) -> Self {
        self.with(|t| (t.host.blocked, t.host.iowait) = (Some(blocked), part(iowait)))
    }

    pub fn flow(self, reading: u64, writing: u64) -> Self {
        let [reading, writing] = [reading, writing].map(|n| Some(Rate::mib_per_s(n)));
        self.with(|t| (t.host.reading, t.host.writing) = (reading, writing))
    }

    pub fn levels(self, dirty: u64, writeback: u64) -> Self {
        let [dirty, writeback] = [dirty, writeback].map(|n| Some(Bytes::mib(n)));
        self.with(|t| (t.host.dirty, t.host.writeback) = (dirty, writeback))
    }

    pub fn limits(self, background: u64, limit: u64) -> Self {
        let [background, limit] = [background, limit].map(|n| Some(Bytes::mib(n)));
        self.with(|t| (t.host.background_threshold, t.host.limit) = (background, limit))
    }

    /// Adds a device that writes in requests of 512 KiB.
    pub fn disk(self, name: &str, writing: u64, busy: u32, queue: u32) -> Self {
        let device = DeviceTick {
            name: name.into(),
            reading: Some(Rate(0)),
            writing: Some(Rate::mib_per_s(writing)),
            writes_per_s: Some(writing as f32 * 2.0),
            write_latency: (Duration::from_secs(queue.into())).checked_div(writing as u32 * 2),
            queue: Some(queue as f32),
            busy: part(busy),
            ..DeviceTick::default()
        };
        self.with(|t| t.devices.push(device))
    }

    /// Changes the device that was added last.
    pub fn that(self, change: impl FnOnce(&mut DeviceTick)) -> Self {
        self.with(|t| t.devices.last_mut().into_iter().zip([change]).for_each(|(d, f)| f(d)))
    }

    /// Gives that device what a recording knows of it.
    pub fn holding(self, backlog: u64) -> Self {
        let backlog = Some(Backlog { bytes: Bytes::mib(backlog), is_exact: true });
        self.that(|d| (d.backlog, d.speed) = (backlog, d.writing))
    }

    pub fn waiter(self, name: &str, wait: Wait, device: &str) -> Self {
        let unit = Some(format!("{name}.service"));
        let process = Process { pid: 9, name: name.into(), unit, arguments: None };
        self.with(|t| {
            t.waiters.push(Waiter { process, wait, device: Some(device.into()), paused: None })
        })
    }
}

/// Inputs that start together.
pub fn timeline(inputs: &[&[(usize, Row)]]) -> Timeline {
    let mut all = Timeline::default();
    for (input, runs) in (0..).zip(inputs) {
        all.inputs.push(Input { format: "table", clock: Clock::Full, ..Input::default() });
        let mut time = Time(0);
        let rows = runs.iter().flat_map(|(count, row)| std::iter::repeat_n(row, *count));
        for (line, row) in (1..).zip(rows) {
            time = time + row.0.interval;
            all.ticks.push(Tick { time, origin: Origin { input, line }, ..row.0.clone() });
        }
    }
    all.ticks.sort_by_key(|tick| tick.time);
    all
}

pub fn table(runs: &[(usize, Row)]) -> Timeline {
    timeline(&[runs])
}

pub fn recording(runs: &[(usize, Row)]) -> Timeline {
    let mut all = table(runs);
    all.inputs[0].format = "recording";
    all
}

pub fn set(mut timeline: Timeline, settings: &[(&str, u64)]) -> Timeline {
    let settings = settings.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    timeline.machine.settings.extend(settings);
    timeline
}

pub fn found(id: &str, timeline: &Timeline) -> Option<Finding> {
    diagnose(timeline).findings.into_iter().find(|finding| finding.id == id)
}
