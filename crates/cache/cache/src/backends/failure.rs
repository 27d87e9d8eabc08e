//! Errors that name their path, and the sync that remembers them.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use rustix::io::Errno;

use crate::backend::Shortage;

/// The error "cannot ACTION PATH: CAUSE".
pub(super) fn refusal(kind: ErrorKind, action: &str, path: &Path, why: impl Display) -> io::Error {
    let inert = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    let name: String = path.to_string_lossy().chars().map(inert).collect();
    io::Error::new(kind, format!("cannot {action} {name}: {why}"))
}

/// Adds the action and the path to the system's error, and keeps its kind.
pub(super) fn cannot(action: &str, path: &Path, cause: impl Into<io::Error>) -> io::Error {
    let cause = cause.into();
    refusal(cause.kind(), action, path, cause)
}

/// As [`cannot`], and marks the causes that pass by themselves.
pub(super) fn cannot_open(path: &Path, cause: io::Error) -> io::Error {
    let errno = Errno::from_io_error(&cause);
    let error = cannot("open", path, cause);
    match errno {
        Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::AGAIN | Errno::INTR) => {
            Shortage::wrap(error)
        }
        _ => error,
    }
}

/// An error with the same kind and text.
pub(super) fn copy_of(error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), error.to_string())
}

/// Whether a file or folder has changed since its last sync, and the first failure it met.
///
/// The kernel reports a write-back error once and then calls the pages clean, so a second sync
/// would succeed although the data is gone.
#[derive(Debug, Default)]
pub(super) struct Durability {
    changed: AtomicBool,
    failure: OnceLock<io::Error>,
    /// Of two syncs at once, the kernel tells only one of an error.
    turn: Mutex<()>,
}

impl Durability {
    /// Notes the outcome of a change that has ended. An unsupported one changed nothing.
    pub fn note(&self, outcome: io::Result<()>) -> io::Result<()> {
        match &outcome {
            Ok(()) => self.mark_changed(),
            Err(error) if error.kind() == ErrorKind::Unsupported => {}
            Err(error) => self.fail(error),
        }
        outcome
    }

    pub fn mark_changed(&self) {
        self.changed.store(true, Ordering::SeqCst);
    }

    /// Whether a sync could still bring an error to light.
    pub fn is_undecided(&self) -> bool {
        self.changed.load(Ordering::SeqCst) && self.failure.get().is_none()
    }

    pub fn check(&self) -> io::Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(copy_of(error)))
    }

    /// Calls `sync` with whether anything has changed since the last call, unless anything failed.
    pub fn sync(&self, sync: impl FnOnce(bool) -> io::Result<()>) -> io::Result<()> {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        self.check()?;
        sync(self.changed.swap(false, Ordering::SeqCst)).inspect_err(|error| self.fail(error))?;
        self.check()
    }

    fn fail(&self, error: &io::Error) {
        self.failure.get_or_init(|| copy_of(error));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_sync_is_never_retried_into_a_success() {
        let durability = Durability::default();
        durability.sync(|_| Err(ErrorKind::StorageFull.into())).unwrap_err();
        assert_eq!(durability.sync(|_| Ok(())).unwrap_err().kind(), ErrorKind::StorageFull);
    }

    #[test]
    fn a_failed_change_fails_the_sync_but_an_unsupported_one_does_not() {
        let durability = Durability::default();
        durability.note(Err(ErrorKind::Unsupported.into())).unwrap_err();
        durability.sync(|_| Ok(())).unwrap();
        durability.note(Err(io::Error::other("first"))).unwrap_err();
        durability.note(Err(io::Error::other("second"))).unwrap_err();
        assert_eq!(durability.sync(|_| Ok(())).unwrap_err().to_string(), "first");
    }

    #[test]
    fn a_change_during_a_sync_needs_another() {
        let durability = Durability::default();
        durability.sync(|_| durability.note(Ok(()))).unwrap();
        assert!(durability.is_undecided());
        durability.sync(|_| Ok(())).unwrap();
        assert!(!durability.is_undecided());
    }
}
