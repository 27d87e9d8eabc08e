//! Which signals end a command.

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, c_int};

use crate::run::signals::is_ignored;

/// The signals that ask for the end.
pub const ENDING: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// Those of them that neither `nohup` nor a shell has turned off.
pub fn ending_signals() -> impl Iterator<Item = c_int> {
    ENDING.into_iter().filter(|signal| !is_ignored(*signal))
}
