//! The backends that keep their data on a real disk.
//!
//! Neither leaves data in the kernel's page cache, where it would be a second backlog that nothing
//! bounds, and neither answers a sync with success once a change to that file has failed.

mod device;
mod failure;
mod folder;
mod handle;

pub use device::Device;
pub use folder::Folder;
