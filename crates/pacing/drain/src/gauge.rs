//! How much is left, and how long it will take.

use std::time::Duration;

use unstall_core::file_system::Family;
use unstall_core::{Bytes, Rate, Speed};
use unstall_host::Root;
use unstall_host::backing::{Account, has_memory_cgroups, sums_cgroups};
use unstall_host::block::resolve::Bdi;
use unstall_host::block::{Disk, Meter};
use unstall_host::memory::Unwritten;

use crate::Target;

/// After this long without a finished write, the last speed says nothing.
const STALL: Duration = Duration::from_secs(3);
/// Samples are shrunk by this factor, which lengthens the estimate's memory to about 1.6 s.
const CALM: f64 = 0.25;

/// Whose data a figure counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only what was asked about.
    Own,
    /// The whole machine's.
    Host,
}

/// An amount, and whose it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Figure {
    /// The amount.
    pub bytes: Bytes,
    /// Whose.
    pub scope: Scope,
}

/// How far a target has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The backlog.
    pub left: Option<Figure>,
    /// What the disk has finished since the start or, without counters, what the backlog has lost.
    pub done: Bytes,
    /// Unknown before the first write, and while the device finishes none.
    pub speed: Option<Rate>,
    /// Whether `done` and `speed` come from the disk's counters, rather than from `left`.
    pub is_counted: bool,
}

impl Progress {
    /// At the present speed.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.speed?.time_for(self.left?.bytes))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub left: Option<Figure>,
    /// The disk's counter.
    pub written: Option<Bytes>,
}

#[derive(Debug)]
pub struct Gauge {
    root: Root,
    meter: Option<Meter>,
    /// Backing devices that between them count all of the target's backlog, or none.
    accounts: Vec<String>,
}

impl Gauge {
    pub fn new(root: &Root, target: &Target) -> Self {
        let meter = target.stack.disks.first().and_then(|name| Disk::named(root, name)?.meter());
        Self { root: root.clone(), meter, accounts: accounts(root, target).unwrap_or_default() }
    }

    pub fn read(&self) -> Reading {
        let each =
            self.accounts.iter().map(|name| Some(Account::read(&self.root, name)?.backlog()));
        let left = match each.sum::<Option<Bytes>>().filter(|_| !self.accounts.is_empty()) {
            Some(bytes) => Some(Figure { bytes, scope: Scope::Own }),
            None => Unwritten::read(&self.root)
                .ok()
                .map(|all| Figure { bytes: all.backlog(), scope: Scope::Host }),
        };
        Reading { left, written: self.meter.as_ref().and_then(|meter| Some(meter.read()?.written)) }
    }
}

fn accounts(root: &Root, target: &Target) -> Option<Vec<String>> {
    let has = |kinds: &[&str]| target.mounts.iter().any(|m| kinds.contains(&m.fs_type.as_str()));
    // These keep their backlog in another account than their disk's.
    let elsewhere = [Family::Btrfs, Family::FuseBlock, Family::OwnCache];
    if target.mounts.iter().any(|mount| elsewhere.contains(&mount.family())) {
        return None;
    }
    // A server's mount has an account of its own. On NFS it counts data until that is committed.
    if let Some(mount) = target.mounts.first().filter(|mount| mount.family().is_network()) {
        let Bdi::Own(name) = Bdi::of(root, mount)? else { return None };
        return Some(vec![name]);
    }
    let is_fat = has(&["vfat", "exfat"]) && !has(&["ext2", "ext3", "ext4", "f2fs", "xfs"]);
    let account = |disk: &String| {
        let name: String = root.value(format!("sys/block/{disk}/dev"))?;
        // FAT's data is never charged to a cgroup.
        (sums_cgroups(root, &name) || is_fat || !has_memory_cgroups(root)).then_some(name)
    };
    target.stack.disks.iter().map(account).collect()
}

/// Turns readings into progress.
#[derive(Debug)]
pub struct Tracker {
    last: Reading,
    done: Bytes,
    speed: Speed,
    since_write: Duration,
    lowest: Option<Bytes>,
    /// For how long the target has shown no sign of getting anywhere.
    pub stuck: Duration,
}

