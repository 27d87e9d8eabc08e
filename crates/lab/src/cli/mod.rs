//! The subcommands of `lab`, each with its arguments and a `run` that returns the exit code.

mod ctl;
mod disk;
mod guest;
mod internal;
mod simulate;

pub use ctl::CtlArgs;
pub use disk::DiskArgs;
pub use guest::GuestArgs;
pub use internal::Internal;
pub use simulate::SimulateArgs;
