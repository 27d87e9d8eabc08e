//! Sending an NFS mount's backlog in pieces, ahead of its flush.
//!
//! A flush sends a whole file and only then asks for a commit, so the network and the server's disk
//! take turns. The kernel follows each piece with a commit of its own, so they work together.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::thread::sleep;
use std::time::Duration;

use unstall_core::Bytes;
use unstall_host::file::{self, Status};
use unstall_host::process::{self, Descriptor};
use unstall_host::{DeviceNumber, Root};

const PIECE_MIN: Bytes = Bytes::mib(2);
/// Bounds the calls for a huge file, and the commits for a huge backlog.
const PIECES_MAX: u64 = 4096;
const POLL: Duration = Duration::from_millis(1);

/// Does nothing unless `folder` is on NFS. Errors are left for the flush to report.
pub fn send_ahead(root: &Root, folder: impl AsFd) {
    let is_nfs =
        rustix::fs::fstatfs(&folder).is_ok_and(|fs| fs.f_type == rustix::fs::NFS_SUPER_MAGIC);
    let Some(status) = is_nfs.then(|| rustix::fs::fstat(&folder).ok()).flatten() else { return };
    let (device, mut seen) = (DeviceNumber::from_raw(status.st_dev), HashSet::new());
    // Closing a file commits it, so the backlog is in those that are open.
    for holder in process::ids(root).flat_map(|pid| Descriptor::writable(root, pid)) {
        let link = holder.link(root);
        if let Some(Status { id, size: Some(size), .. }) = Status::at(&link)
            && id.device == device
            && size > PIECE_MIN.0
            && seen.insert(id)
            && !process::leased_inodes(root).contains(&id.inode)
            && let Ok(file) = file::reopen(&link, id)
        {
            send(&file, size);
        }
    }
}

fn send(file: &File, size: u64) {
    let piece = (size / PIECES_MAX).next_multiple_of(PIECE_MIN.0).max(PIECE_MIN.0);
    for start in (0..size).step_by(piece as usize) {
        let _ = file::start_writeback(file, start..size.min(start + piece));
        // A commit queues behind the writes on its connection, so few may be on their way.
        let earlier = start.saturating_sub(piece)..start;
        while file::cachestat(file, earlier.clone())
            .is_ok_and(|pages| pages.writeback > Bytes::ZERO)
        {
            sleep(POLL);
        }
    }
}
