//! Handing each file that is found to the driver of its disk, and starting and ending the drivers.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use unstall_host::DeviceNumber;
use unstall_host::file::FileId;
use unstall_host::process::Descriptor;
use unstall_host::storage::Storage;
use unstall_shim::{NoticeKind, Stream};

use crate::context::{Context, Stage, lock};
use crate::disk::DiskDriver;
use crate::files::History;
use crate::nfs::NfsDriver;
use crate::peers::Peers;
use crate::presence::Presence;
use crate::volume::Volume;
use crate::{DeviceReport, gates, readers};

/// While the drivers drain, the shims are shown this often that the pacer lives.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(50);
/// Files beyond this in an inbox are dropped, and left to the closing sync.
const INBOX_MAX: usize = 16_384;
/// Processes that are remembered as having the shim.
const SHIMMED_MAX: usize = 4096;

/// A file that the job was seen with.
#[derive(Debug)]
pub struct FoundFile {
    pub id: FileId,
    pub path: PathBuf,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Open(Descriptor),
    Mapped,
    /// Somebody has written and closed it, in a folder that the job writes to.
    Closed,
    Renamed,
}

/// The side of a driver that other threads see.
#[derive(Debug, Default)]
pub struct Mailbox {
    /// The driver's number among those of the job.
    pub index: u32,
    pub inbox: Mutex<Vec<(Arc<Volume>, FoundFile)>>,
    /// The volumes that the job has begun to read from.
    pub read_from: Mutex<Vec<DeviceNumber>>,
    pub report: Mutex<DeviceReport>,
}

/// What a driver leaves behind.
#[derive(Debug, Default)]
pub struct DriverOutcome {
    pub report: DeviceReport,
    pub history: History,
    pub presence: Presence,
    /// The part of the disk's busy time in which others waited, if that was nearly all of it.
    pub squeeze: Option<f64>,
    /// Why it could not be started, if so.
    pub start_error: Option<io::Error>,
    /// Whether it panicked, and so took what it knew of write errors with it.
    pub has_panicked: bool,
    /// Keeps other jobs' backlogs small until the closing sync is over.
    pub _peers: Peers,
}

#[derive(Debug)]
struct Driver {
    name: String,
    mailbox: Arc<Mailbox>,
    /// Those that the job has written to.
    volumes: Vec<Arc<Volume>>,
    thread: io::Result<JoinHandle<DriverOutcome>>,
    /// Nothing is sent on this. It is cut off when the thread ends, even by a panic.
    ended: Receiver<()>,
}

impl Driver {
    fn spawn(
        name: String,
        index: u32,
        run: impl FnOnce(&Mailbox) -> DriverOutcome + Send + 'static,
    ) -> Self {
        let mailbox = Arc::new(Mailbox { index, ..Mailbox::default() });
        lock(&mailbox.report).name.clone_from(&name);
        let (own, (running, ended)) = (Arc::clone(&mailbox), mpsc::channel());
        let thread = thread::Builder::new().name("driver".into()).spawn(move || {
            let _running = running;
            run(&own)
        });
        Self { name, mailbox, volumes: Vec::new(), thread, ended }
    }

    fn is_running(&self) -> bool {
        self.thread.as_ref().is_ok_and(|thread| !thread.is_finished())
    }

    /// Whatever became of the thread, its volumes and the files that it never got to are kept.
    fn join(self) -> DriverOutcome {
        let mut outcome = match self.thread.map(JoinHandle::join) {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => DriverOutcome { has_panicked: true, ..DriverOutcome::default() },
            Err(error) => DriverOutcome { start_error: Some(error), ..DriverOutcome::default() },
        };
        outcome.report = lock(&self.mailbox.report).clone();
        outcome.history.volumes = self.volumes;
        for (volume, found) in lock(&self.mailbox.inbox).drain(..) {
            if found.access != Access::Renamed {
                outcome.history.name(found.id, &found.path, &volume);
            }
        }
        outcome
    }
}

#[derive(Debug, Default)]
struct Routes {
    /// Each device's volume and the index of its driver. `None` for one that needs no pacing.
    volumes: HashMap<DeviceNumber, Option<(Arc<Volume>, usize)>>,
    drivers: Vec<Driver>,
    /// Processes whose writes have passed through the shim.
    shimmed: HashSet<u32>,
    /// The devices whose reads have been handed to a driver.
    read_from: HashSet<DeviceNumber>,
    is_closed: bool,
}

#[derive(Debug, Default)]
pub struct Router(Mutex<Routes>);

impl Router {
    /// Routes what the shims have posted.
    pub fn collect_notices(&self, context: &Arc<Context>) {
        let mut routes = lock(&self.0);
        context.shared().take_notices(|notice| {
            let (major, minor) = notice.device;
            let id = FileId { device: DeviceNumber { major, minor }, inode: notice.inode };
            let descriptor = Descriptor { pid: notice.pid, fd: notice.fd };
            let path = match notice.path {
                [] => descriptor.path(&context.root).unwrap_or_default(),
                path => OsStr::from_bytes(path).into(),
            };
            let access = match notice.kind {
                NoticeKind::Writing => Access::Open(descriptor),
                NoticeKind::Renamed => Access::Renamed,
            };
            if routes.shimmed.len() >= SHIMMED_MAX {
                routes.shimmed.clear();
            }
            routes.shimmed.insert(notice.pid);
            routes.route(context, FoundFile { id, path, access });
        });
        context
            .shared()
            .streams
            .open()
            .for_each(|(_, stream)| routes.route_reader(context, stream));
    }