impl Tracker {
    pub fn new(first: Reading) -> Self {
        Self {
            last: first,
            done: Bytes::ZERO,
            speed: Speed::default(),
            since_write: Duration::ZERO,
            lowest: first.left.map(|left| left.bytes),
            stuck: Duration::ZERO,
        }
    }

    pub fn record(&mut self, now: Reading, passed: Duration) {
        let counted = self.last.written.zip(now.written).map(|(before, after)| after - before);
        let lost = self.last.left.zip(now.left).map(|(before, after)| before.bytes - after.bytes);
        let bytes = counted.or(lost).unwrap_or_default();
        self.since_write += passed;
        if bytes > Bytes::ZERO {
            self.speed.record_weighted(bytes, self.since_write, CALM);
            self.since_write = Duration::ZERO;
        }
        // Others make a host-wide backlog rise and fall for ever, but not fall to new lows.
        let left = now.left.map(|left| left.bytes);
        let is_moving = left < self.lowest || counted > Some(Bytes::ZERO);
        self.stuck = if is_moving { Duration::ZERO } else { self.stuck + passed };
        self.lowest = self.lowest.min(left);
        self.done += bytes;
        self.last = now;
    }

    pub fn progress(&self) -> Progress {
        let speed = self.speed.get().filter(|_| self.since_write < STALL);
        Progress {
            left: self.last.left,
            done: self.done,
            speed,
            is_counted: self.last.written.is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Plan;
    use crate::fixture::machine;

    const SECOND: Duration = Duration::from_secs(1);

    fn reading(left: u64, written: Option<u64>) -> Reading {
        let left = Some(Figure { bytes: Bytes::mib(left), scope: Scope::Host });
        Reading { left, written: written.map(Bytes::mib) }
    }

    #[test]
    fn time_left_follows_the_disk_and_is_withdrawn_in_a_stall() {
        let mut tracker = Tracker::new(reading(100, Some(500)));
        assert_eq!(tracker.progress().time_left(), None);
        (1..=4).for_each(|n| tracker.record(reading(100 - 10 * n, Some(500 + 10 * n)), SECOND));
        assert_eq!(tracker.progress().time_left().unwrap().as_secs_f64().round(), 6.0);
        (0..3).for_each(|_| tracker.record(reading(60, Some(540)), SECOND));
        assert_eq!((tracker.progress().time_left(), tracker.done), (None, Bytes::mib(40)));
    }

    #[test]
    fn other_writers_do_not_make_a_dead_mount_look_alive() {
        let mut tracker = Tracker::new(reading(50, None));
        for left in [40, 90, 45, 90, 41] {
            tracker.record(reading(left, None), SECOND);
        }
        assert_eq!(tracker.stuck, 4 * SECOND);
    }

    #[test]
    fn a_figure_is_the_devices_own_only_when_the_kernel_counts_all_of_it() {
        let memory = ("proc/meminfo", "Dirty: 900 kB\nWriteback: 100 kB\n");
        let text = "BdiWriteback: 4 kB\nBdiReclaimable: 8 kB\nBdiDirtyThresh: 0\nBdiWritten: 0";
        let stats = ("sys/kernel/debug/bdi/8:0/stats", text);
        let cgroups = ("proc/cgroups", "memory\t0\t57\t1\n");
        let summed = ("sys/kernel/debug/bdi/8:0/wb_stats", "");
        for (files, kib, scope) in [
            (&[memory][..], 1000, Scope::Host),
            (&[memory, stats], 12, Scope::Own),
            (&[memory, stats, cgroups], 1000, Scope::Host),
            (&[memory, stats, cgroups, summed], 12, Scope::Own),
        ] {
            let (_keep, root) = machine(files);
            let sda = &Plan::everything(&root).unwrap().targets[1];
            let left = Gauge::new(&root, sda).read().left;
            assert_eq!(left, Some(Figure { bytes: Bytes::kib(kib), scope }), "{files:?}");
        }
        let (_keep, root) = machine(&[memory, cgroups, ("sys/kernel/debug/bdi/0:40/stats", text)]);
        let plan = Plan::everything(&root).unwrap();
        let nfs = plan.targets.iter().find(|target| target.name == "nfs").unwrap();
        let own = Figure { bytes: Bytes::kib(12), scope: Scope::Own };
        assert_eq!(Gauge::new(&root, nfs).read().left, Some(own));
    }
}
