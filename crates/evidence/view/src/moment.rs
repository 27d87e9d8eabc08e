//! One tick, with what the ticks before it have taught.

use std::cmp::Reverse;
use std::sync::Arc;

use unstall_diagnose::{Culprit, Stall, StallDetector};
use unstall_text::Clock;
use unstall_timeline::raw::Sample;
use unstall_timeline::{Deriver, DeviceTick, Machine, Process, Tick, Wait, Waiter};

const KERNEL_THREADS: [&str; 5] = ["kworker/", "jbd2/", "xfsaild/", "btrfs-", "kswapd"];

/// Whether it is named like one of the kernel's threads for write-back. Good only for ordering.
pub(crate) fn is_kernel(process: &Process) -> bool {
    KERNEL_THREADS.iter().any(|name| process.name.starts_with(name))
}

/// Everything that is shown of one tick.
#[derive(Clone, Debug, Default)]
pub struct Moment {
    /// The machine as it was then.
    pub machine: Arc<Machine>,
    /// Levels and rates.
    pub tick: Tick,
    /// The stalls that may still be going on.
    pub open: Vec<Stall>,
    /// The stalls that this tick has shown to be over.
    pub ended: Vec<Stall>,
    /// Who built the backlog of which device, most first.
    pub culprits: Vec<(Arc<str>, Culprit)>,
}

impl Moment {
    /// The machine's own clock.
    pub fn clock(&self) -> Clock {
        Clock::new(self.machine.utc_offset_s)
    }

    /// The stall on `device`, if this very tick is part of one.
    pub fn stall(&self, device: &str) -> Option<&Stall> {
        self.open.iter().find(|stall| *stall.device == *device && stall.end == self.tick.time)
    }

    /// The device that matters most: one that is stalled, or else has most to do.
    pub fn focus(&self) -> Option<&DeviceTick> {
        self.tick.devices.iter().filter(|device| !device.is_member).min_by_key(|device| {
            let is_stalled = self.stall(&device.name).is_some();
            let time = device.backlog_time().map(|time| time.as_secs()).unwrap_or(0);
            let bytes = device.backlog.unwrap_or_default().bytes
                + device.writing.unwrap_or_default().over(self.tick.interval);
            Reverse((is_stalled, time, bytes, self.mounts(&device.name).next().is_some()))
        })
    }

    /// Who is blocked: first those on `device`, and programs before the threads that work for them.
    pub fn waiters(&self, device: Option<&str>) -> Vec<&Waiter> {
        let mut waiters: Vec<_> = self.tick.waiters.iter().collect();
        waiters.sort_by_key(|waiter| {
            let is_elsewhere = waiter.device.as_deref().is_some_and(|on| Some(on) != device);
            let is_kernel = is_kernel(&waiter.process);
            // The writer's own wait is the least news.
            let is_throttled = waiter.wait == Wait::Throttled;
            (is_elsewhere, is_kernel, is_throttled, waiter.wait, waiter.process.pid)
        });
        waiters
    }

    pub(crate) fn label<'a>(&'a self, device: &'a str) -> &'a str {
        self.machine.device(device).and_then(|info| info.label.as_deref()).unwrap_or(device)
    }

    pub(crate) fn mounts(&self, device: &str) -> impl Iterator<Item = &str> {
        let mounts = self.machine.device(device).into_iter().flat_map(|info| &info.mounts);
        mounts.map(|mount| mount.point.as_str())
    }
}

/// Turns the samples of one source, in order, into moments.
#[derive(Debug, Default)]
pub struct Follower {
    machine: Arc<Machine>,
    deriver: Deriver,
    detector: StallDetector,
}

impl Follower {
    /// The moment that ends at `sample`.
    pub fn push(&mut self, machine: &Arc<Machine>, sample: Sample) -> Moment {
        if !Arc::ptr_eq(machine, &self.machine) && *machine != self.machine {
            self.deriver.describe(machine);
            self.machine = machine.clone();
        }
        let tick = self.deriver.push(sample);
        let ended = self.detector.push(&tick);
        let mut culprits = Vec::new();
        for device in &tick.devices {
            let known = self.detector.culprits(&device.name).iter();
            culprits.extend(known.map(|culprit| (device.name.clone(), culprit.clone())));
        }
        culprits.sort_by_key(|(_, culprit)| Reverse(culprit.dirtied));
        let open = self.detector.open().to_vec();
        Moment { machine: self.machine.clone(), tick, open, ended, culprits }
    }
}
