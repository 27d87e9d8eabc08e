//! Flushing a disk's volatile cache, in a thread of its own, since the driver never waits for a disk.
//!
//! It syncs the disk's node, because a file of its own would keep a mount busy. A file system that
//! lies on the whole disk keeps its metadata in that node's pages, and sending those after each
//! window makes a disk seek. Only io_uring can sync a range, and so leave them out.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use io_uring::{IoUring, opcode, types};
use unstall_host::Root;
use unstall_host::block::Disk;

/// An offset at which no disk has a page.
const BEYOND: u64 = 1 << 62;

pub struct Flusher {
    orders: SyncSender<()>,
    results: Receiver<io::Result<Duration>>,
}

impl Flusher {
    /// `None` if none of the disks called `names` has such a cache.
    pub fn of(root: &Root, names: &[String]) -> io::Result<Option<Self>> {
        let has_cache =
            |name: &&String| Disk::named(root, name).is_some_and(|it| it.has_volatile_cache());
        let nodes =
            names.iter().filter(has_cache).map(|it| root.join("dev").join(it.replace('!', "/")));
        let nodes = Vec::from_iter(nodes);
        if nodes.is_empty() {
            return Ok(None);
        }
        let ((orders, ordered), (done, results)) = (mpsc::sync_channel(1), mpsc::channel());
        let work = move || {
            let mut ring = None;
            for () in ordered {
                let ring = ring.get_or_insert_with(|| IoUring::new(1).ok());
                let began = Instant::now();
                let result =
                    nodes.iter().try_for_each(|node| flush(node, ring)).map(|()| began.elapsed());
                if done.send(result).is_err() {
                    return;
                }
            }
        };
        thread::Builder::new().name("flusher".into()).spawn(work)?;
        Ok(Some(Self { orders, results }))
    }

    /// False if that could not be done.
    pub fn start(&self) -> bool {
        self.orders.try_send(()).is_ok()
    }

    /// How long the flush took, once it is over.
    pub fn result(&self) -> Option<io::Result<Duration>> {
        match self.results.try_recv() {
            Ok(result) => Some(result),
            Err(TryRecvError::Empty) => None,
            Err(error) => Some(Err(io::Error::other(error))),
        }
    }
}

fn flush(node: &Path, ring: &mut Option<IoUring>) -> io::Result<()> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(node)?;
    let Some(ring) = ring else { return file.sync_data() };
    let sync = opcode::Fsync::new(types::Fd(file.as_raw_fd())).offset(BEYOND).len(1).build();
    // SAFETY: the request points to no memory.
    unsafe { ring.submission().push(&sync) }.map_err(io::Error::other)?;
    loop {
        match (ring.submit_and_wait(1), ring.completion().next().map(|done| done.result())) {
            (_, Some(0..)) => return Ok(()),
            (_, Some(error)) => return Err(io::Error::from_raw_os_error(-error)),
            (Err(error), None) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            (_, None) => {}
        }
    }
}
