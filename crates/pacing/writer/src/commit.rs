//! Counting a writer's bytes, and making them durable while it goes on.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use unstall_core::Bytes;
use unstall_host::file::is_write_failure;
use unstall_host::storage::Storage;

use crate::{PacedFile, lock};

/// An idle file is looked at no more often than this.
const INTERVAL_MIN: Duration = Duration::from_millis(10);

/// A file, with how much was written to it and how much of that is durable.
#[derive(Debug)]
pub struct Tally {
    pub paced: PacedFile,
    /// Locked for the length of a write.
    accepted: Mutex<Bytes>,
    durable: AtomicU64,
    /// When the last sync ended.
    synced_at: Mutex<Instant>,
}

impl Tally {
    pub fn new(paced: PacedFile) -> Self {
        let (accepted, durable) = Default::default();
        Self { paced, accepted, durable, synced_at: Mutex::new(Instant::now()) }
    }

    pub fn accepted(&self) -> Bytes {
        *lock(&self.accepted)
    }

    pub fn durable(&self) -> Bytes {
        Bytes(self.durable.load(Ordering::Acquire))
    }

    /// On NFS, and with `O_SYNC`, it may be a write that gets the report of an earlier failure.
    pub fn write(&self, data: &[u8]) -> io::Result<usize> {
        let mut accepted = lock(&self.accepted);
        let result = self.paced.file().write(data);
        match &result {
            Ok(count) => *accepted += Bytes(*count as u64),
            Err(error) if is_write_failure(error) => self.paced.handle.fail(error),
            Err(_) => {}
        }
        result
    }

    /// Calls `sync`, and counts as durable what was accepted before it began.
    pub fn commit(&self, sync: fn(&File) -> io::Result<()>) -> io::Result<()> {
        let PacedFile { device, handle, .. } = &self.paced;
        let covered = self.accepted();
        device.while_syncing(|| handle.sync(sync))?;
        // A write that ran beside the sync may have taken its error, so that is waited for.
        let _no_write = lock(&self.accepted);
        handle.fault.check()?;
        if handle.storage != Storage::Memory {
            self.durable.fetch_max(covered.0, Ordering::Release);
        }
        *lock(&self.synced_at) = Instant::now();
        Ok(())
    }

    /// Commits once little is queued, since a sync sends all of that to the device at once.
    fn commit_gently(&self) -> io::Result<()> {
        let PacedFile { device, id, .. } = &self.paced;
        let mark = device.state().ledger.mark(*id);
        device.wait(Duration::MAX, |state| {
            state.ledger.queued_of(*id) <= state.limit().allowed_at_sync
                || state.ledger.has_passed(mark)
        })?;
        self.commit(File::sync_data)
    }

    fn left_of(&self, interval: Duration) -> Duration {
        interval.saturating_sub(lock(&self.synced_at).elapsed())
    }
}

/// A thread that commits at intervals, until the file fails or this is dropped.
#[derive(Debug)]
pub struct Committer {
    interval: Duration,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Committer {
    pub fn start(tally: Arc<Tally>, interval: Duration) -> io::Result<Self> {
        let interval = interval.max(INTERVAL_MIN);
        let (alive, stop) = mpsc::channel();
        let thread = thread::Builder::new().name("unstall-commit".into()).spawn(move || {
            while stop.recv_timeout(tally.left_of(interval)) == Err(RecvTimeoutError::Timeout) {
                if tally.accepted() == tally.durable() {
                    *lock(&tally.synced_at) = Instant::now();
                } else if let Err(error) = tally.commit_gently() {
                    return tally.paced.handle.fail(&error);
                }
            }
        })?;
        Ok(Self { interval, running: Some((alive, thread)) })
    }

    /// The time until the next commit; zero while one is under way.
    pub fn left(&self, tally: &Tally) -> Duration {
        tally.left_of(self.interval)
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.running.take() {
            drop(alive);
            // The thread leaves its outcome in the tally.
            let _ = thread.join();
        }
    }
}
