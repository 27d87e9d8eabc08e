//! Workloads and neighbours that show a write-back stall.
//!
//! A [`Rig`] is a [`Scratch`] folder on the disk under test, with [`Neighbour`]s in it. It runs one
//! job under each [`Arm`] and returns an [`Outcome`] for each; [`conclude`] reads those. A job is
//! always a child process, so that an arm is no more than a prefix to its command line.

mod arm;
mod conclusion;
mod detail;
mod helper;
mod janitor;
mod leftovers;
mod memory_file;
mod neighbour;
mod noise;
mod rig;
mod scratch;
mod sizing;
mod symptom;
mod target;
mod waits;
mod workload;

pub use arm::{Arm, PacedDevice, PacerReport};
#[doc(hidden)]
pub use conclusion::conclude_in_detail;
pub use conclusion::{Conclusion, Verdict, conclude};
#[doc(hidden)]
pub use detail::{Detail, Detailed, Details};
pub use helper::{Helper, HelperArgs};
pub use memory_file::MemoryFile;
pub use neighbour::Neighbour;
pub use rig::{Outcome, Rig, Sample};
pub use scratch::{FOLDER_VARIABLE, Scratch};
pub use sizing::{Plan, probe};
pub use target::{Space, Target};
pub use waits::{NeighbourWaits, Waits};
pub use workload::{Workload, append_noise};
