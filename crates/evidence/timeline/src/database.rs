//! What a PostgreSQL server says of itself. Recordings store fields by position: add at the end.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unstall_core::{Bytes, Rate};

use crate::{Settings, Time};

/// A server, and how it is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DatabaseInfo {
    /// As in `server_version_num`, such as 150004.
    pub version: Option<u32>,
    /// By lower-case name, as postgresql.conf has them (`1GB`, `5min`, `on`), without quotes.
    /// Only those that bear on writing, so none holds a secret.
    pub settings: Settings,
    /// The managed service that runs it, where there is no `ALTER SYSTEM`.
    pub service: Option<String>,
    /// Whether it runs on this machine, so that the kernel's figures are about its disks.
    pub is_local: Option<bool>,
    /// The device that holds its data.
    pub data_device: Option<Arc<str>>,
    /// The device that holds its WAL.
    pub wal_device: Option<Arc<str>>,
    /// The limit on its cgroup's memory, as in a container.
    pub memory_limit: Option<Bytes>,
}

impl DatabaseInfo {
    /// Such as `PostgreSQL 15`.
    pub fn title(&self) -> String {
        match self.version {
            Some(number @ 100_000..) => format!("PostgreSQL {}", number / 10_000),
            Some(number) => format!("PostgreSQL {}.{}", number / 10_000, number / 100 % 100),
            None => "PostgreSQL".into(),
        }
    }
}

/// PostgreSQL's write statistics, since they were last reset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DatabaseCounters {
    /// Checkpoints started by the timer.
    pub timed: Option<u64>,
    /// Those started by WAL or on demand.
    pub requested: Option<u64>,
    /// Their write phases, summed.
    pub write_time: Option<Duration>,
    /// Their sync phases, summed.
    pub sync_time: Option<Duration>,
    /// Buffers written by checkpoints.
    pub by_checkpoints: Option<u64>,
    /// By the background writer.
    pub by_background_writer: Option<u64>,
    /// Times that it stopped at its limit.
    pub background_writer_stops: Option<u64>,
    /// Buffers written by backends.
    pub by_backends: Option<u64>,
    /// Times that a backend had to sync a file itself.
    pub backend_syncs: Option<u64>,
    /// Buffers written by VACUUM, which `by_backends` includes.
    pub by_vacuum: Option<u64>,
    /// WAL written in the same time.
    pub wal: Option<Bytes>,
    /// How long ago they were reset.
    pub age: Option<Duration>,
}

/// One reading of a server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DatabaseSample {
    /// Its statistics.
    pub counters: DatabaseCounters,
    /// Level: what its checkpointer is doing.
    pub phase: Option<Phase>,
    /// Level: how many VACUUMs run.
    pub vacuums: Option<u32>,
    /// When it was read, since this machine booted. Rates are taken over this.
    pub uptime: Duration,
    /// Its latest start or reset of statistics. Readings that differ in this give no rates.
    pub unbroken_since: Option<Time>,
    /// How far its WAL is written or, on a standby, replayed.
    pub wal_position: Option<Bytes>,
    /// The size of a buffer.
    pub buffer: Option<Bytes>,
}

/// What the checkpointer is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// Writing buffers, spread out on purpose.
    Writing,
    /// Waiting for files to be synced.
    Syncing,
    /// Nothing.
    #[default]
    #[serde(other)]
    Idle,
}

impl Phase {
    /// One word.
    pub fn name(self) -> &'static str {
        match self {
            Self::Writing => "writing",
            Self::Syncing => "syncing",
            Self::Idle => "idle",
        }
    }
}

/// A server during one interval.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DatabaseTick {
    /// What its checkpointer is doing at the end.
    pub phase: Option<Phase>,
    /// How many VACUUMs run at the end.
    pub vacuums: Option<u32>,
    /// WAL written.
    pub wal: Option<Rate>,
    /// Data written by checkpoints.
    pub by_checkpoints: Option<Rate>,
    /// By the background writer.
    pub by_background_writer: Option<Rate>,
    /// By backends, VACUUM included.
    pub by_backends: Option<Rate>,
    /// By VACUUM.
    pub by_vacuum: Option<Rate>,
    /// The sync phase of a checkpoint that ended in the interval.
    pub synced_for: Option<Duration>,
}
