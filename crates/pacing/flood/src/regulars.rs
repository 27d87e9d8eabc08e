//! Whether any file is written again and again, as a log is. Pure.
//!
//! A disk's counters cannot tell a neighbour's commits from the metadata of a flood of small files.
//! Without such a file, writes that are no window's are taken to be the latter.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::events::Handle;

/// A file is a regular once it has been written in this many steps, with no gap as long as
/// [`MEMORY`]. A compiler's output takes two or three.
const STEPS_MIN: u32 = 4;
const STEP: Duration = Duration::from_millis(100);
const MEMORY: Duration = Duration::from_secs(3);
const FILES_MAX: usize = 4096;

#[derive(Debug, Default)]
pub struct Regulars {
    /// The steps of each so far, and when the last began.
    files: HashMap<Handle, (u32, Instant)>,
    seen_at: Option<Instant>,
}

impl Regulars {
    pub fn note(&mut self, now: Instant, file: &Handle) {
        if self.files.len() >= FILES_MAX {
            // One that was dropped too soon comes back with its next write.
            self.files.retain(|_, (steps, last)| *steps > 1 && now < *last + MEMORY);
            if self.files.len() >= FILES_MAX / 2 {
                self.files.clear();
            }
        }
        let (steps, last) = self.files.entry(file.clone()).or_insert((1, now));
        if now >= *last + STEP {
            *steps = if now >= *last + MEMORY { 1 } else { steps.saturating_add(1) };
            *last = now;
        }
        if *steps >= STEPS_MIN {
            self.seen_at = Some(now);
        }
    }

    pub fn are_present(&self, now: Instant) -> bool {
        self.seen_at.is_some_and(|at| now < at + MEMORY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::tests::handle;

    #[test]
    fn a_log_is_a_regular_and_any_number_of_brief_files_are_not() {
        let (mut regulars, start) = (Regulars::default(), Instant::now());
        let at = |ms: u32| start + Duration::from_millis(ms.into());
        (0..20_000).for_each(|ms| regulars.note(at(ms), &handle(ms / 2)));
        assert!(!regulars.are_present(at(20_000)) && regulars.files.len() <= FILES_MAX);
        [20_000, 20_001, 20_002, 20_600].map(at).into_iter().for_each(|now| {
            regulars.note(now, &handle(1));
            assert!(!regulars.are_present(now), "one that is made, and filled later");
        });
        (0..10).for_each(|n| regulars.note(at(20_600 + 50 * n), &handle(0)));
        assert!(regulars.are_present(at(21_600)) && !regulars.are_present(at(24_600)));
    }
}
