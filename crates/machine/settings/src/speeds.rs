//! The speeds that devices were measured at, by stable identity. Anybody may read them.

use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use unstall_core::Rate;

use crate::folder::{self, Lock};
use crate::journal::Record;
use crate::{Error, Identity, Result, Stable};

const FILE: &str = "speeds.json";
/// Beyond this many devices, the one measured longest ago is forgotten.
const DEVICES_MAX: usize = 1024;

/// A measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Learned {
    /// How fast the device retired writes.
    pub rate: Rate,
    /// When, in seconds since 1970.
    pub unix_s: u64,
}

/// All that was measured.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Speeds {
    /// Oldest first.
    devices: Vec<Line>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Line {
    stable: Stable,
    bytes_per_s: std::num::NonZeroU64,
    unix_s: u64,
}

impl Record for Speeds {
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

impl Speeds {
    /// Reads them; none if the file or the folder does not exist.
    pub fn load(state_dir: &Path) -> Result<Self> {
        let file = state_dir.join(FILE);
        Self::decode(&file, folder::load(&file).map_err(Error::io(&file))?)
    }

    /// The last measurement of a device, in this boot or an earlier one.
    pub fn get(&self, identity: &Identity) -> Option<Learned> {
        let line = self.devices.iter().find(|it| Some(&it.stable) == identity.stable.as_ref())?;
        Some(Learned { rate: Rate(line.bytes_per_s.get()), unix_s: line.unix_s })
    }
}

/// Stores a measurement. False if it is zero, or the device has no stable identity to file it under.
pub fn remember(state_dir: &Path, identity: &Identity, rate: Rate) -> Result<bool> {
    let (Some(stable), Ok(bytes_per_s)) = (identity.stable.clone(), rate.0.try_into()) else {
        return Ok(false);
    };
    let state_dir = folder::trusted(state_dir)?;
    let _lock = Lock::take(&state_dir.join("speeds.lock"), true)?;
    let mut speeds = Speeds::load(&state_dir)?;
    speeds.devices.retain(|line| line.stable != stable);
    let unix_s = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    speeds.devices.push(Line { stable, bytes_per_s, unix_s });
    speeds.devices.drain(..speeds.devices.len().saturating_sub(DEVICES_MAX));
    let file = state_dir.join(FILE);
    folder::save(&file, Some(&speeds.encode(&file)?), true).map_err(Error::io(&file))?;
    Ok(true)
}
