//! Which files the job holds a lease on. Opening one would break the lease, and signal its holder.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use unstall_host::Root;
use unstall_host::file::{FileId, Status};
use unstall_host::process::{self, Descriptor, Family};
use unstall_shim::SharedMemory;

/// A job with up to this many descriptors is searched before every open.
const FEW_DESCRIPTORS: usize = 64;
/// Each one more makes a search last this much longer, which bounds its share of a core.
const REUSE_PER_DESCRIPTOR: Duration = Duration::from_micros(500);

#[derive(Debug, Default)]
pub struct Leases {
    /// The leased inodes, as of that many requests to let go being made and being done. A list
    /// that was read between the two does not have the new lease yet.
    announced: ([u32; 2], HashSet<u64>),
    /// What the last search found, and until when that stands.
    found: Option<(Instant, Vec<FileId>)>,
}

impl Leases {
    /// A shim announces each lease. Where no shim writes, the job's descriptors are searched,
    /// which misses a lease that is taken between the search and the open.
    pub fn cover(&mut self, id: FileId, root: &Root, shared: &SharedMemory, ancestor: u32) -> bool {
        self.is_announced(id, root, shared)
            || (crate::gates::find(shared, id.device).is_none()
                && self.is_found(id, root, ancestor))
    }

    fn is_announced(&mut self, id: FileId, root: &Root, shared: &SharedMemory) -> bool {
        if shared.leases.load(SeqCst) == 0 {
            return false;
        }
        let requests = [&shared.let_go_asked, &shared.let_go_done].map(|count| count.load(SeqCst));
        if self.announced.0 != requests {
            self.announced = (requests, process::leased_inodes(root));
        }
        self.announced.1.contains(&id.inode)
    }

    fn is_found(&mut self, id: FileId, root: &Root, ancestor: u32) -> bool {
        self.found.take_if(|(until, _)| *until <= Instant::now());
        self.found.get_or_insert_with(|| search(root, ancestor)).1.contains(&id)
    }
}

fn search(root: &Root, ancestor: u32) -> (Instant, Vec<FileId>) {
    let own = process::own_id(root);
    let members = Family::of(root, ancestor).members(root).into_iter();
    let descriptors: Vec<_> = members
        .filter(|&pid| Some(pid) != own)
        .flat_map(|pid| Descriptor::all(root, pid))
        .collect();
    let leased = descriptors
        .iter()
        .filter(|descriptor| descriptor.state(root).is_some_and(|state| state.leased))
        .filter_map(|descriptor| Some(Status::at(&descriptor.link(root))?.id))
        .collect();
    let excess = descriptors.len().saturating_sub(FEW_DESCRIPTORS) as u32;
    (Instant::now() + REUSE_PER_DESCRIPTOR * excess, leased)
}
