//! Finding the files that a job writes, by watching its processes from outside.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{io, thread};

use unstall_core::Bytes;
use unstall_host::file::Status;
use unstall_host::process::{self, Descriptor, Family, Io};
use unstall_host::storage::Storage;
use unstall_host::{DeviceNumber, Root, memory};

use crate::Job;
use crate::budget::Budget;
use crate::context::Context;
use crate::router::{Access, FoundFile};
use crate::volume::Volume;

/// Scanning takes one part in this many of a core.
const CPU_PARTS: u32 = 300;
/// Or in this many, once the machine has dirtied `SURGE` more.
const CPU_PARTS_IN_SURGE: u32 = 40;
const SURGE: Bytes = Bytes::mib(2);
/// Memory takes tens of megabytes in this time, from a writer that no shim holds.
const SCAN_INTERVAL: Duration = Duration::from_millis(20);
/// Most jobs start writing at once, so the first moments are watched closely whatever it costs.
const OPENING: Duration = Duration::from_millis(50);
const CPU_PARTS_AT_OPENING: u32 = 2;
const OPENING_INTERVAL: Duration = Duration::from_millis(3);
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(200);
/// Only scans that are further apart than this are worth bringing forward.
const SURGE_INTERVAL: Duration = Duration::from_millis(100);
/// Lets notices gather, so that a job of small files does not wake the scanner for each.
const RING_INTERVAL: Duration = Duration::from_millis(2);
/// A process is asked what it wrote itself each time that its account has grown by this factor.
const WRITER_GROWTH: f64 = 2.0;
/// And first at this much. Less cannot make it the job's main writer.
const WRITER_MIN: Bytes = Bytes::mib(1);

/// What was learned about the job's processes.
#[derive(Debug, Default)]
pub struct Findings {
    /// The name of a process that could not be looked into.
    pub hidden_process: Option<String>,
    /// The most that one process was seen to write past the shim, and its name.
    pub unheld_writer: Option<(Bytes, String)>,
}

#[derive(Debug)]
pub struct Scanner {
    job: Job,
    family: Family,
    /// What each process had dirtied at the last scan.
    dirtied: HashMap<u32, Bytes>,
    /// What the machine had dirtied at the last surge.
    last_surge: Option<Bytes>,
    /// Whether each file system that was seen is on a local disk.
    is_local: HashMap<DeviceNumber, bool>,
    findings: Findings,
}

impl Scanner {
    pub fn new(root: &Root, job: Job, ancestor: u32) -> Self {
        Self {
            job,
            family: Family::of(root, ancestor),
            dirtied: HashMap::new(),
            last_surge: memory::dirtied(root),
            is_local: HashMap::new(),
            findings: Findings::default(),
        }
    }

    /// Scans until `must_stop` is set and the bell has rung, and then once more.
    pub fn run(mut self, context: &Arc<Context>, must_stop: &AtomicBool) -> Findings {
        let (shared, started, mut budget) = (context.shared(), Instant::now(), Budget::default());
        let until_scan = |budget: &Budget| match started.elapsed() < OPENING {
            true => budget.wait(CPU_PARTS_AT_OPENING, OPENING_INTERVAL),
            false => budget.wait(CPU_PARTS, SCAN_INTERVAL),
        };
        let mut heard = 0;
        loop {
            let rings = shared.rings();
            let is_last = must_stop.load(SeqCst);
            shared.heartbeat.fetch_add(1, SeqCst);
            context.router.collect_notices(context);
            let is_due = is_last
                || until_scan(&budget).is_zero()
                || (budget.is_due(CPU_PARTS_IN_SURGE, SURGE_INTERVAL)
                    && self.is_surging(&context.root));
            let found = is_due.then(|| budget.spend(|| self.scan(context))).flatten();
            let has_written = found.is_some();
            // Routing a new disk costs many scans, once. On the budget it would blind the scanner.
            let files = found.into_iter().flatten().filter(|it| self.admits(&context.root, it));
            files.for_each(|file| context.router.route(context, file));
            if has_written || rings != heard {
                context.router.wake_drivers();
            }
            if is_last {
                return self.findings;
            }
            if std::mem::replace(&mut heard, rings) != rings {
                thread::sleep(RING_INTERVAL);
            }
            let wait = until_scan(&budget).min(HEARTBEAT_INTERVAL);
            shared.await_ring(rings, wait.as_millis() as u32 + 1);
        }
    }

