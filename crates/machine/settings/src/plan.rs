//! What is to be changed.

use std::fmt;

use serde::{Deserialize, Serialize};
use unstall_text::printable;

use crate::Identity;

/// One setting of the kernel. Only those listed in docs/undo.md are ever written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    /// A host-wide setting, such as `vm.dirty_bytes`.
    Sysctl(String),
    /// A setting of one device.
    Device {
        /// Which device.
        identity: Identity,
        /// The kernel's name for the disk, or for a file system's own bdi.
        name: String,
        /// Such as `queue/nr_requests` or `bdi/max_bytes`. An own bdi has only `bdi/` settings.
        path: String,
    },
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sysctl(name) => f.write_str(&printable(name)),
            Self::Device { name, path, .. } => write!(f, "{} {}", printable(name), printable(path)),
        }
    }
}

/// A setting, and the case for changing it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// Which.
    pub key: Key,
    /// Its value when the plan was made. Only shown: the value to restore is read afresh.
    pub now: String,
    /// The text to write: a plain number, three of them for a TCP buffer, or a scheduler's name.
    pub proposed: String,
    /// What it gains.
    pub why: String,
    /// What it costs.
    pub cost: String,
}

/// Changes that are made together or not at all. Their order does not matter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Plan {
    /// The changes.
    pub changes: Vec<Change>,
}
