//! What the user's terminal can show.

use std::env;

/// Whether it is known to obey escape sequences.
pub fn can_draw() -> bool {
    env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// Whether the user has left colour on.
pub fn wants_colour() -> bool {
    env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// A progress bar of `cells`, which is never full: the `share` that is done is an estimate.
pub fn bar(share: f64, cells: usize) -> String {
    let full = ((share * cells as f64) as usize).min(cells.saturating_sub(1));
    format!("[{}{}] ", "#".repeat(full), "-".repeat(cells - full))
}
