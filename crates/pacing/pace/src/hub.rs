//! What the scout and the lanes share, and the routing of files to lanes.
//!
//! Lock order: `routes`, then a lane's `inbox` or `report`. `absence` and `leases` stand alone.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use unstall_core::Bytes;
use unstall_host::file::FileId;
use unstall_host::process::Descriptor;
use unstall_host::{DeviceNumber, Root, memory};
use unstall_shim::{Board, NoticeKind};

use crate::absence::Absence;
use crate::lane::{Lane, Outcome};
use crate::leases::Leases;
use crate::nfs::NfsLane;
use crate::volume::{Kind, Volume};
use crate::{DeviceReport, Options, Shim};

/// A program that has not loaded the shim by then has died trying.
const LOADING_MAX: Duration = Duration::from_millis(250);
/// While the lanes drain, the shims are shown this often that the pacer lives.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(50);
/// Sightings beyond this are dropped, and left to the closing sync.
const INBOX_MAX: usize = 16_384;

/// A file that the job was seen with.
#[derive(Debug)]
pub struct Sighting {
    pub id: FileId,
    pub path: PathBuf,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Open(Descriptor),
    Mapped,
    Renamed,
}

/// How the job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Draining,
    Abandoned,
}

/// The side of a lane that other threads see.
#[derive(Debug, Default)]
pub struct Mailbox {
    pub inbox: Mutex<Vec<(Arc<Volume>, Sighting)>>,
    pub report: Mutex<DeviceReport>,
}

#[derive(Debug, Default)]
struct Routes {
    /// `None` for a device that needs no pacing.
    volumes: HashMap<DeviceNumber, Option<(Arc<Volume>, usize)>>,
    lanes: Vec<(String, Arc<Mailbox>, JoinHandle<Outcome>)>,
    /// Nothing is sent on these: each is cut off when its lane ends, even by a panic.
    endings: Vec<Receiver<()>>,
    closed: bool,
}

#[derive(Debug)]
pub struct Hub {
    pub root: Root,
    pub options: Options,
    shim: Shim,
    ancestor: u32,
    routes: Mutex<Routes>,
    stage: OnceLock<Stage>,
    scout_dismissed: AtomicBool,
    absence: Mutex<Absence>,
    leases: Mutex<Leases>,
}

