//! Reading ahead for the job's streams on one disk, a window at a time.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::fs::{Advice, OFlags, fadvise, fcntl_getfl, fcntl_setfl};
use unstall_control::Window;
use unstall_core::Bytes;
use unstall_host::DeviceNumber;
use unstall_host::file::{self, FileId};
use unstall_host::process::Descriptor;
use unstall_shim::Stream;

use crate::context::Context;

/// A stream that has not moved for this long gives up its place. Its reader may have died.
const STANDSTILL: Duration = Duration::from_secs(1);
/// The kernel reads at least this much for one request to read ahead, and at most its setting.
const STEP_MIN: Bytes = Bytes::kib(128);
/// The most of a range that is cached already to pass over in one window.
const CACHED_MAX: Bytes = Bytes::mib(16);

/// The readers of the volumes of one driver. They are let go when this is dropped.
pub struct Readers<'a> {
    context: &'a Context,
    devices: Vec<DeviceNumber>,
    /// The disk's setting.
    pub read_ahead: Bytes,
    /// How far to stay ahead of a reader.
    lead: Bytes,
    /// Each stream's position, and since when it has had nothing to wait for there.
    positions: HashMap<usize, (u64, Instant)>,
    /// The stream that was served last.
    turn: usize,
}

impl<'a> Readers<'a> {
    pub fn new(context: &'a Context, read_ahead: Option<Bytes>) -> Self {
        let (devices, lead, positions, turn) = Default::default();
        let read_ahead = read_ahead.unwrap_or(STEP_MIN);
        Self { context, devices, read_ahead, lead, positions, turn }
    }

    pub fn adopt(&mut self, devices: impl IntoIterator<Item = DeviceNumber>) {
        self.devices.extend(devices);
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    fn streams(&self) -> impl Iterator<Item = (usize, &'a Stream)> {
        let is_ours = |stream: &Stream| self.devices.contains(&device_of(stream));
        self.context.shared().streams.open().filter(move |(_, stream)| is_ours(stream))
    }

    /// Frees the streams that are over, and returns what the others need to have `lead` in hand.
    /// Without a lead, the readers are let go for good.
    pub fn look(&mut self, lead: Option<Bytes>) -> Bytes {
        let Some(lead) = lead else {
            self.let_go();
            return Bytes::ZERO;
        };
        self.lead = lead;
        let (now, before, mut all) =
            (Instant::now(), std::mem::take(&mut self.positions), Bytes::ZERO);
        for (at, stream) in self.streams().collect::<Vec<_>>() {
            let (position, wanted) = (stream.position.load(SeqCst), self.wanted(stream));
            let still =
                before.get(&at).filter(|(was, _)| *was == position && wanted == Bytes::ZERO);
            let since = still.map_or(now, |(_, since)| *since);
            if stream.is_over.load(SeqCst) != 0 || now >= since + STANDSTILL {
                stream.free();
            } else {
                self.positions.insert(at, (position, since));
                all += wanted;
            }
        }
        all
    }

    /// A reader earns its lead by reading, so that one who soon stops costs little.
    fn wanted(&self, stream: &Stream) -> Bytes {
        let [start, position, needed, ready] =
            [&stream.start, &stream.position, &stream.needed, &stream.ready]
                .map(|offset| Bytes(offset.load(SeqCst)));
        needed.max(position + self.lead.min(position - start)) - ready
    }

    /// While the driver is busy it looks at the streams anyway, so a reader who waits need not ring.
    pub fn attend(&self, is_attended: bool) {
        self.streams().for_each(|(_, it)| it.attended.store(u32::from(is_attended), SeqCst));
    }

    /// Reads a window for the next stream, and returns how much of it came from the disk. Its lead is
    /// waited for only if somebody else `is_waiting`, which is told whether there is one.
    pub fn read(&mut self, window: Window, is_waiting: impl FnOnce(bool) -> bool) -> Bytes {
        let due = self.streams().filter(|(_, stream)| self.wanted(stream) > Bytes::ZERO);
        let Some((at, stream)) = due.min_by_key(|&(at, _)| (at <= self.turn, at)) else {
            return Bytes::ZERO;
        };
        self.turn = at;
        let before = read_by_thread();
        let file = self.open(stream);
        // The reader goes on by itself, and so meets the error too if it is the disk's.
        match file.and_then(|file| self.read_from(&file, stream, window, is_waiting)) {
            Ok(ready) => stream.ready.store(ready, SeqCst),
            Err(_) => stream.free(),
        }
        self.context.shared().announce();
        read_by_thread() - before
    }

    /// The stream's file, through the cache and without the kernel's read-ahead.
    fn open(&self, stream: &Stream) -> io::Result<File> {
        let id = FileId { device: device_of(stream), inode: stream.inode.load(SeqCst) };
        if self.context.is_leased(id) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let file = file::reopen(&descriptor_of(stream).link(&self.context.root), id)?;
        fcntl_setfl(&file, fcntl_getfl(&file)? - OFlags::DIRECT)?;
        fadvise(&file, 0, None, Advice::Random)?;
        Ok(file)
    }

    /// Returns how far the reader may go.
    fn read_from(
        &self,
        file: &File,
        stream: &Stream,
        Window { size, lead, .. }: Window,
        is_waiting: impl FnOnce(bool) -> bool,
    ) -> io::Result<u64> {
        let (length, step) = (file.metadata()?.len(), self.read_ahead.max(STEP_MIN).0);
        let fetch = |start: u64, size: Bytes| -> io::Result<u64> {
            let end = start.saturating_add(size.0).next_multiple_of(file::page()).min(length);
            for at in (start..end).step_by(step as usize) {
                fadvise(file, at, NonZeroU64::new(step.min(end - at)), Advice::WillNeed)?;
            }
            Ok(end)
        };
        let wait = |end: u64| file.read_at(&mut [0], end.saturating_sub(1));

        let first = stream.ready.load(SeqCst).max(stream.position.load(SeqCst)).min(length);
        let earned = self.wanted(stream).max(Bytes(first) - Bytes(stream.start.load(SeqCst)));
        let (size, before) = ((size - lead).min(earned).max(Bytes(1)), read_by_thread());
        let mut awaited = fetch(first, size)?;
        while awaited < length && awaited - first < CACHED_MAX.0 && read_by_thread() == before {
            awaited = fetch(awaited, size)?;
        }
        let end = fetch(awaited, lead)?;
        wait(awaited)?;
        if is_waiting(end > awaited) {
            wait(end)?;
        }
        // The reader is free from the last window on, also if the file grows.
        Ok(if end < length { end } else { u64::MAX })
    }

    pub fn let_go(&mut self) {
        let shared = self.context.shared();
        self.positions.clear();
        if !self.devices.is_empty() {
            self.devices.drain(..).for_each(|it| shared.streams.let_go((it.major, it.minor)));
            shared.announce();
        }
    }
}

impl Drop for Readers<'_> {
    fn drop(&mut self) {
        self.let_go();
    }
}

pub fn descriptor_of(stream: &Stream) -> Descriptor {
    Descriptor { pid: stream.pid.load(SeqCst), fd: stream.fd.load(SeqCst) }
}

pub fn device_of(stream: &Stream) -> DeviceNumber {
    let (major, minor) = stream.device();
    DeviceNumber { major, minor }
}

/// What this thread has had read from disks.
fn read_by_thread() -> Bytes {
    // SAFETY: the structure is made of integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer outlives the call, which cannot fail with these arguments.
    unsafe { libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage) };
    Bytes(usage.ru_inblock as u64 * 512)
}
