//! Pacing for a program that does its own writing.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_host::Root;

use crate::device::Device;
use crate::handle::{Fault, Handle};
use crate::ledger::Id;
use crate::place::{Place, Volume};

/// Dropped files that may be open at once, with two descriptors each.
const DROPPED_MAX: usize = 64;
/// No file reaches further.
const OFFSET_MAX: u64 = i64::MAX as u64;

/// The pacer of one device: tell it what was written, and it says how long to wait.
///
/// A background thread sends what was written to the device, one short window at a time. Every
/// `Pacer` and [`Writer`](crate::Writer) of the process on that device shares the thread and the
/// backlog.
///
/// ```
/// use std::{fs::File, os::unix::fs::FileExt, thread};
/// # let folder = tempfile::tempdir()?;
/// # let (folder, page) = (folder.path(), [7; 8192]);
///
/// let pacer = unstall_writer::Pacer::of(File::open(folder)?)?;
/// let table = pacer.track(File::create(folder.join("table"))?)?;
/// for offset in [16384, 0, 8192] {
///     table.file().write_all_at(&page, offset)?;
///     thread::sleep(table.wrote(offset, page.len())?);
/// }
/// table.sync()?;
/// # assert_eq!(std::fs::read(folder.join("table"))?, [7; 3 * 8192]);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Pacer {
    device: Arc<Device>,
    volume: Volume,
    place: Place,
    fault: Arc<Fault>,
}

impl Pacer {
    /// The pacer of the device under an open file or folder.
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        let volume = Volume::of(file.as_fd())?;
        let place = Place::find(&Root::live(), file.as_fd(), volume);
        Ok(Self { device: Device::shared(&place), volume, place, fault: Arc::default() })
    }

    /// Takes charge of `file`. While 64 dropped files still have a backlog, it waits for one.
    ///
    /// # Errors
    ///
    /// [`io::ErrorKind::CrossesDevices`] if the file is on another device.
    pub fn track(&self, file: File) -> io::Result<PacedFile> {
        let place = match Volume::of(file.as_fd())? {
            volume if volume == self.volume => self.place.clone(),
            volume => Place::find(&Root::live(), file.as_fd(), volume),
        };
        let (found, ours) = (&place.device, &self.place.device);
        if found != ours {
            let text = format!("the file is on device {found}, and this pacer is for {ours}");
            return Err(io::Error::new(io::ErrorKind::CrossesDevices, text));
        }
        self.device.wait(Duration::MAX, |state| state.ledger.dropped < DROPPED_MAX)?;
        let handle = Arc::new(Handle::new(file, place.storage, self.fault.clone()));
        let id = self.device.state().ledger.open(handle.clone());
        Ok(PacedFile { device: self.device.clone(), id, handle })
    }

    /// What this process has written to the device, and the device has not taken yet.
    pub fn backlog(&self) -> Bytes {
        self.device.state().ledger.backlog
    }

    /// The speed at which the device takes writes, once that has been measured.
    pub fn speed(&self) -> Option<Rate> {
        self.device.state().controller.speed()
    }

    /// Waits until the device has taken what this pacer's files hold now, and the dropped ones are
    /// closed. That makes nothing durable, but leaves little for a `syncfs` to do.
    ///
    /// # Errors
    ///
    /// The first write-back error of any file tracked by this value or a clone, dropped or not.
    pub fn drain(&self) -> io::Result<()> {
        let mut marks = self.device.state().ledger.marks(&self.fault);
        self.device.wait(Duration::MAX, |state| {
            marks.retain(|&mark| !state.ledger.has_passed(mark));
            marks.is_empty()
        })?;
        self.fault.check()
    }
}

/// A file in the charge of a [`Pacer`]. Threads may share it.
///
/// Dropping it does not wait. The file stays open, and keeps its locks, until the device has taken
/// its backlog; an error in that time is returned by [`Pacer::drain`].
#[derive(Debug)]
pub struct PacedFile {
    pub(crate) device: Arc<Device>,
    pub(crate) id: Id,
    pub(crate) handle: Arc<Handle>,
}

impl PacedFile {
    /// The file, to write and read. Sync it with [`sync`](Self::sync).
    pub fn file(&self) -> &File {
        &self.handle.file
    }

    /// Whether its write-back can be steered. If not, [`wrote`](Self::wrote) never asks for a wait.
    pub fn is_paced(&self) -> bool {
        self.handle.storage.is_paceable()
    }

    /// Notes that `length` bytes were written at `offset`, and says how long to wait before writing
    /// more: zero while the backlog has room, and at most a second. It does not wait for the device.
    ///
    /// # Errors
    ///
    /// The file's first write-back error, or [`io::ErrorKind::InvalidInput`] for a range that no
    /// file can have.
    pub fn wrote(&self, offset: u64, length: usize) -> io::Result<Duration> {
        self.handle.fault.check()?;
        let Some(end) = offset.checked_add(length as u64).filter(|&end| end <= OFFSET_MAX) else {
            let text = format!("{length} bytes at offset {offset} lie beyond the largest file");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, text));
        };
        if !self.is_paced() {
            return Ok(Duration::ZERO);
        }
        let mut state = self.device.state();
        if length > 0 {
            state.wrote(self.id, offset..end);
            self.device.wake(&mut state)?;
        }
        Ok(state.delay())
    }

    /// Lets the file's backlog out through the window, then makes it durable with `fsync`.
    ///
    /// # Errors
    ///
    /// The file's first write-back error. After one, no sync is tried again.
    pub fn sync(&self) -> io::Result<()> {
        self.handle.fault.check()?;
        let mark = self.device.state().ledger.mark(self.id);
        self.device.wait(Duration::MAX, |state| state.ledger.has_passed(mark))?;
        self.device.while_syncing(|| self.handle.sync(File::sync_all))
    }
}

impl Drop for PacedFile {
    fn drop(&mut self) {
        let mut state = self.device.state();
        state.ledger.release(self.id);
        // Without a thread the backlog stays in the ledger, and the next call says why.
        let _ = self.device.wake(&mut state);
    }
}
