//! What the scanner and the drivers of one job share.
//!
//! Lock order: the router's, then a driver's `inbox` or `report`. The others stand alone.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use unstall_control::{JobId, Settings};
use unstall_core::Bytes;
use unstall_host::file::FileId;
use unstall_host::{Root, memory};
use unstall_shim::SharedMemory;

use crate::leases::Leases;
use crate::release::Release;
use crate::router::Router;
use crate::{Options, Shim};

/// Each controller here has one job that writes, and on a disk one that reads.
pub const JOB: JobId = JobId(0);
pub const READS: JobId = JobId(1);
/// How long the job counts as writing past the shim after a scan has seen it do so.
const UNHELD_MEMORY: Duration = Duration::from_secs(1);
/// A program that has not loaded the shim by then has died trying.
const LOADING_MAX: Duration = Duration::from_millis(250);
const LOADING_POLL: Duration = Duration::from_millis(1);

/// How the job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Draining,
    Abandoned,
}

#[derive(Debug)]
pub struct Context {
    pub root: Root,
    pub options: Options,
    pub router: Router,
    /// Set when the job has ended.
    pub stage: OnceLock<Stage>,
    /// What the drivers have read from disks for the job.
    pub read_ahead: Mutex<Bytes>,
    /// All that the job has written, once it has ended and if the kernel has counted it.
    pub dirtied: OnceLock<Bytes>,
    shim: Shim,
    ancestor: u32,
    /// Where the controllers' clock starts.
    epoch: Instant,
    release: Mutex<Release>,
    leases: Mutex<Leases>,
    /// When a process was last seen to have written past the shim, and which.
    unheld_at: Mutex<Option<(Instant, u32)>>,
}

/// A thread that panicked has left nothing half-done under these locks.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Context {
    pub fn new(options: Options, shim: Shim, ancestor: u32) -> Self {
        let (router, stage, release, leases, unheld_at, read_ahead, dirtied) = Default::default();
        let (root, epoch) = (Root::live(), Instant::now());
        Self {
            root,
            options,
            router,
            stage,
            read_ahead,
            dirtied,
            shim,
            ancestor,
            epoch,
            release,
            leases,
            unheld_at,
        }
    }

    pub fn shared(&self) -> &SharedMemory {
        self.shim.shared()
    }

    pub fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    pub fn settings(&self) -> Settings {
        let Options { backlog, latency, share, rate, drop_cache } = self.options;
        let ceiling = memory::backlog_ceiling(&self.root, self.ancestor);
        // Pages can be dropped only once they are written, which a lead is not.
        Settings { backlog, ceiling, latency, share, rate, may_overlap: !drop_cache }
    }

    pub fn stage(&self) -> Option<Stage> {
        self.stage.get().copied()
    }

    /// Lets `driver` open the job's files, unless the job is unmounting, deleting or taking a lease.
    ///
    /// This side counts itself in and then checks for a request; the shim makes its request and
    /// then checks the count. So one of the two always sees the other.
    pub fn open_permit(&self, driver: u32) -> Option<OpenPermit<'_>> {
        let shared = self.shared();
        shared.touching.fetch_add(1, SeqCst);
        shared.touching_by(driver).fetch_add(1, SeqCst);
        let permit = OpenPermit { shared, driver };
        (!self.must_close_files()).then_some(permit)
    }

    /// Whether a shim has asked that the job's files be closed here.
    pub fn must_close_files(&self) -> bool {
        let mut release = lock(&self.release);
        let done = self.shared().let_go_done.load(SeqCst);
        let open = self.shared().let_go_asked.load(SeqCst).wrapping_sub(done);
        self.stage().is_none() && release.is_due(open, Instant::now())
    }

    /// Whether opening the file could break a lease that the job has taken.
    pub fn is_leased(&self, id: FileId) -> bool {
        lock(&self.leases).cover(id, &self.root, self.shared(), self.ancestor)
    }

    /// Whether the file is known to have been created since the job started.
    pub fn is_new(&self, path: &Path) -> bool {
        path.metadata().and_then(|status| status.created()).is_ok_and(|born| born >= self.started())
    }

    pub fn started(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.shared().started_ns.load(SeqCst) as u64)
    }

    pub fn note_unheld_writes(&self, pid: u32) {
        *lock(&self.unheld_at) = Some((Instant::now(), pid));
    }

    pub fn unheld_writer(&self) -> Option<u32> {
        lock(&self.unheld_at).map(|(_, pid)| pid)
    }

    /// Whether the job has been writing past the shim of late.
    pub fn has_unheld_writes(&self) -> bool {
        lock(&self.unheld_at).is_some_and(|(at, _)| at.elapsed() < UNHELD_MEMORY)
    }

    /// Tells the shims and the scanner that the job has ended.
    pub fn announce_leaving(&self) {
        self.shared().leaving.store(1, SeqCst);
        self.shared().ring();
    }

    /// Waits for programs that were lent the shim to load it, since its image goes with this process.
    pub fn await_loaders(&self) {
        let began = Instant::now();
        while self.shared().loading.load(SeqCst) > 0 && began.elapsed() < LOADING_MAX {
            thread::sleep(LOADING_POLL);
        }
    }
}

/// While one exists, the shims know that its driver may have a file of the job open.
pub struct OpenPermit<'a> {
    shared: &'a SharedMemory,
    driver: u32,
}

impl Drop for OpenPermit<'_> {
    fn drop(&mut self) {
        self.shared.touching_by(self.driver).fetch_sub(1, SeqCst);
        self.shared.touching.fetch_sub(1, SeqCst);
        self.shared.announce();
    }
}
