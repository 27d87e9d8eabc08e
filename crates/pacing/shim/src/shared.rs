//! The memory that the pacer shares with every shim of a job.
//!
//! All zeros is a valid state. Every field is atomic and no value is trusted as an index, so a
//! program that scribbles on it can spoil its own pacing and nothing else.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicI32, AtomicI64, AtomicU8, AtomicU32, AtomicU64};

use crate::streams::Streams;
use crate::sys;

const GATES: usize = 64;
const SLOTS: usize = 512;
const PATH_BYTES: usize = 992;
/// Bytes that pass a gate before the pacer has looked at its device.
const OPENING: u64 = 2 << 20;

const FREE: u32 = 0;
const CLAIMED: u32 = 1;
const POSTED: u32 = 2;

/// What the pacer and the shims tell each other.
#[repr(C)]
pub struct SharedMemory {
    /// Advanced by the pacer several times a second.
    pub heartbeat: AtomicU32,
    /// When the job started, in nanoseconds since 1970.
    pub started_ns: AtomicI64,
    /// Set if the job is to drop from the cache what it reads.
    pub drops_cache: AtomicU32,
    /// Set when the pacer is about to exit, and so to take the shim's image with it.
    pub leaving: AtomicU32,
    /// Programs that have been lent the shim, and have not loaded it yet.
    pub loading: AtomicI32,
    /// Set for good once the job has asked for a lease.
    pub leases: AtomicU32,
    /// How many of the pacer's threads have a file of the job open.
    pub touching: AtomicU32,
    /// Counts requests that the pacer close the job's files.
    pub let_go_asked: AtomicU32,
    /// Counts those that are over.
    pub let_go_done: AtomicU32,
    /// Set if no pacer could be started, so that nobody is to wait for one.
    is_unpaced: AtomicU32,
    /// Each device that the pacer may open files on, and the index of the driver that does.
    routes: [Route; GATES],
    /// `touching`, for each driver apart. Drivers beyond the last share a count.
    touching_by_driver: [AtomicU32; GATES],
    /// A shim has something new for the pacer.
    bell: Signal,
    /// The pacer has changed something that a shim may be waiting for.
    pub(crate) change: Signal,
    gates: [Gate; GATES],
    /// What the job is reading.
    #[doc(hidden)]
    pub streams: Streams,
    posted: AtomicU32,
    states: [AtomicU32; SLOTS],
    slots: [Slot; SLOTS],
}

#[repr(C)]
struct Route {
    device: AtomicU64,
    driver: AtomicU32,
}

/// A counter to sleep on, which costs a system call to raise only when somebody does.
#[repr(C)]
pub(crate) struct Signal {
    count: AtomicU32,
    awaited: AtomicU32,
}

impl Signal {
    pub fn count(&self) -> u32 {
        self.count.load(SeqCst)
    }

    pub fn wait(&self, seen: u32, milliseconds: u32) {
        self.awaited.store(1, SeqCst);
        sys::wait(&self.count, seen, milliseconds);
    }

    fn raise(&self) {
        self.count.fetch_add(1, SeqCst);
        if self.awaited.swap(0, SeqCst) != 0 {
            sys::wake(&self.count);
        }
    }
}

/// The hold on one file system or raw device. Positions count the bytes written through it.
#[repr(C)]
pub struct Gate {
    device: AtomicU64,
    /// Advanced by the shims.
    pub written: AtomicU64,
    /// A write waits while `written` is past this. Zero until the pacer has set it.
    pub limit: AtomicU64,
    /// Everything before this is on the device, or near enough for an fsync to be brief.
    pub settled: AtomicU64,
    /// The position that a shim is waiting to see settled.
    pub wanted: AtomicU64,
    /// Set while the pacer looks at the gate without being called.
    pub attended: AtomicU32,
    /// The error number that a `syncfs` of the pacer's has met. The kernel reports it to nobody who
    /// opens a file later, so the shim does.
    #[doc(hidden)]
    pub sync_error: AtomicI32,
}

impl Gate {
    /// The major and minor number that it belongs to.
    pub fn device(&self) -> (u32, u32) {
        let device = self.device.load(SeqCst);
        sys::unpack_device(device)
    }

    pub(crate) fn is_for(&self, file: &sys::Status) -> bool {
        self.device.load(SeqCst) == file.destination()
    }

    /// Whether a write may go ahead.
    pub fn is_open(&self) -> bool {
        let limit = self.limit.load(SeqCst);
        self.written.load(SeqCst) <= if limit == 0 { OPENING } else { limit }
    }

    /// Lets everything through from now on.
    pub fn open_for_good(&self) {
        self.limit.store(u64::MAX, SeqCst);
        self.settled.store(u64::MAX, SeqCst);
    }
}

/// Why a shim names a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    /// A process is about to write to it.
    Writing,
    /// It has a new name, which matters only if it was written.
    Renamed,
}

/// A file that a shim tells the pacer about.
#[derive(Clone, Copy, Debug)]
pub struct Notice<'a> {
    /// Why.
    pub kind: NoticeKind,
    /// The major and minor number that writes to it go to.
    pub device: (u32, u32),
    /// Its inode.
    pub inode: u64,
    /// The process that has it open.
    pub pid: u32,
    /// The descriptor there.
    pub fd: u32,
    /// Its path, or nothing if that was too long.
    pub path: &'a [u8],
}

