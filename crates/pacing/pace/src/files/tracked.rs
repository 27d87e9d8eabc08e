//! One file of the job: how to reach it, and what has happened to it since the last look.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use unstall_core::Bytes;
use unstall_host::file::{self, FOLIO_MAX, FileId, Status};
use unstall_host::process::{Descriptor, Io};
use unstall_host::storage::Storage;

use crate::context::Context;
use crate::ledger::{Ledger, plausible};
use crate::volume::Volume;

/// A file that grows by more between two looks may be old or sparse, rather than written.
const JUMP_MIN: Bytes = Bytes::mib(8);
/// How much of such a jump is believed when its writer cannot be asked.
const JUMP_MAX: Bytes = Bytes::mib(256);
/// A file up to this size may be taken to be dirty throughout.
const ASSUMED_MAX: Bytes = Bytes::kib(64);

#[derive(Debug)]
pub struct Tracked {
    pub id: FileId,
    pub volume: Arc<Volume>,
    pub path: PathBuf,
    /// Where the job has it open for writing.
    pub holder: Option<Descriptor>,
    pub ledger: Ledger,
    pub is_queued: bool,
    pub is_device: bool,
    /// Whether it was only found in a folder of the job's, and so may be a stranger's.
    pub is_presumed: bool,
    /// How much of it may be older than the job. Known only if the cache is to be dropped.
    old: Option<u64>,
    handle: Option<Handle>,
    /// Whether the kernel has counted its pages, and so will again.
    is_countable: bool,
    stamp: (i64, u32),
    /// Written since the last recount, without its size or offset moving.
    stirred: bool,
}

/// The file, opened here.
#[derive(Clone, Debug)]
pub struct Handle {
    pub file: Rc<File>,
    /// Whether the kernel can count its dirty pages.
    pub is_counted: bool,
    pub storage: Storage,
}

impl Handle {
    pub fn dirty(&self, range: Range<u64>) -> Option<Bytes> {
        self.is_counted.then(|| file::cachestat(&*self.file, range).ok()).flatten().map(|c| c.dirty)
    }
}

/// What a look at a file found.
pub enum Look {
    /// This much was written. What is `clean` was on the disk by the time of the look.
    Grew { dirty: Bytes, clean: Bytes },
    /// It was deleted, renamed or unmounted.
    Gone,
}

const UNCHANGED: Look = Look::Grew { dirty: Bytes::ZERO, clean: Bytes::ZERO };

impl Tracked {
    pub fn new(id: FileId, volume: Arc<Volume>, path: PathBuf) -> Self {
        let (holder, handle, ledger, stamp) = Default::default();
        let (is_queued, is_device, is_countable, old, stirred) = Default::default();
        Self {
            id,
            volume,
            path,
            holder,
            ledger,
            is_queued,
            is_device,
            is_presumed: true,
            old,
            handle,
            is_countable,
            stamp,
            stirred,
        }
    }

