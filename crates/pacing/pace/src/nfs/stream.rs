//! One file that the job has open on NFS: sending its new data, and waiting for the commit.
//!
//! It is never synced here. NFS reports an error to `write` and `close` only if nobody has been
//! told yet, so an `fsync` would take it from a job that relies on those.

use std::fs::File;
use std::mem;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use unstall_core::Bytes;
use unstall_host::file::{self, FOLIO_MAX, FileId, Status};
use unstall_host::process::{Descriptor, Io};

use super::frontier::Frontier;
use crate::context::Context;

/// A file that is deleted while open here would linger under another name, and keep its folder from
/// being removed. From this size on, the shim has the pacer let go first.
const LARGE: Bytes = Bytes::mib(1);
/// How that other name begins.
const DELETED: &[u8] = b".nfs";

pub struct Stream {
    id: FileId,
    holder: Descriptor,
    file: Option<File>,
    frontier: Frontier,
    /// What has been put down to the holder's process.
    charged: Bytes,
    /// Covers all that is uncommitted.
    span: Range<u64>,
    uncommitted: Bytes,
    unsent: Bytes,
    /// Direct, leased, deleted or unreadable.
    is_left_alone: bool,
}

impl Stream {
    pub fn new(id: FileId, holder: Descriptor) -> Self {
        let (file, frontier, charged, span, uncommitted, unsent, is_left_alone) =
            Default::default();
        Self { id, holder, file, frontier, charged, span, uncommitted, unsent, is_left_alone }
    }

    pub fn pass_to(&mut self, holder: Descriptor) {
        if mem::replace(&mut self.holder, holder).pid != holder.pid {
            self.charged = Bytes::ZERO;
        }
    }

    pub fn is_paced(&self) -> bool {
        self.frontier.size() >= LARGE && !self.is_left_alone
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    pub fn sent(&self) -> Bytes {
        self.uncommitted - self.unsent
    }

    pub fn uncommitted(&self) -> Bytes {
        self.uncommitted
    }

    pub fn unsent(&self) -> Bytes {
        self.unsent
    }

    /// Returns what was written since the last look, and whether the job still has the file open.
    pub fn look(&mut self, context: &Context) -> (Bytes, bool) {
        let held = self.holder.state(&context.root).and_then(|state| {
            let status = Status::at(&self.holder.link(&context.root))?;
            (status.id == self.id).then_some((status, state))
        });
        let status = held.map(|(status, _)| status).or_else(|| Status::of(self.file.as_ref()?));
        let Some(size) = status.and_then(|status| status.size) else { return (Bytes::ZERO, false) };
        let state = held.map(|(_, state)| state);
        let most = || Some(Io::read(&context.root, self.holder.pid).ok()?.dirtied - self.charged);
        let new = self.frontier.advance(size, state.map(|state| state.position), most);
        let written = Bytes(new.end - new.start);
        if written > Bytes::ZERO {
            let start = if self.span.is_empty() { new.start } else { self.span.start };
            self.span = start.min(new.start)..new.end;
            self.charged += written;
            self.uncommitted += written;
            self.unsent += written;
        }
        self.is_left_alone |= state.is_some_and(|state| state.direct || state.leased);
        if !self.is_paced() {
            self.close();
        }
        (written, held.is_some())
    }

    /// Starts writing at most `most`, and says how much. The kernel follows it with a commit.
    pub fn send(&mut self, context: &Context, most: Bytes) -> Bytes {
        let piece = self.unsent.min(most);
        if !self.is_paced() || piece == Bytes::ZERO {
            return Bytes::ZERO;
        }
        self.unsent -= piece;
        self.open(context);
        // A congested client may have passed over an earlier piece, so that is offered again. An
        // error stays with the file, for the job to hear of.
        if let Some(file) = &self.file {
            let end = self.span.end.saturating_sub(self.unsent.0);
            let _ = file::start_writeback(file, self.span.start..end);
        }
        piece
    }

    /// What was sent and not answered yet, if the kernel can tell.
    pub fn in_flight(&self) -> Option<Bytes> {
        let Some(file) = &self.file else { return Some(Bytes::ZERO) };
        Some(file::cachestat(file, self.span.clone()).ok()?.writeback)
    }

    /// Waits until the server has committed the whole file, while its writers wait too.
    pub fn commit(&mut self, context: &Context) {
        if !self.is_paced() || mem::take(&mut self.uncommitted) == Bytes::ZERO {
            return;
        }
        self.unsent = Bytes::ZERO;
        self.open(context);
        let (span, Some(file)) = (mem::take(&mut self.span), &self.file) else { return };
        let _ = file::flush_holding(file, 0..file::page());
        if context.options.drop_cache {
            // The last span may have ended inside a folio, which is dropped only whole.
            let own = span.end.saturating_sub(self.charged.0);
            let _ = file::evict(file, span.start.saturating_sub(FOLIO_MAX).max(own)..span.end);
        }
    }

    fn open(&mut self, context: &Context) {
        let Some(path) = self.holder.path(&context.root) else { return };
        let is_deleted = path.file_name().is_some_and(|name| name.as_bytes().starts_with(DELETED));
        if is_deleted || (self.file.is_none() && context.is_leased(self.id)) {
            (self.file, self.is_left_alone) = (None, true);
        } else if self.file.is_none() {
            self.file = file::reopen(&self.holder.link(&context.root), self.id).ok();
            self.is_left_alone = self.file.is_none();
        }
    }

    pub fn close(&mut self) {
        self.file = None;
    }
}
