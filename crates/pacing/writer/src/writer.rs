//! The `Write` wrapper.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rustix::fs::OFlags;
use unstall_core::{Bytes, Rate};
use unstall_host::storage::Storage;

use crate::commit::{Committer, Tally};
use crate::device::State;
use crate::{PacedFile, Pacer};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// How far a [`Writer`] has got. Counts start at zero, wherever in the file it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What `write` has accepted.
    pub accepted: Bytes,
    /// How much of that the device has taken: the figure for a progress bar. It may still be in
    /// the device's own cache. Where nothing is paced, it is all that was accepted.
    pub written: Bytes,
    /// The first this many accepted bytes survive a crash. Always zero for a pipe or tmpfs.
    pub durable: Bytes,
    /// The speed at which the device takes writes, once that has been measured.
    pub speed: Option<Rate>,
}

/// A file whose `write` waits while the device has about a second of work left to do.
///
/// It has no buffer, so put a `BufWriter` around it for small writes. A large `write` is cut short,
/// as `Write` allows, except in append mode, where that could tear a record. Pipes, sockets and
/// files in memory pass straight through.
///
/// ```
/// use std::{fs::File, io::Write, time::Duration};
/// use unstall_writer::{Bytes, Writer};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("dump");
///
/// let mut writer = Writer::new(File::create(path)?)?
///     .commit_every(Duration::from_secs(1))?
///     .on_progress(|now| eprintln!("{} written, {} durable", now.written, now.durable));
/// writer.write_all(&vec![7; 1 << 20])?;
/// assert_eq!(writer.finish()?.written, Bytes::mib(1));
/// # std::io::Result::Ok(())
/// ```
///
/// # Dropping
///
/// End with [`finish`](Self::finish). Dropping a writer waits until the device has taken its
/// backlog, and closes the file. It does not sync, and has no way to return an error.
pub struct Writer {
    committer: Option<Committer>,
    tally: Arc<Tally>,
    /// Whether each write has to reach the kernel as it is.
    keeps_writes_whole: bool,
    position: u64,
    /// The most that was ever reported as written, so that the figure never falls.
    written: Bytes,
    on_progress: Option<Box<dyn FnMut(Progress) + Send>>,
    reported_at: Instant,
}

impl Writer {
    /// Paces writes to `file`, from its present position.
    pub fn new(file: File) -> io::Result<Self> {
        let flags = rustix::fs::fcntl_getfl(&file)?;
        let paced = Pacer::of(&file)?.track(file)?;
        let is_unbuffered = flags.intersects(OFlags::DIRECT | OFlags::SYNC);
        Ok(Self {
            committer: None,
            keeps_writes_whole: flags.contains(OFlags::APPEND) || is_unbuffered,
            position: if paced.is_paced() { paced.file().stream_position()? } else { 0 },
            tally: Arc::new(Tally::new(paced)),
            written: Bytes::ZERO,
            on_progress: None,
            reported_at: Instant::now(),
        })
    }

    /// Makes new data durable in the background, `interval` after the last commit ended, while
    /// writing goes on. [`Progress::durable`] says how far that has got.
    pub fn commit_every(mut self, interval: Duration) -> io::Result<Self> {
        self.committer = None;
        if self.tally.paced.handle.storage != Storage::Memory {
            self.committer = Some(Committer::start(self.tally.clone(), interval)?);
        }
        Ok(self)
    }

    /// Calls `report` ten times a second during `write`, `sync` and `finish`, on the thread that
    /// called them, and once more after a sync has succeeded.
    pub fn on_progress(mut self, report: impl FnMut(Progress) + Send + 'static) -> Self {
        self.on_progress = Some(Box::new(report));
        self
    }

    /// Whether the file's write-back can be steered. If not, writes pass straight through.
    pub fn is_paced(&self) -> bool {
        self.tally.paced.is_paced()
    }