    fn admits(&mut self, root: &Root, file: &FoundFile) -> bool {
        let is_local = || {
            let volume = Volume::find(root, file.id.device, &file.path);
            volume.is_some_and(|volume| matches!(volume.storage, Storage::Block | Storage::Overlay))
        };
        !matches!(self.job, Job::ProcessOnDisks(_))
            || *self.is_local.entry(file.id.device).or_insert_with(is_local)
    }

    /// Whether anyone has written much since this last said so. Where scans are costly and so
    /// rare, a new writer would otherwise run free for seconds.
    fn is_surging(&mut self, root: &Root) -> bool {
        let now = memory::dirtied(root);
        // A 32-bit kernel's counter wraps, and would then stay below its last value.
        let has_moved = |(now, then): (Bytes, Bytes)| now < then || now - then >= SURGE;
        let is_surging = now.zip(self.last_surge).is_some_and(has_moved);
        if is_surging {
            self.last_surge = now;
        }
        is_surging
    }

    /// The files of each process that has dirtied something, or `None` if none has.
    fn scan(&mut self, context: &Context) -> Option<Vec<FoundFile>> {
        let before = std::mem::take(&mut self.dirtied);
        let mut found: Option<Vec<_>> = None;
        for pid in self
            .family
            .members(&context.root)
            .into_iter()
            .skip(usize::from(self.job == Job::Children))
        {
            let has_written = match Io::read(&context.root, pid) {
                Ok(io) => {
                    self.dirtied.insert(pid, io.dirtied);
                    let earlier = before.get(&pid).copied().unwrap_or_default();
                    if io.dirtied != earlier {
                        self.note_writer(context, pid, io.dirtied);
                    }
                    io.dirtied != earlier
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    // A process that is exiting looks the same, but only once.
                    self.dirtied.insert(pid, Bytes(u64::MAX));
                    if before.get(&pid) == Some(&Bytes(u64::MAX)) && is_running(&context.root, pid)
                    {
                        self.findings.hidden_process = process::name(&context.root, pid);
                    }
                    false
                }
                // The kernel keeps no such accounts, or the process has gone.
                Err(_) => true,
            };
            if has_written {
                found.get_or_insert_default().extend(files_of(&context.root, pid));
            }
        }
        found
    }

    /// Notes that `pid` has written more, and has `dirtied` that much by now.
    fn note_writer(&mut self, context: &Context, pid: u32, dirtied: Bytes) {
        if dirtied >= WRITER_MIN && !context.router.writes_through_shim(pid) {
            self.name_writer(context, pid, dirtied);
            // Where there is a shim, the account may be that of children which had it.
            if self.findings.unheld_writer.is_some() || context.shared().gates().next().is_none() {
                context.note_unheld_writes(pid);
            }
        }
    }

    /// Keeps the name of the process that writes most without the shim.
    fn name_writer(&mut self, context: &Context, pid: u32, dirtied: Bytes) {
        let most = self.findings.unheld_writer.as_ref().map_or(Bytes::ZERO, |(most, _)| *most);
        if dirtied < most.scale(WRITER_GROWTH) {
            return;
        }
        // The account of a process includes the children that it has reaped. Its threads' do not.
        let of_thread = |thread| Io::of_thread(&context.root, pid, thread).ok();
        let threads = process::threads(&context.root, pid).filter_map(of_thread);
        let own: Bytes = threads.map(|io| io.dirtied).sum();
        if own > most.max(WRITER_MIN)
            && let Some(name) = process::name(&context.root, pid)
        {
            self.findings.unheld_writer = Some((own, name));
        }
    }
}

fn is_running(root: &Root, pid: u32) -> bool {
    root.bytes(format!("proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}

fn files_of(root: &Root, pid: u32) -> Vec<FoundFile> {
    let open = |descriptor: Descriptor| {
        let id = Status::at(&descriptor.link(root))?.id;
        Some(FoundFile { id, path: descriptor.path(root)?, access: Access::Open(descriptor) })
    };
    let mapped = process::mapped_for_writing(root, pid).into_iter().filter_map(|path| {
        Some(FoundFile { id: Status::at(&path)?.id, path, access: Access::Mapped })
    });
    mapped.chain(Descriptor::writable(root, pid).into_iter().filter_map(open)).collect()
}