    /// Catches up with the file. With `recount`, also finds what was written in place. One that
    /// `awaits_sync` is not opened if it is new, small and finished.
    pub fn look(&mut self, context: &Context, recount: bool, awaits_sync: bool) -> Look {
        let is_this = |status: &Status| status.id == self.id;
        let open = self.holder.and_then(|holder| {
            let status = || Status::at(&holder.link(&context.root)).filter(is_this);
            // Most small files are closed before the first look, which one call can tell.
            if self.ledger.size() == 0 {
                status()?;
            }
            let state = holder.state(&context.root)?;
            Some((status()?, Some(state)))
        });
        let closed = || Some((Status::at(&self.path).filter(is_this)?, None));
        let Some((status, state)) = open.or_else(closed) else {
            (self.holder, self.handle) = (None, None);
            return Look::Gone;
        };
        // What was written in place just before the close would otherwise never be found.
        let recount = recount || (state.is_none() && self.ledger.size() > 0);
        self.holder = self.holder.filter(|_| state.is_some());
        self.is_device = status.size.is_none();

        let position = state.map(|state| state.position);
        let size = status.size.unwrap_or(self.ledger.size().max(position.unwrap_or(0)));
        if context.options.drop_cache && !self.is_presumed {
            let old = self.old.unwrap_or_else(|| {
                if self.is_device || context.is_new(&self.path) { 0 } else { size }
            });
            self.old = Some(old.min(size));
        }
        let was_known = self.ledger.size() > 0;
        let mut range = self.ledger.moved(size, position);
        let restamped = std::mem::replace(&mut self.stamp, status.stamp) != status.stamp;
        self.stirred = range.is_empty() && (self.stirred || restamped);
        let length = Bytes(range.end) - Bytes(range.start);
        let is_short = self.volume.is_short_of_space();
        if !self.volume.storage.is_paceable()
            || is_short
            || state.is_some_and(|s| s.leased || s.direct)
        {
            self.handle = None;
            self.ledger.forget();
            return Look::Grew { dirty: length, clean: Bytes::ZERO };
        }
        if size == 0 || (range.is_empty() && !recount) {
            return UNCHANGED;
        }
        if awaits_sync && !was_known && self.holder.is_none() && length <= ASSUMED_MAX {
            return Look::Grew { dirty: self.ledger.add(range, |_| None), clean: Bytes::ZERO };
        }
        let Some(handle) = self.open(context) else {
            self.ledger.forget();
            return UNCHANGED;
        };
        if !handle.is_counted && length > JUMP_MIN {
            let io = self.holder.and_then(|holder| Io::read(&context.root, holder.pid).ok());
            range = plausible(range, position, io.map_or(JUMP_MAX, |io| io.dirtied));
        }
        let start = range.start;
        let mut added = self.ledger.add(range, |range| handle.dirty(range));
        // What the job syncs by itself passes through no window.
        if self.ledger.dirty() == Bytes::ZERO {
            self.drop_cached(&handle, if self.holder.is_some() { start } else { 0 }..u64::MAX);
        }
        if recount {
            let stirred = std::mem::take(&mut self.stirred);
            let before = self.ledger.dirty();
            added += self.ledger.recount(stirred, |range| handle.dirty(range));
            if before > Bytes::ZERO && self.ledger.dirty() == Bytes::ZERO {
                self.drop_cached(&handle, 0..u64::MAX);
            }
        }
        Look::Grew { dirty: added, clean: if was_known { length - added } else { Bytes::ZERO } }
    }

    /// Drops `range` from the cache if that was asked for, as far as it is new data.
    pub fn drop_cached(&self, handle: &Handle, range: Range<u64>) {
        let Some(old) = self.old else { return };
        let (size, page) = (self.ledger.size(), file::page());
        // The next append would have to read a partial page back.
        let last = if self.holder.is_some() { size / page } else { size.div_ceil(page) };
        // The last range may have ended inside a folio, which is dropped only whole.
        let start = (range.start.saturating_sub(1) / FOLIO_MAX * FOLIO_MAX).max(old);
        let _ = file::evict(&*handle.file, start..range.end.min(last * page));
    }

    /// The file, unless it has gone, is leased, may not be read or its space may be needed.
    pub fn open(&mut self, context: &Context) -> Option<Handle> {
        if self.volume.is_short_of_space() {
            self.handle = None;
        } else if self.handle.is_none() && !context.is_leased(self.id) {
            let link = self.holder.map(|holder| holder.link(&context.root));
            let mut paths = link.iter().chain([&self.path]);
            let file = paths.find_map(|path| file::reopen(path, self.id).ok())?;
            // Older kernels count an overlay's own pages, of which there are none.
            let storage = self.volume.storage;
            let tail = self.ledger.size().saturating_sub(1)..self.ledger.size().max(1);
            let is_counted = self.is_countable
                || file::cachestat(&file, tail)
                    .is_ok_and(|pages| storage != Storage::Overlay || pages.cached > Bytes::ZERO);
            self.is_countable = is_counted && storage != Storage::Overlay;
            self.handle = Some(Handle { file: Rc::new(file), is_counted, storage });
        }
        self.handle.clone()
    }

    pub fn close(&mut self) {
        self.handle = None;
    }
}
