//! Changes kernel settings so that they can be put back exactly.
//!
//! A [`Store`] applies a [`Plan`] whole or not at all, after journalling what was there, and undoes
//! it later. [`render`] prints a plan for other tools. docs/undo.md describes the stored formats.

mod error;
mod folder;
mod identity;
mod journal;
mod knobs;
mod nfs;
mod plan;
mod render;
mod report;
mod share;
pub mod speeds;
mod store;
mod system;
#[cfg(test)]
mod tests;
mod tuned;
mod udev;

pub use error::{Error, Result};
pub use identity::{Identity, Source, Stable};
pub use plan::{Change, Key, Plan};
#[doc(hidden)]
pub use render::render_for;
pub use render::{Format, render};
pub use report::{Applied, Item, Outcome, Report};
pub use store::{Owner, Store, can_persist};

/// The default state folder.
pub const STATE_DIR: &str = "/var/lib/unstall";
