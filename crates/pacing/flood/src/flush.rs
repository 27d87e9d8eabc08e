//! Flushing a disk's volatile cache, in a thread of its own, since the driver never waits for a disk.
//!
//! It syncs the disk's node, because a file of its own would keep a mount busy. Where a file system
//! lies on the whole disk, that also sends the metadata which is ready to go.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use unstall_host::Root;
use unstall_host::block::Disk;

pub struct Flusher {
    orders: SyncSender<()>,
    results: Receiver<io::Result<Duration>>,
}

impl Flusher {
    /// `None` if none of the disks called `names` has such a cache.
    pub fn of(root: &Root, names: &[String]) -> Option<io::Result<Self>> {
        let has_cache =
            |name: &&String| Disk::named(root, name).is_some_and(|it| it.has_volatile_cache());
        let nodes =
            names.iter().filter(has_cache).map(|it| root.join("dev").join(it.replace('!', "/")));
        let nodes = Some(nodes.collect::<Vec<_>>()).filter(|nodes| !nodes.is_empty())?;
        let ((orders, ordered), (done, results)) = (mpsc::sync_channel(1), mpsc::channel());
        let work = move || {
            for () in ordered {
                let began = Instant::now();
                let result =
                    nodes.iter().try_for_each(|node| flush(node)).map(|()| began.elapsed());
                if done.send(result).is_err() {
                    return;
                }
            }
        };
        Some(
            thread::Builder::new()
                .name("flusher".into())
                .spawn(work)
                .map(|_| Self { orders, results }),
        )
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

fn flush(node: &Path) -> io::Result<()> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(node)?.sync_data()
}