    pub fn route(&self, context: &Arc<Context>, found: FoundFile) {
        lock(&self.0).route(context, found);
    }

    pub fn writes_through_shim(&self, pid: u32) -> bool {
        lock(&self.0).shimmed.contains(&pid)
    }

    pub fn wake_drivers(&self) {
        let routes = lock(&self.0);
        routes.drivers.iter().flat_map(|driver| &driver.thread).for_each(|it| it.thread().unpark());
    }

    pub fn progress(&self) -> Vec<DeviceReport> {
        let routes = lock(&self.0);
        let written_to = routes.drivers.iter().filter(|driver| !driver.volumes.is_empty());
        written_to.map(|driver| lock(&driver.mailbox.report).clone()).collect()
    }

    /// Tells the drivers how the job ended, and waits for them.
    pub fn end(&self, context: &Context, stage: Stage) -> Vec<DriverOutcome> {
        lock(&self.0).is_closed = true;
        context.stage.get_or_init(|| stage);
        self.wake_drivers();
        // The drivers stay in the list meanwhile, for `progress`.
        let take_ending =
            |driver: &mut Driver| std::mem::replace(&mut driver.ended, mpsc::channel().1);
        let endings: Vec<_> = lock(&self.0).drivers.iter_mut().map(take_ending).collect();
        for ending in endings {
            while ending.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                context.shared().heartbeat.fetch_add(1, SeqCst);
            }
        }
        context.shared().declare_unpaced();
        let drivers = std::mem::take(&mut lock(&self.0).drivers);
        drivers.into_iter().map(Driver::join).filter(|it| !it.history.volumes.is_empty()).collect()
    }
}

impl Routes {
    fn route(&mut self, context: &Arc<Context>, found: FoundFile) {
        let device = found.id.device;
        if self.is_closed {
            return;
        }
        let mut is_paced = false;
        if let Some((volume, index)) = self.find(context, device, || found.path.clone()) {
            let driver = &mut self.drivers[index];
            is_paced = driver.is_running();
            if !driver.volumes.iter().any(|known| Arc::ptr_eq(known, &volume)) {
                driver.volumes.push(Arc::clone(&volume));
            }
            let mut inbox = lock(&driver.mailbox.inbox);
            if inbox.len() < INBOX_MAX {
                inbox.push((volume, found));
            }
        }
        if !is_paced && let Some(gate) = gates::find(context.shared(), device) {
            gate.open_for_good();
            context.shared().announce();
        }
    }

    fn route_reader(&mut self, context: &Arc<Context>, stream: &Stream) {
        let (device, streams) = (readers::device_of(stream), &context.shared().streams);
        let path = || readers::descriptor_of(stream).path(&context.root).unwrap_or_default();
        // A driver may have let go of the device just as the stream was claimed.
        let is_wanted = !self.is_closed && !streams.is_let_go(stream.device());
        let route = is_wanted.then(|| self.find(context, device, path)).flatten();
        match route.filter(|(it, _)| matches!(it.storage, Storage::Block | Storage::Overlay)) {
            Some((_, index)) if self.drivers[index].is_running() => {
                if self.read_from.insert(device) {
                    lock(&self.drivers[index].mailbox.read_from).push(device);
                }
            }
            _ => {
                streams.let_go(stream.device());
                context.shared().announce();
            }
        }
    }

    /// The volume numbered `device`, which has `path` on it, and the index of its driver.
    fn find(
        &mut self,
        context: &Arc<Context>,
        device: DeviceNumber,
        path: impl FnOnce() -> PathBuf,
    ) -> Option<(Arc<Volume>, usize)> {
        if !self.volumes.contains_key(&device) {
            let volume = Volume::find(&context.root, device, &path());
            let route = volume.map(|volume| self.add_volume(context, Arc::new(volume)));
            self.volumes.insert(device, route);
        }
        self.volumes.get(&device)?.clone()
    }

    fn add_volume(&mut self, context: &Arc<Context>, volume: Arc<Volume>) -> (Arc<Volume>, usize) {
        let name = volume.driver_name();
        let known = self.drivers.iter().position(|driver| driver.name == name);
        let index = known.unwrap_or(self.drivers.len());
        context.shared().add_route((volume.device.major, volume.device.minor), index as u32);
        if known.is_none() {
            let (context, volume) = (Arc::clone(context), Arc::clone(&volume));
            self.drivers.push(Driver::spawn(name, index as u32, move |mailbox| {
                match volume.storage {
                    Storage::Nfs => NfsDriver::new(&context, mailbox).run(),
                    _ => DiskDriver::new(&context, mailbox, volume.disk.as_ref()).run(),
                }
            }));
        }
        (volume, index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_that_panics_is_reported_with_its_volumes() {
        let mut driver = Driver::spawn("sdb".into(), 0, |_| panic!("a fault in the driver"));
        let device = DeviceNumber { major: 8, minor: 17 };
        driver.volumes.push(Arc::new(Volume::new(device, None, None, Storage::Block)));
        let outcome = driver.join();
        assert!(outcome.has_panicked);
        assert_eq!((&*outcome.report.name, outcome.history.volumes[0].device), ("sdb", device));
    }
}
