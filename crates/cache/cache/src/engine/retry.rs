//! Tries a write or a sync again when the backend could not begin it.
//!
//! All of them rest between tries, because a [`Shortage`] is the whole process's. The data stays in
//! the cache however long it lasts, but callers do not wait that long: one of them may be holding
//! the very descriptors that are missing.

use std::io;
use std::time::Duration;

use super::Engine;
use super::files::Failure;
use crate::backend::{FileId, Shortage};

const REST: Duration = Duration::from_millis(50);
/// After this, those who wait for the backend get the error. Their files stay usable.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Retry {
    /// No write or sync starts before this.
    pub resumes: Duration,
    since: Option<Duration>,
    /// The last error, once the shortage has outlasted the callers' patience.
    pub overdue: Option<Failure>,
}

impl Engine {
    /// Takes in how a write or a sync ended. `None` means that it has to be done again.
    pub(super) fn unless_put_off<T>(
        &mut self,
        result: io::Result<T>,
        now: Duration,
    ) -> Option<io::Result<T>> {
        match result {
            Err(error) if Shortage::caused(&error) => {
                self.stats.retries += 1;
                self.retry.resumes = now.saturating_add(REST);
                if now.saturating_sub(*self.retry.since.get_or_insert(now)) >= PATIENCE {
                    let failure = self.retry.overdue.insert(Failure::new(error)).clone();
                    self.fail_tickets(.., &failure);
                }
                None
            }
            result => {
                (self.retry.since, self.retry.overdue) = (None, None);
                Some(result)
            }
        }
    }

    /// Fails a call that may need room which only the end of a long shortage can make.
    pub(super) fn check_shortage(&self, file: FileId) -> io::Result<()> {
        let Some(failure) = &self.retry.overdue else { return Ok(()) };
        let census = self.slots.census();
        let is_full = census.free + census.clean == 0 || self.lacks_sync_room(file);
        if is_full { Err(failure.error()) } else { Ok(()) }
    }
}
