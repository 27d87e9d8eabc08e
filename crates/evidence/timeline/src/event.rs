//! Things that logs report, as opposed to counters.

use std::time::Duration;

use unstall_core::Bytes;

use crate::{DatabaseCounters, Origin, Time};

/// Something that was logged.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// When it was logged, if the log says.
    pub time: Option<Time>,
    /// Where.
    pub origin: Origin,
    /// What.
    pub what: What,
}

/// The kinds of event. None of them holds SQL text.
#[derive(Clone, Debug, PartialEq)]
pub enum What {
    /// A PostgreSQL checkpoint or restartpoint ended.
    Checkpoint(Checkpoint),
    /// PostgreSQL warned that two checkpoints were only this far apart.
    CheckpointsTooFrequent(Duration),
    /// A statement took this long.
    SlowStatement(Duration),
    /// A reading of PostgreSQL's statistics views.
    DatabaseCounters(DatabaseCounters),
    /// The kernel reported a task that had been blocked for long.
    HungTask(HungTask),
    /// The kernel reported an I/O error, a timeout or a reset.
    DeviceError {
        /// The device, if the message names one.
        device: Option<String>,
    },
}

/// A finished checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// Whether it was a standby's restartpoint.
    pub is_restartpoint: bool,
    /// Why it started, if that line was seen.
    pub trigger: Option<Trigger>,
    /// The buffers that it wrote.
    pub buffers: u64,
    /// Its write phase, which is spread out on purpose.
    pub write: Duration,
    /// Its sync phase.
    pub sync: Duration,
    /// All of it.
    pub total: Duration,
    /// The files that it synced.
    pub files: Option<u64>,
    /// The longest sync of one file.
    pub longest: Option<Duration>,
    /// The WAL written since the previous one.
    pub distance: Option<Bytes>,
}

/// Why a checkpoint started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// `checkpoint_timeout`.
    Time,
    /// The amount of WAL.
    Wal,
    /// A command, a backup, a shutdown or the end of recovery.
    Demand,
}

/// A task that the kernel found blocked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HungTask {
    /// Its name.
    pub name: String,
    /// Its id.
    pub pid: Option<u32>,
    /// For at least how long.
    pub blocked: Option<Duration>,
    /// The functions on its stack, innermost first. Guesses are left out unless all of them are.
    pub frames: Vec<String>,
}
