//! Finding the files that a job writes, by watching its processes from outside.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use unstall_core::Bytes;
use unstall_host::file::Status;
use unstall_host::process::{self, Descriptor, Family, Io};
use unstall_host::{DeviceNumber, Root, memory};

use crate::Job;
use crate::budget::Budget;
use crate::hub::{Access, Hub, Sighting};
use crate::lane::Outcome;
use crate::volume::{Kind, Volume};

/// Scanning takes one part in this many of a core.
const CPU_PARTS: u32 = 300;
/// Or in this many, once the machine has dirtied `SURGE` more.
const CPU_PARTS_IN_SURGE: u32 = 40;
const SURGE: Bytes = Bytes::mib(2);
/// Memory takes tens of megabytes in this time, from a writer that no shim holds.
const SCAN_INTERVAL: Duration = Duration::from_millis(20);
/// Most jobs start writing at once, so the first moments are watched closely whatever it costs.
const OPENING: Duration = Duration::from_millis(50);
const OPENING_INTERVAL: Duration = Duration::from_millis(3);
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(200);
/// Only scans that are further apart than this are worth bringing forward.
const SURGE_INTERVAL: Duration = Duration::from_millis(100);
/// Lets notices gather, so that a job of small files does not wake the scout for each.
const RING_INTERVAL: Duration = Duration::from_millis(2);

/// What was learned about the job as a whole.
#[derive(Debug, Default)]
pub struct Findings {
    pub io: Option<Io>,
    pub dirtied_by_all: Option<Bytes>,
    pub hidden_process: Option<String>,
}

impl Findings {
    /// The least that the job wrote and kept, beyond what the lanes saw of it.
    pub fn unseen(&self, lanes: &[Outcome]) -> Option<Bytes> {
        let seen = lanes.iter().map(|lane| lane.files.seen + lane.files.went_by).sum();
        self.io.map(|io| io.dirtied - io.cancelled - seen)
    }

    /// The most that it may have. What it cancelled need not have been its own.
    pub fn unaccounted(&self, lanes: &[Outcome]) -> Option<Bytes> {
        self.io.map(|io| io.dirtied - lanes.iter().map(|lane| lane.files.seen).sum())
    }
}

#[derive(Debug)]
pub struct Scout {
    job: Job,
    ancestor: u32,
    family: Family,
    /// The accounts that this process inherited across `exec`.
    inherited: Io,
    /// What each process had dirtied at the last scan.
    dirtied: HashMap<u32, Bytes>,
    dirtied_by_all: Option<Bytes>,
    /// What the machine had dirtied at the last surge.
    last_surge: Option<Bytes>,
    /// Whether each file system that was seen is on a local disk.
    is_local: HashMap<DeviceNumber, bool>,
    findings: Findings,
}

impl Scout {
    pub fn new(job: Job) -> io::Result<Self> {
        let root = Root::live();
        let own = process::own_id(&root).ok_or(io::Error::other("/proc is not mounted"))?;
        let ancestor = match job {
            Job::Process(pid) | Job::ProcessOnDisks(pid) => pid,
            Job::Children => own,
        };
        let dirtied_by_all = memory::dirtied(&root);
        Ok(Self {
            job,
            ancestor,
            family: Family::of(&root, ancestor),
            inherited: Io::read(&root, own).unwrap_or_default(),
            dirtied: HashMap::new(),
            dirtied_by_all,
            last_surge: dirtied_by_all,
            is_local: HashMap::new(),
            findings: Findings::default(),
        })
    }

    pub fn ancestor(&self) -> u32 {
        self.ancestor
    }

