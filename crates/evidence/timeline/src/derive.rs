//! From raw samples to ticks. Live views and replays both go through here.

mod apportion;
mod database;
mod rates;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use unstall_core::{Bytes, Speed};

use self::apportion::{Claim, apportion};
use self::database::DatabaseDeriver;
use crate::raw::{self, Sample};
use crate::{Backlog, DeviceKind, DeviceTick, Machine, Origin, Tick};

/// Samples are far apart and noisy, so each counts for this part of its time in the speed estimate.
const SPEED_WEIGHT: f64 = 0.2;
/// A device that is busy for less of an interval has not shown what it can do.
const BUSY_MIN: f32 = 0.5;
/// Nor has one that writes this little in an interval, unless a backlog waits for it.
const BULK_MIN: Bytes = Bytes::mib(1);
/// A device that has never been busy for long is judged by a burst of this size.
const BURST_MIN: Bytes = Bytes::mib(4);
/// Smaller requests with nothing queued behind them are commits, which show latency and not speed.
const BULK_REQUEST_MIN: Bytes = Bytes::kib(64);

/// Writers can be reported this much later than their writes.
const UNEXPLAINED_MIN: Duration = Duration::from_millis(900);
/// No machine runs this long, so a longer time is damage. Sums of shorter ones cannot overflow.
const LIFETIME: Duration = Duration::from_secs(1000 * 365 * 86_400);

/// Turns samples, in order, into ticks.
#[derive(Debug, Default)]
pub struct Deriver {
    boot: Option<String>,
    /// Devices that only serve others.
    members: HashSet<Arc<str>>,
    /// Devices that keep no account of their own, and so have only that of their members.
    beneath: HashMap<Arc<str>, Vec<Arc<str>>>,
    previous: Option<Sample>,
    learned: HashMap<Arc<str>, Learned>,
    /// The part of the backlog that waits for no device that is known.
    resting: Bytes,
    count: u64,
    database: DatabaseDeriver,
}

#[derive(Clone, Copy, Debug, Default)]
struct Learned {
    speed: Speed,
    /// What writers were seen to send it, less what it has written.
    claimed: Bytes,
    /// For how long it has written what no writer was seen to send it.
    unexplained: Duration,
    was_busy: bool,
}

impl Deriver {
    /// Call this before the first sample, and whenever the machine has changed.
    pub fn describe(&mut self, machine: &Machine) {
        if self.boot != machine.boot {
            *self = Self { boot: machine.boot.clone(), count: self.count, ..Self::default() };
        }
        let stacks = || machine.devices.iter().filter(|device| !device.members.is_empty());
        self.members = stacks().flat_map(|stack| stack.members.iter().cloned()).collect();
        for device in machine.devices.iter().filter(|device| !device.mounts.is_empty()) {
            self.members.remove(&device.name);
        }
        let stacks = stacks().filter(|stack| stack.kind != DeviceKind::Loop);
        self.beneath = stacks.map(|stack| (stack.name.clone(), stack.members.clone())).collect();
        self.learned.retain(|name, _| machine.device(name).is_some());
    }

    /// The tick that ends at `sample`. The first has levels, and no rates.
    pub fn push(&mut self, sample: Sample) -> Tick {
        let follows = |then: &Sample| then.uptime < sample.uptime && sample.uptime <= LIFETIME;
        let previous = self.previous.take().filter(follows);
        let interval = previous.as_ref().map_or(Duration::ZERO, |then| sample.uptime - then.uptime);
        let host = rates::host(&sample.host, previous.as_ref().map(|then| &then.host), interval);
        let earlier = previous.as_ref().map_or(&[][..], |then| &then.devices);
        let mut devices = Vec::with_capacity(sample.devices.len());
        for (index, now) in sample.devices.iter().enumerate() {
            let is_same = |then: &&raw::Device| then.name == now.name;
            let then = earlier.get(index).filter(is_same).or_else(|| earlier.iter().find(is_same));
            let is_member = self.members.contains(&now.name);
            devices.push(DeviceTick { is_member, ..rates::device(now, then, interval) });
        }
        self.lift_busy_time(&mut devices);

        let served = previous.as_ref().and_then(|then| then.nfs_server.as_ref());
        let nfs_server = sample.nfs_server.as_ref().zip(served);
        let nfs_server = nfs_server.map(|(now, then)| Box::new(now.since(then)));

        let was_flushing = previous.and_then(|then| then.host.writeback) >= Some(BULK_MIN);
        let is_flushing = host.writeback >= Some(BULK_MIN);
        let mut claims = Vec::with_capacity(devices.len());
        for device in &mut devices {
            let sent = sample.writers.iter().filter(|w| w.device.as_ref() == Some(&device.name));
            let sent = sent.map(|writer| writer.dirtied).sum();
            let learned = self.learned.entry(device.name.clone()).or_default();
            let written = device.writing.unwrap_or_default().over(interval);
            learned.unexplained = match sent + learned.claimed < written.scale(0.25) {
                true => learned.unexplained.saturating_add(interval),
                false => Duration::ZERO,
            };
            let is_unexplained = learned.unexplained >= UNEXPLAINED_MIN;
            let load = learned.update(device, sent, interval, was_flushing, is_flushing);
            claims.push(Claim {
                known: device.backlog,
                claimed: learned.claimed,
                load,
                is_unexplained,
            });
            device.speed = learned.speed.get();
        }
        if let Some(total) = host.backlog() {
            self.share_out(total, &mut claims, &mut devices);
        }

        if interval.is_zero() {
            // Nothing is known yet of what the devices are doing.
            self.resting = Bytes::ZERO;
        }
        self.count += 1;
        let database = sample.database.as_ref().map(|now| self.database.push(now, interval).into());
        let (time, origin) = (sample.time, Origin { input: 0, line: self.count });
        let Sample { uptime, host: counters, devices: raw, writers, waiters, cgroups, .. } = sample;
        let kept = Sample { uptime, host: counters, devices: raw, ..Sample::default() };
        self.previous = Some(Sample { nfs_server: sample.nfs_server, ..kept });
        Tick {
            time,
            interval,
            origin,
            host,
            devices,
            writers,
            waiters,
            cgroups,
            database,
            nfs_server,
        }
    }

