//! The files that the job is reading from start to end, and how far the pacer has read ahead in each.
//!
//! The kernel reads ahead only when a reader misses the cache, or meets a page of its own last
//! read-ahead. A reader who stays behind the pacer does neither.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::sys;

const STREAMS: usize = 64;
const DEVICES: usize = 64;

const FREE: u32 = 0;
const CLAIMED: u32 = 1;
const OPEN: u32 = 2;

/// A part of the shared memory, under the same rules.
#[repr(C)]
pub struct Streams {
    all: [Stream; STREAMS],
    /// The devices whose reads are left to the kernel.
    let_go: [AtomicU64; DEVICES],
}

/// One descriptor of one process. A shim claims it, and only the pacer frees it.
#[repr(C)]
pub struct Stream {
    state: AtomicU32,
    /// The reader.
    pub pid: AtomicU32,
    /// Its descriptor.
    pub fd: AtomicU32,
    /// Set when the reader has closed the file, or gone elsewhere in it.
    pub is_over: AtomicU32,
    /// Set while the pacer looks at the stream without being called.
    pub attended: AtomicU32,
    device: AtomicU64,
    /// The file.
    pub inode: AtomicU64,
    /// The offset at which the reader began.
    pub start: AtomicU64,
    /// Where it was last seen.
    pub position: AtomicU64,
    /// It waits until `ready` has reached this.
    pub needed: AtomicU64,
    /// Everything from `position` up to this is in the cache. Advanced by the pacer.
    pub ready: AtomicU64,
}

impl Stream {
    /// The major and minor number of its file system.
    pub fn device(&self) -> (u32, u32) {
        sys::unpack_device(self.device.load(SeqCst))
    }

    /// Leaves the reader to itself.
    pub fn free(&self) {
        self.state.store(FREE, SeqCst);
    }

    pub(crate) fn belongs_to(&self, pid: u32, fd: i32) -> bool {
        self.state.load(SeqCst) == OPEN
            && self.is_over.load(SeqCst) == 0
            && (self.pid.load(SeqCst), self.fd.load(SeqCst)) == (pid, fd as u32)
    }
}

impl Streams {
    /// Those that are in use, each with its number.
    pub fn open(&self) -> impl Iterator<Item = (usize, &Stream)> {
        self.all.iter().enumerate().filter(|(_, stream)| stream.state.load(SeqCst) == OPEN)
    }

    /// Leaves the reads of a device to the kernel, for good.
    pub fn let_go(&self, number: (u32, u32)) {
        let device = sys::pack_device(number);
        let take = |place: &AtomicU64| {
            place.compare_exchange(0, device, SeqCst, SeqCst).err().is_none_or(|it| it == device)
        };
        // With no room left, each stream there is freed as it comes.
        self.let_go.iter().any(take);
        self.open().filter(|(_, it)| it.device() == number).for_each(|(_, it)| it.free());
    }

    /// Whether they have been.
    pub fn is_let_go(&self, number: (u32, u32)) -> bool {
        self.has_let_go(sys::pack_device(number))
    }

    pub(crate) fn has_let_go(&self, device: u64) -> bool {
        let devices = self.let_go.iter().map(|place| place.load(SeqCst));
        devices.take_while(|&it| it != 0).any(|it| it == device)
    }

    pub(crate) fn find(&self, pid: u32, fd: i32) -> Option<&Stream> {
        self.all.iter().find(|stream| stream.belongs_to(pid, fd))
    }

    /// `None` if all are taken.
    pub(crate) fn claim(
        &self,
        (pid, fd): (u32, i32),
        (device, inode): (u64, u64),
        (start, position): (u64, u64),
    ) -> Option<&Stream> {
        let claim = |it: &&Stream| it.state.compare_exchange(FREE, CLAIMED, SeqCst, SeqCst).is_ok();
        let stream = self.all.iter().find(claim)?;
        stream.pid.store(pid, SeqCst);
        stream.fd.store(fd as u32, SeqCst);
        stream.is_over.store(0, SeqCst);
        stream.attended.store(0, SeqCst);
        stream.device.store(device, SeqCst);
        stream.inode.store(inode, SeqCst);
        stream.start.store(start, SeqCst);
        for offset in [&stream.position, &stream.needed, &stream.ready] {
            offset.store(position, SeqCst);
        }
        stream.state.store(OPEN, SeqCst);
        Some(stream)
    }
}
