//! How units travel as JSON between the lab's processes: as bare numbers.

use serde::{Deserialize, Serialize};
use unstall_core::{Bytes, Rate};

#[derive(Serialize, Deserialize)]
#[serde(remote = "Bytes")]
pub(crate) struct AsBytes(u64);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Rate")]
pub(crate) struct AsRate(u64);