    /// A stack is as busy as its busiest member. md and btrfs do not always say so themselves.
    fn lift_busy_time(&self, devices: &mut [DeviceTick]) {
        if self.beneath.is_empty() {
            return;
        }
        let busy: HashMap<_, _> = devices.iter().map(|d| (d.name.clone(), d.busy)).collect();
        for device in devices.iter_mut().filter(|device| device.writing.is_some_and(|w| w.0 > 0)) {
            for member in self.beneath.get(&device.name).into_iter().flatten() {
                let below = busy.get(member).copied().flatten();
                if below > device.busy {
                    device.busy = below;
                }
            }
        }
    }

    /// A disk can hold both a file system and a stack. What the stack writes is not its own load.
    fn discount_stacks(&self, claims: &mut [Claim], devices: &[DeviceTick]) {
        for (stack, members) in &self.beneath {
            let shared = members.iter().filter(|member| !self.members.contains(*member));
            for at in shared.filter_map(|member| devices.iter().position(|d| d.name == *member)) {
                let above = devices.iter().find(|d| d.name == *stack).and_then(|d| d.writing);
                let part =
                    above.zip(devices[at].writing).map(|(a, all)| a.0 as f32 / all.0.max(1) as f32);
                claims[at].load *= (1.0 - part.unwrap_or(0.0)).max(0.0);
            }
        }
    }

    fn share_out(&mut self, total: Bytes, claims: &mut [Claim], devices: &mut [DeviceTick]) {
        for (claim, _) in claims.iter_mut().zip(&*devices).filter(|(_, device)| device.is_member) {
            *claim = Claim::default();
        }
        self.discount_stacks(claims, devices);
        let shares = apportion(total, claims, &mut self.resting);
        for ((device, claim), bytes) in devices.iter_mut().zip(claims).zip(shares) {
            if let Some(learned) = self.learned.get_mut(&device.name) {
                learned.claimed = claim.claimed;
            }
            let estimate = Backlog { bytes, is_exact: false };
            device.backlog = Some(device.backlog.unwrap_or(estimate)).filter(|_| !device.is_member);
        }
    }
}

impl Learned {
    /// Takes in an interval, and returns the part of it that the device spent on a backlog.
    fn update(
        &mut self,
        device: &DeviceTick,
        sent: Bytes,
        interval: Duration,
        was_flushing: bool,
        is_flushing: bool,
    ) -> f32 {
        let written = device.writing.unwrap_or_default().over(interval);
        self.claimed = self.claimed + sent - written;
        let requests = device.writes_per_s.map(|rate| f64::from(rate) * interval.as_secs_f64());
        let is_large =
            written >= BULK_MIN && written >= BULK_REQUEST_MIN.scale(requests.unwrap_or(0.0));
        let is_deep =
            (was_flushing || is_flushing) && device.queue.is_none_or(|queue| queue >= 2.0);
        let is_writing = written > Bytes::ZERO && device.writing >= device.reading;
        // Without a queue to look at, it was busy throughout if data was under way at both ends.
        let steady = f32::from(was_flushing && is_flushing && self.was_busy);
        let busy = device.busy.map_or(steady, |busy| busy.0);
        self.was_busy = is_writing;
        if !(is_writing && (is_large || is_deep)) {
            return 0.0;
        }
        if busy >= BUSY_MIN || (self.speed.get().is_none() && written >= BURST_MIN && busy > 0.0) {
            self.speed.record_weighted(written, interval.mul_f64(busy.into()), SPEED_WEIGHT);
        }
        device.busy.map_or(1.0, |busy| busy.0)
    }
}