#[repr(C)]
struct Slot {
    device: AtomicU64,
    inode: AtomicU64,
    pid: AtomicU32,
    fd: AtomicU32,
    renamed: AtomicU32,
    length: AtomicU32,
    path: [AtomicU8; PATH_BYTES],
}

impl SharedMemory {
    /// The gates that shims have claimed.
    pub fn gates(&self) -> impl Iterator<Item = &Gate> {
        self.gates.iter().take_while(|gate| gate.device.load(SeqCst) != 0)
    }

    /// The gate of `device`, claimed if need be, unless all are taken.
    pub(crate) fn gate(&self, device: u64) -> Option<&Gate> {
        self.gates.iter().find(|gate| match gate.device.load(SeqCst) {
            0 => {
                gate.device.compare_exchange(0, device, SeqCst, SeqCst).err().unwrap_or(device)
                    == device
            }
            other => other == device,
        })
    }

    /// Says that no pacer will ever answer.
    #[doc(hidden)]
    pub fn declare_unpaced(&self) {
        self.is_unpaced.store(1, SeqCst);
        self.announce();
    }

    pub(crate) fn is_unpaced(&self) -> bool {
        self.is_unpaced.load(SeqCst) != 0
    }

    /// Notes which driver opens the files of a device, before it does. For one thread at a time.
    #[doc(hidden)]
    pub fn add_route(&self, device: (u32, u32), driver: u32) {
        if let Some(route) = self.routes.iter().find(|route| route.device.load(SeqCst) == 0) {
            route.driver.store(driver, SeqCst);
            route.device.store(sys::pack_device(device), SeqCst);
        }
    }

    /// The count that is above zero while `driver` has a file of the job open.
    #[doc(hidden)]
    pub fn touching_by(&self, driver: u32) -> &AtomicU32 {
        &self.touching_by_driver[driver as usize % GATES]
    }

    /// The count that covers the device of `file`, unless the pacer opens nothing there.
    pub(crate) fn touching_at(&self, file: &sys::Status) -> Option<&AtomicU32> {
        for route in &self.routes {
            match route.device.load(SeqCst) {
                0 => return None,
                device if device == file.destination() => {
                    return Some(self.touching_by(route.driver.load(SeqCst)));
                }
                _ => {}
            }
        }
        Some(&self.touching)
    }

    /// Whether the job has written to any device yet.
    pub(crate) fn has_devices(&self) -> bool {
        self.gates().next().is_some() || self.routes[0].device.load(SeqCst) != 0
    }

    /// Wakes the pacer.
    pub fn ring(&self) {
        self.bell.raise();
    }

    /// How often the bell has rung.
    pub fn rings(&self) -> u32 {
        self.bell.count()
    }

    /// Sleeps until the bell has rung other than `seen` times, or `milliseconds` have passed.
    pub fn await_ring(&self, seen: u32, milliseconds: u32) {
        self.bell.wait(seen, milliseconds);
    }

    /// Wakes the shims that wait, to look again.
    pub fn announce(&self) {
        self.change.raise();
    }

    /// Tells the pacer of the open file `fd`. False if there is no room for now.
    ///
    /// Slots are a pool, not a ring, so a process killed half-way loses one slot and blocks nobody.
    pub(crate) fn post(&self, kind: NoticeKind, fd: i32, status: &sys::Status) -> bool {
        let claim = |(state, _): &(&AtomicU32, &Slot)| {
            state.load(Relaxed) == FREE
                && state.compare_exchange(FREE, CLAIMED, SeqCst, SeqCst).is_ok()
        };
        let Some((state, slot)) = self.states.iter().zip(&self.slots).find(claim) else {
            return false;
        };
        // SAFETY: the path is `PATH_BYTES` of atomics, which may be written through a shared borrow.
        let length = unsafe { sys::path_of(fd, slot.path.as_ptr() as *mut u8, PATH_BYTES) };
        slot.length.store(length.unwrap_or(0) as u32, Relaxed);
        slot.device.store(status.destination(), Relaxed);
        slot.inode.store(status.inode, Relaxed);
        slot.pid.store(sys::process_id(), Relaxed);
        slot.fd.store(fd as u32, Relaxed);
        slot.renamed.store(u32::from(kind == NoticeKind::Renamed), Relaxed);
        state.store(POSTED, SeqCst);
        self.posted.store(1, SeqCst);
        self.ring();
        true
    }

    /// Hands over every notice that was posted, and frees its slot. For one thread at a time.
    pub fn take_notices(&self, mut each: impl FnMut(Notice<'_>)) {
        if self.posted.swap(0, SeqCst) == 0 {
            return;
        }
        let mut path = [0; PATH_BYTES];
        for (state, slot) in self.states.iter().zip(&self.slots) {
            if state.load(SeqCst) != POSTED {
                continue;
            }
            let path = &mut path[..(slot.length.load(Relaxed) as usize).min(PATH_BYTES)];
            path.iter_mut().zip(&slot.path).for_each(|(to, from)| *to = from.load(Relaxed));
            let device = slot.device.load(Relaxed);
            let renamed = slot.renamed.load(Relaxed) != 0;
            each(Notice {
                kind: if renamed { NoticeKind::Renamed } else { NoticeKind::Writing },
                device: sys::unpack_device(device),
                inode: slot.inode.load(Relaxed),
                pid: slot.pid.load(Relaxed),
                fd: slot.fd.load(Relaxed),
                path,
            });
            state.store(FREE, SeqCst);
        }
        self.announce();
    }
}
