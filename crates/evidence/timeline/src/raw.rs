//! Counters as the kernel gives them. Recordings store fields by position, so add them at the end.
//!
//! A field counts up from boot unless it says that it is a level, or that it covers the time since
//! the previous sample.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unstall_core::Bytes;
use unstall_core::diskstats::DiskStats;

use crate::{DatabaseSample, NfsMount, NfsServer, Process, Time, Waiter};

/// One reading of everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// By the wall clock, which can jump.
    pub time: Time,
    /// Since boot. Rates are taken over this.
    pub uptime: Duration,
    /// The whole machine.
    pub host: Host,
    /// Every device of the [`Machine`](crate::Machine), in its order.
    pub devices: Vec<Device>,
    /// The processes that have dirtied most since the previous sample.
    pub writers: Vec<Writer>,
    /// Processes that are blocked now, or were throttled since the previous sample.
    pub waiters: Vec<Waiter>,
    /// The cgroups of those, and of earlier writers while they have a backlog.
    pub cgroups: Vec<Cgroup>,
    /// The latest reading of the database, if it has answered since the previous sample.
    pub database: Option<Box<DatabaseSample>>,
    /// The NFS server, if this machine runs one.
    pub nfs_server: Option<Box<NfsServer>>,
}

/// The whole machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// Level: waiting to be sent to a device.
    pub dirty: Option<Bytes>,
    /// Level: sent, and not finished.
    pub writeback: Option<Bytes>,
    /// Level: where background write-back starts.
    pub background_threshold: Option<Bytes>,
    /// Level: where writers stop altogether.
    pub limit: Option<Bytes>,
    /// Level: `MemAvailable`.
    pub available: Option<Bytes>,
    /// Level: tasks that wait for I/O.
    pub blocked: Option<u32>,
    /// Dirtied in the page cache.
    pub dirtied: Option<Bytes>,
    /// Written back from the page cache.
    pub cleaned: Option<Bytes>,
    /// Asked of block devices.
    pub read: Option<Bytes>,
    /// Submitted to block devices.
    pub written: Option<Bytes>,
    /// Read from swap.
    pub swapped_in: Option<Bytes>,
    /// Written to swap.
    pub swapped_out: Option<Bytes>,
    /// Time in which some task waited for I/O.
    pub io_pressure_some: Option<Duration>,
    /// Time in which every task with work to do did.
    pub io_pressure_full: Option<Duration>,
    /// Time in which some task waited for memory.
    pub memory_pressure_some: Option<Duration>,
    /// The processors' time.
    pub cpu: Option<Cpu>,
    /// Since tracing began: samples whose pauses are unknown because the trace lost some.
    pub trace_overruns: Option<u64>,
}

/// The time of all processors, in the kernel's ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cpu {
    /// In programs.
    pub user: u64,
    /// In the kernel, interrupts included.
    pub system: u64,
    /// Idle with nothing waiting.
    pub idle: u64,
    /// Idle while a task waited for I/O.
    pub iowait: u64,
    /// Taken by the hypervisor.
    pub steal: u64,
}

/// One device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// As in its [`DeviceInfo`](crate::DeviceInfo).
    pub name: Arc<str>,
    /// Data that has been read.
    pub read: Option<Bytes>,
    /// Data that has been written.
    pub written: Option<Bytes>,
    /// For a block device.
    pub queue: Option<Queue>,
    /// The kernel's own account, which takes root.
    pub backing: Option<Backing>,
    /// Since the previous sample: how long writers to it were paused, summed. Takes root.
    pub paused: Option<Duration>,
    /// For an NFS mount.
    pub nfs: Option<Box<NfsMount>>,
}

impl Device {
    /// Takes in the counters of a block device.
    #[doc(hidden)]
    pub fn set_counters(&mut self, stats: &DiskStats) {
        (self.read, self.written, self.queue) = (stats.read, stats.written, Queue::of(stats));
    }
}

/// A block device's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// Finished reads.
    pub reads: u64,
    /// Their time, summed.
    pub read_time: Duration,
    /// Finished writes.
    pub writes: u64,
    /// Their time, summed.
    pub write_time: Duration,
    /// Finished cache flushes; counted since Linux 5.5.
    pub flushes: Option<u64>,
    /// Their time, summed.
    pub flush_time: Duration,
    /// Level: requests that have not finished.
    pub in_flight: u64,
    /// Time with any request in flight.
    pub busy: Duration,
    /// That time, weighted by their number.
    pub weighted: Duration,
}

impl Queue {
    fn of(stats: &DiskStats) -> Option<Self> {
        Some(Self {
            reads: stats.reads?,
            read_time: stats.read_time?,
            writes: stats.writes?,
            write_time: stats.write_time?,
            flushes: stats.flushes,
            flush_time: stats.flush_time.unwrap_or_default(),
            in_flight: stats.in_flight?,
            busy: stats.busy?,
            weighted: stats.weighted?,
        })
    }
}

/// What the kernel's write-back knows of a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Backing {
    /// Level.
    pub dirty: Bytes,
    /// Level.
    pub writeback: Bytes,
    /// Level: its share of the host's limit.
    pub limit: Bytes,
    /// Written back to it.
    pub cleaned: Bytes,
}

/// A process that has dirtied something.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Writer {
    /// Who.
    pub process: Process,
    /// Since the previous sample, less what it deleted unwritten.
    pub dirtied: Bytes,
    /// Where most of it seems to have gone.
    pub device: Option<Arc<str>>,
    /// A few of the files that it has open for writing, likeliest first.
    pub files: Vec<String>,
}

/// A control group. All levels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cgroup {
    /// Its unit or container, as in [`Process::unit`].
    pub name: String,
    /// Waiting to be sent to a device.
    pub dirty: Bytes,
    /// Sent, and not finished.
    pub writeback: Bytes,
    /// The tightest memory limit on it.
    pub memory_limit: Option<Bytes>,
}
