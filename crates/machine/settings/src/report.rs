//! What applying and undoing did.

use std::path::PathBuf;

use serde::Serialize;
use unstall_text::printable;

use crate::knobs::{Setting, Value};

/// What applying a plan did besides changing the settings.
#[derive(Debug, Default, Serialize)]
pub struct Applied {
    /// The files that repeat it at the next boot.
    pub files: Vec<PathBuf>,
}

/// What an undo did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// One for each setting or file that was not as it had been.
    pub items: Vec<Item>,
}

impl Report {
    /// Whether there is nothing to undo.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Whether nothing failed. What was left alone on purpose is no failure.
    pub fn is_complete(&self) -> bool {
        self.items.iter().all(|item| !matches!(item.outcome, Outcome::Failed { .. }))
    }
}

/// One setting or file. Every text in it is safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Item {
    /// The device's name; `None` for the host and for files.
    pub device: Option<String>,
    /// The setting's name, or the file's path.
    pub name: String,
    /// Its value before the undo: `NAME=VALUE` if the other member of a pair was active.
    pub found: Option<String>,
    /// Its value before it was tuned.
    pub original: Option<String>,
    /// What became of it.
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// What became of a setting or file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    /// It has its original value.
    Restored,
    /// The file is gone.
    Removed,
    /// Left alone: somebody else has changed it.
    Changed,
    /// Left alone: it goes together with a setting that somebody else has changed.
    Tied {
        /// That setting.
        to: String,
    },
    /// Left alone: the device was removed, replugged or replaced.
    Gone,
    /// It was set from a persisted file, in a later boot or after a replug, and is still in force.
    StillLive {
        /// A command that sets the original value.
        reset: String,
    },
    /// It could not be put back, and stays in the journal.
    Failed {
        /// Why.
        error: String,
    },
}

impl Item {
    pub(crate) fn setting(old: &Setting, found: Option<&Value>, outcome: Outcome) -> Self {
        let show = |found: &Value| match found.name == old.value.name {
            true => printable(&found.text),
            false => printable(format!("{}={}", found.name, found.text)),
        };
        Self {
            device: old.device.as_ref().map(|device| device.name.clone()),
            name: old.value.name.clone(),
            found: found.map(show),
            original: Some(old.value.text.clone()),
            outcome,
        }
    }

    pub(crate) fn file(path: &std::path::Path, outcome: Outcome) -> Self {
        Self { device: None, name: printable(path), found: None, original: None, outcome }
    }
}
