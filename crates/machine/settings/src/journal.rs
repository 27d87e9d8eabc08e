//! The two stored records of what was changed: one for this boot, and one for the persisted files.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use unstall_core::Bytes;

use crate::knobs::{Setting, Value};
use crate::{Error, Result, share};

const VERSION: u32 = 1;

/// What was changed in one boot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Live {
    /// Finished changes.
    pub entries: Vec<Entry>,
    /// What must be written to leave no change half made. Empty between runs, unless one was killed.
    pub unsettled: Vec<Entry>,
    /// Likewise, what the persisted files must go back to.
    pub unsettled_files: Option<Vec<Persisted>>,
}

/// A value to go back to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub old: Setting,
    /// What unstall left there. Anything else is somebody else's change.
    pub ours: Option<Value>,
    /// Whether the kernel chooses the value and it has not been read back yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsure: bool,
}

/// What the persisted files set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    pub settings: Vec<Persisted>,
    /// What the files may hold if nobody has edited them. Only compared, never written.
    pub texts: Vec<String>,
}

/// One setting in a persisted file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Persisted {
    pub setting: Setting,
    /// What it was before it was first tuned. Only shown, never written.
    pub before: Value,
    /// The boot in which that was read.
    pub boot: String,
    /// For a cap that the files give as a [share]: the host's limit that it is a share of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<u64>,
}

impl Persisted {
    /// The share that stands for it in the files, if one does.
    pub fn share(&self) -> Option<Setting> {
        share::of(&self.setting, Bytes(self.limit_bytes?))
    }

    fn check(&self) -> Result<()> {
        self.setting.check()?;
        self.setting.with(self.before.clone()).check()
    }
}

/// A stored format.
pub trait Record: Default + Serialize + DeserializeOwned {
    /// Refuses content that unstall would not have written.
    fn check(&self) -> Result<()>;

    /// From the text of `file`, if it exists.
    fn decode(file: &Path, text: Option<String>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        let Some(text) = text else { return Ok(Self::default()) };
        // An editor may have added a byte order mark, which JSON does not allow.
        let text = &*encoding_rs::UTF_8.decode_with_bom_removal(text.as_bytes()).0;
        let damaged = |why| Error::damaged(file, why);
        let Head { version } = serde_json::from_str(text).map_err(damaged)?;
        if version != VERSION {
            let why = format!("it has version {version}, and this unstall reads version {VERSION}");
            return Err(Error::damaged(file, why));
        }
        let record: Self = serde_json::from_str(text).map_err(damaged)?;
        record.check().map_err(|why| Error::damaged(file, why))?;
        Ok(record)
    }

    fn encode(&self, file: &Path) -> Result<String> {
        #[derive(Serialize)]
        struct Stored<'a, T> {
            version: u32,
            #[serde(flatten)]
            record: &'a T,
        }
        let text = serde_json::to_string_pretty(&Stored { version: VERSION, record: self });
        Ok(text.map_err(|why| Error::damaged(file, why))? + "\n")
    }
}

impl Record for Live {
    fn check(&self) -> Result<()> {
        self.entries.iter().chain(&self.unsettled).try_for_each(|entry| entry.old.check())?;
        self.unsettled_files.iter().flatten().try_for_each(Persisted::check)
    }
}

impl Record for Kept {
    fn check(&self) -> Result<()> {
        self.settings.iter().try_for_each(Persisted::check)
    }
}