    /// How far it has got. After an error, `durable` is where to resume.
    pub fn progress(&self) -> Progress {
        let PacedFile { device, id, handle } = &self.tally.paced;
        let (accepted, durable) = (self.tally.accepted(), self.tally.durable());
        let state = device.state();
        let taken = handle.fault.check().map(|()| accepted - state.ledger.backlog_of(*id));
        let written = taken.unwrap_or_default().max(self.written).max(durable);
        Progress { accepted, written, durable, speed: state.controller.speed() }
    }

    /// Lets the backlog out through the window, then makes everything durable with `fsync`.
    /// A new file's name needs a sync of its folder as well.
    ///
    /// # Errors
    ///
    /// The first write-back error. After one, no sync is tried again.
    pub fn sync(&mut self) -> io::Result<Progress> {
        let id = self.tally.paced.id;
        self.wait(|state, _| state.ledger.backlog_of(id) == Bytes::ZERO)?;
        self.tally.commit(File::sync_all)?;
        Ok(self.report())
    }

    /// Does [`sync`](Self::sync), and closes the file.
    pub fn finish(mut self) -> io::Result<Progress> {
        self.sync()
    }

    /// Waits until `is_so`, which is also given the time until the next commit.
    fn wait(&mut self, is_so: impl Fn(&State, Option<Duration>) -> bool) -> io::Result<()> {
        loop {
            if self.reported_at.elapsed() >= REPORT_INTERVAL {
                self.report();
            }
            let PacedFile { device, handle, .. } = &self.tally.paced;
            let left = || self.committer.as_ref().map(|committer| committer.left(&self.tally));
            let limit = REPORT_INTERVAL.saturating_sub(self.reported_at.elapsed());
            let is_over = |state: &State| handle.fault.check().is_err() || is_so(state, left());
            if !self.is_paced() || device.wait(limit, is_over)? {
                return handle.fault.check();
            }
        }
    }

    fn report(&mut self) -> Progress {
        let progress = self.progress();
        self.written = progress.written;
        if let Some(report) = &mut self.on_progress {
            report(progress);
        }
        self.reported_at = Instant::now();
        progress
    }
}

impl Write for Writer {
    fn write(&mut self, mut data: &[u8]) -> io::Result<usize> {
        let id = self.tally.paced.id;
        self.wait(|state, left| {
            let fits =
                |left| state.ledger.queued_of(id) <= state.controller.allowed_before_sync(left);
            state.limit().excess() == Bytes::ZERO && left.is_none_or(fits)
        })?;
        let paced = &self.tally.paced;
        if !paced.is_paced() {
            return self.tally.write(data);
        }
        let grain = paced.device.state().controller.grain().0;
        if !self.keeps_writes_whole && data.len() as u64 > grain {
            data = &data[..(grain - self.position % grain) as usize];
        }
        let count = self.tally.write(data)?;
        // Only the kernel knows where an append went. The bytes are in the file whatever happens
        // now, so an error is left for the next call.
        let noted = paced.file().stream_position().and_then(|end| {
            self.position = end;
            paced.wrote(end.saturating_sub(count as u64), count)
        });
        if let Err(error) = noted {
            paced.handle.fail(&error);
        }
        Ok(count)
    }

    /// Returns the first write-back error, if there was one. As for a `File`, it does not wait.
    fn flush(&mut self) -> io::Result<()> {
        self.tally.paced.handle.fault.check()
    }
}

impl Seek for Writer {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.tally.paced.file().seek(to)?;
        Ok(self.position)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.committer = None;
        let PacedFile { device, id, .. } = &self.tally.paced;
        if !thread::panicking() {
            // It fails only if no thread can be started, and then the kernel writes the rest.
            let _ = device.wait(Duration::MAX, |state| state.ledger.backlog_of(*id) == Bytes::ZERO);
        }
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Writer");
        f.field("file", self.tally.paced.file()).field("progress", &self.progress()).finish()
    }
}