    pub fn run(mut self, hub: &Arc<Hub>) -> Findings {
        let (board, started, mut budget) = (hub.board(), Instant::now(), Budget::default());
        let until_scan = |budget: &Budget| match started.elapsed() < OPENING {
            true => budget.wait(2, OPENING_INTERVAL),
            false => budget.wait(CPU_PARTS, SCAN_INTERVAL),
        };
        let mut heard = 0;
        loop {
            let rings = board.rings();
            let is_last = hub.is_scout_dismissed();
            board.heartbeat.fetch_add(1, SeqCst);
            hub.collect_notices();
            let is_due = is_last
                || until_scan(&budget).is_zero()
                || (budget.is_due(CPU_PARTS_IN_SURGE, SURGE_INTERVAL)
                    && self.is_surging(&hub.root));
            let sightings = is_due.then(|| budget.spend(|| self.scan(hub))).flatten();
            let has_written = sightings.is_some();
            // Routing a new disk costs many scans, once. On the budget it would blind the scout.
            let files = sightings.into_iter().flatten().filter(|it| self.admits(&hub.root, it));
            files.for_each(|file| hub.report_sighting(file));
            if has_written || rings != heard {
                hub.wake_lanes();
            }
            if is_last {
                return self.conclude(&hub.root);
            }
            if std::mem::replace(&mut heard, rings) != rings {
                thread::sleep(RING_INTERVAL);
            }
            let wait = until_scan(&budget).min(HEARTBEAT_INTERVAL);
            board.await_ring(rings, wait.as_millis() as u32 + 1);
        }
    }

    fn admits(&mut self, root: &Root, file: &Sighting) -> bool {
        let is_local = || {
            let volume = Volume::find(root, file.id.device, &file.path);
            volume.is_some_and(|volume| matches!(volume.kind, Kind::Local | Kind::Overlay))
        };
        !matches!(self.job, Job::ProcessOnDisks(_))
            || *self.is_local.entry(file.id.device).or_insert_with(is_local)
    }

    /// Whether anyone has written much since this last said so. Where scans are costly and so
    /// rare, a new writer would otherwise run free for seconds.
    fn is_surging(&mut self, root: &Root) -> bool {
        let now = memory::dirtied(root);
        let is_surging = now.zip(self.last_surge).is_some_and(|(now, then)| now - then >= SURGE);
        if is_surging {
            self.last_surge = now;
        }
        is_surging
    }

    /// The files of each process that has dirtied something, or `None` if none has.
    fn scan(&mut self, hub: &Hub) -> Option<Vec<Sighting>> {
        let before = std::mem::take(&mut self.dirtied);
        let mut sightings: Option<Vec<_>> = None;
        for pid in
            self.family.members(&hub.root).into_iter().skip(usize::from(self.job == Job::Children))
        {
            let has_written = match Io::read(&hub.root, pid) {
                Ok(io) => {
                    self.dirtied.insert(pid, io.dirtied);
                    io.dirtied != before.get(&pid).copied().unwrap_or_default()
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    // A process that is exiting looks the same, but only once.
                    self.dirtied.insert(pid, Bytes(u64::MAX));
                    if before.get(&pid) == Some(&Bytes(u64::MAX)) && is_running(&hub.root, pid) {
                        self.findings.hidden_process = process::name(&hub.root, pid);
                    }
                    false
                }
                // The kernel keeps no such accounts, or the process has gone.
                Err(_) => true,
            };
            if has_written {
                sightings.get_or_insert_default().extend(files_of(&hub.root, pid));
            }
        }
        sightings
    }

    fn conclude(mut self, root: &Root) -> Findings {
        if self.job == Job::Children {
            self.findings.io =
                Io::read(root, self.ancestor).ok().map(|io| io.since(self.inherited));
        }
        let all = memory::dirtied(root).zip(self.dirtied_by_all);
        Findings { dirtied_by_all: all.map(|(now, then)| now - then), ..self.findings }
    }
}

fn is_running(root: &Root, pid: u32) -> bool {
    root.bytes(format!("proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}

fn files_of(root: &Root, pid: u32) -> Vec<Sighting> {
    let open = |descriptor: Descriptor| {
        let id = Status::at(&descriptor.link(root))?.id;
        Some(Sighting { id, path: descriptor.path(root)?, access: Access::Open(descriptor) })
    };
    let mapped = process::mapped_for_writing(root, pid).into_iter().filter_map(|path| {
        Some(Sighting { id: Status::at(&path)?.id, path, access: Access::Mapped })
    });
    mapped.chain(Descriptor::writable(root, pid).into_iter().filter_map(open)).collect()
}