/// A thread that panicked has left nothing half-done under these locks.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Hub {
    pub fn new(options: Options, shim: Shim, ancestor: u32) -> Self {
        Self {
            root: Root::live(),
            options,
            shim,
            ancestor,
            routes: Mutex::default(),
            stage: OnceLock::new(),
            scout_dismissed: AtomicBool::new(false),
            absence: Mutex::default(),
            leases: Mutex::default(),
        }
    }

    pub fn board(&self) -> &Board {
        self.shim.board()
    }

    pub fn ceiling(&self) -> Bytes {
        memory::backlog_ceiling(&self.root, self.ancestor)
    }

    /// Routes what the shims have posted.
    pub fn collect_notices(self: &Arc<Self>) {
        let mut routes = lock(&self.routes);
        self.board().take_notices(|notice| {
            let (major, minor) = notice.device;
            let id = FileId { device: DeviceNumber { major, minor }, inode: notice.inode };
            let descriptor = Descriptor { pid: notice.pid, fd: notice.fd };
            let path = match notice.path {
                [] => descriptor.path(&self.root).unwrap_or_default(),
                path => OsStr::from_bytes(path).into(),
            };
            let access = match notice.kind {
                NoticeKind::Writing => Access::Open(descriptor),
                NoticeKind::Renamed => Access::Renamed,
            };
            self.route(&mut routes, Sighting { id, path, access });
        });
    }

    pub fn report_sighting(self: &Arc<Self>, sighting: Sighting) {
        self.route(&mut lock(&self.routes), sighting);
    }

    fn route(self: &Arc<Self>, routes: &mut Routes, sighting: Sighting) {
        let device = sighting.id.device;
        if routes.closed {
            return;
        }
        if !routes.volumes.contains_key(&device) {
            let route = Volume::find(&self.root, device, &sighting.path).and_then(|volume| {
                let lane = self.lane_for(routes, &volume)?;
                Some((Arc::new(volume), lane))
            });
            routes.volumes.insert(device, route);
        }
        if let Some(Some((volume, lane))) = routes.volumes.get(&device) {
            let mut inbox = lock(&routes.lanes[*lane].1.inbox);
            if inbox.len() < INBOX_MAX {
                inbox.push((Arc::clone(volume), sighting));
            }
        } else if let Some(gate) = crate::gates::find(self.board(), device) {
            gate.open_for_good();
            self.board().announce();
        }
    }

    fn lane_for(self: &Arc<Self>, routes: &mut Routes, volume: &Volume) -> Option<usize> {
        let name = volume.lane_name();
        if let Some(index) = routes.lanes.iter().position(|(other, ..)| *other == name) {
            return Some(index);
        }
        let mailbox = Arc::new(Mailbox::default());
        lock(&mailbox.report).name.clone_from(&name);
        let (hub, own, disk) = (Arc::clone(self), Arc::clone(&mailbox), volume.disk.clone());
        let kind = volume.kind;
        let (running, ending) = mpsc::channel();
        routes.endings.push(ending);
        let run = move || {
            let _running = running;
            match kind {
                Kind::Nfs => NfsLane::new(&hub, &own).run(),
                _ => Lane::new(&hub, &own, disk.as_ref()).run(),
            }
        };
        routes.lanes.push((
            name,
            mailbox,
            thread::Builder::new().name("lane".into()).spawn(run).ok()?,
        ));
        Some(routes.lanes.len() - 1)
    }

    pub fn wake_lanes(&self) {
        lock(&self.routes).lanes.iter().for_each(|(.., lane)| lane.thread().unpark());
    }

    pub fn progress(&self) -> Vec<DeviceReport> {
        lock(&self.routes).lanes.iter().map(|(_, lane, _)| lock(&lane.report).clone()).collect()
    }

    /// Leave to have the job's files open, unless it is unmounting, deleting or taking a lease.
    ///
    /// This side counts itself in and then checks for a request; the shim makes its request and
    /// then checks the count. So one of the two always sees the other.
    pub fn touch(&self) -> Option<Touch<'_>> {
        self.board().touching.fetch_add(1, SeqCst);
        let touch = Touch(self.board());
        (!self.must_let_go()).then_some(touch)
    }

    pub fn must_let_go(&self) -> bool {
        let mut absence = lock(&self.absence);
        let done = self.board().let_go_done.load(SeqCst);
        let open = self.board().let_go_asked.load(SeqCst).wrapping_sub(done);
        self.stage().is_none() && absence.is_due(open, Instant::now())
    }

    /// Whether opening the file could break a lease that the job has taken.
    pub fn is_leased(&self, id: FileId) -> bool {
        lock(&self.leases).cover(id, &self.root, self.board(), self.ancestor)
    }

    /// Whether the file is known to have been created since the job started.
    pub fn is_new(&self, path: &Path) -> bool {
        let started = Duration::from_nanos(self.board().started_ns.load(SeqCst) as u64);
        let born = path.metadata().and_then(|status| status.created());
        born.is_ok_and(|born| born >= SystemTime::UNIX_EPOCH + started)
    }

    pub fn stage(&self) -> Option<Stage> {
        self.stage.get().copied()
    }

    pub fn dismiss_scout(&self) {
        self.board().leaving.store(1, SeqCst);
        self.scout_dismissed.store(true, SeqCst);
        self.board().ring();
    }

    /// Waits for programs that were lent the shim to load it, since its image goes with this process.
    pub fn await_loaders(&self) {
        let began = Instant::now();
        while self.board().loading.load(SeqCst) > 0 && began.elapsed() < LOADING_MAX {
            thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn is_scout_dismissed(&self) -> bool {
        self.scout_dismissed.load(SeqCst)
    }

    /// Tells the lanes how the job ended, and waits for them.
    pub fn end(&self, stage: Stage) -> Vec<Outcome> {
        lock(&self.routes).closed = true;
        let _ = self.stage.set(stage);
        self.wake_lanes();
        let endings = std::mem::take(&mut lock(&self.routes).endings);
        for ending in endings {
            while ending.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                self.board().heartbeat.fetch_add(1, SeqCst);
            }
        }
        self.board().gates().for_each(|gate| gate.open_for_good());
        self.board().announce();
        let lanes = std::mem::take(&mut lock(&self.routes).lanes);
        lanes.into_iter().filter_map(|(.., lane)| lane.join().ok()).collect()
    }
}

/// While one exists, the shim knows that a file of the job may be open here.
pub struct Touch<'a>(&'a Board);

impl Drop for Touch<'_> {
    fn drop(&mut self) {
        self.0.touching.fetch_sub(1, SeqCst);
        self.0.announce();
    }
}
