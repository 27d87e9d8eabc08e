//! Everything that is known of one incident, from any mix of inputs.

use std::collections::BTreeMap;

use crate::{Capture, Event, Machine, Origin, Tick};

/// What the rules read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    /// Where it all came from; [`Origin::input`] is an index into this.
    pub inputs: Vec<Input>,
    /// The machine, as far as any input describes it.
    pub machine: Machine,
    /// The line that each of the machine's settings was read from.
    pub setting_origins: BTreeMap<String, Origin>,
    /// The operating system, if any input shows it.
    pub system: Option<System>,
    /// The database, if any input shows one.
    pub database: Database,
    /// In order of time. Each holds only what its own input says, and inputs are interleaved.
    pub ticks: Vec<Tick>,
    /// In order of time, those without one first.
    pub events: Vec<Event>,
    /// What had to be assumed, and what was not believed.
    pub notes: Vec<Note>,
    /// The NFS traffic in packet captures.
    pub captures: Vec<Capture>,
}

/// One format in one file. A file that holds several tools' output is several inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Input {
    /// As the user gave it; `-` for stdin.
    pub path: String,
    /// Such as `vmstat` or `recording`.
    pub format: &'static str,
    /// The rows, samples or messages that were understood.
    pub records: u64,
    /// The lines that were not.
    pub skipped_lines: u64,
    /// What its times are worth.
    pub clock: Clock,
}

/// What the times of an input are worth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clock {
    /// It has none. Its ticks are evenly spaced from an arbitrary start, and align with nothing.
    #[default]
    None,
    /// It has times of day, and its date is borrowed or arbitrary.
    TimeOfDay,
    /// It has dates and times.
    Full,
}

/// An operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// Linux.
    Linux,
    /// FreeBSD.
    FreeBsd,
}

/// A PostgreSQL server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Database {
    /// The oldest major version that fits what was seen, as `(9, 5)` or `(17, 0)`.
    pub version_min: Option<(u16, u16)>,
    /// The newest.
    pub version_max: Option<(u16, u16)>,
    /// The managed service that runs it, where there is no shell.
    pub service: Option<&'static str>,
}

/// A remark on how an input was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// Where; line 0 is the input as a whole.
    pub origin: Origin,
    /// A sentence. One that states an assumption names the flag that overrides it.
    pub text: String,
}
