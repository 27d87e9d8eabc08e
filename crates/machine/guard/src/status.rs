//! What guard is doing and has done, for `unstall status`.

mod client;
mod recorded;
mod server;
mod socket;
#[cfg(test)]
mod tests;
mod view;

use serde::{Deserialize, Serialize};
use unstall_core::{Bytes, Rate};
use unstall_flood::{Flood, Totals};

pub use self::client::ask;
pub(crate) use self::recorded::{FLIGHT_FILE, FLIGHT_RUN_DIR};
pub use self::recorded::{Recorded, recorded, to_record};
pub use self::server::StatusServer;
pub use crate::reads::{ReadFlood, ReadFloods, Reader};

/// A running guard at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// Its process.
    pub pid: u32,
    /// When it started, in milliseconds since 1970.
    pub started_ms: i64,
    /// When it last looked at the host, likewise.
    pub sampled_ms: i64,
    /// The devices that it guards.
    pub devices: Vec<DeviceStatus>,
    /// The latest floods, oldest first, with those that are going on.
    pub floods: Vec<Flood>,
}

/// One guarded device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceStatus {
    /// The kernel's name for it.
    pub name: String,
    /// Where it is mounted, first.
    pub mount: Option<String>,
    /// How fast it writes, once that is known.
    pub speed: Option<Rate>,
    /// What it has yet to write.
    pub backlog: Option<Bytes>,
    /// What guard does there.
    pub mode: Mode,
    /// Why it is not paced, or what pacing lacks there. Each is a phrase that names no file.
    pub notes: Vec<String>,
    /// The cap that guard has set.
    pub cap: Option<Bytes>,
    /// Whether guard has shortened its queue.
    pub is_queue_short: bool,
    /// Since guard began to guard it.
    pub totals: Totals,
    /// Likewise. An older guard does not send them.
    #[serde(default)]
    pub read_floods: ReadFloods,
}

/// What guard does on a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// It is ready to pace, and there is no flood.
    Watching,
    /// It is pacing a flood.
    Pacing,
    /// It does not pace, so there are only the cap and the short queue.
    Backstop,
    /// It does nothing.
    #[default]
    Off,
}
