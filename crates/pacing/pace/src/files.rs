//! The files of one disk: their backlog, and the order in which they are written.

mod history;
mod sizes;
mod tracked;

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, mem};

use unstall_core::Bytes;
use unstall_host::file::FileId;

pub use self::history::History;
use self::sizes::Sizes;
pub use self::tracked::Handle;
use self::tracked::{Look, Tracked};
use crate::context::Context;
use crate::router::{Access, FoundFile};
use crate::volume::Volume;

/// Files in one window. Each takes a descriptor while it is written.
const BATCH_MAX: usize = 512;
/// Files that stay open here from one window to the next.
const KEPT_OPEN_MAX: usize = 8;
/// With this many waiting, the writer is held whatever their size; past twice that, they are left
/// to the kernel. This bounds memory.
const QUEUE_MAX: usize = 8192;
/// Finished files that are remembered, in case they are written again or were only renamed.
const REMEMBERED_MAX: usize = 1024;
/// A writer who is this many files ahead finishes each before it can be held there.
const CLOSED_MANY: usize = 8;
/// Deleting this much unwritten data marks a job as one that writes temporary files.
const TEMPORARY_MIN: Bytes = Bytes::kib(512);
/// A window is full with less than this share of it left. Another file would cost more than it adds.
const ROOM_SHARE_MIN: f64 = 0.25;

/// Part of a window.
pub struct Piece {
    pub id: FileId,
    pub handle: Handle,
    pub range: Range<u64>,
    pub dirty: Bytes,
    /// What sending it really cleaned, where that is known to be more.
    pub cleaned: Bytes,
    /// Whether it reaches the end of the file.
    pub is_last: bool,
}

#[derive(Default)]
pub struct Files {
    all: HashMap<FileId, Tracked>,
    /// Those that the job has open, or that have been found and not looked at yet.
    live: HashSet<FileId>,
    /// Those with a backlog, oldest first.
    queue: VecDeque<FileId>,
    remembered: VecDeque<FileId>,
    /// Those that may have a handle.
    opened: Vec<FileId>,
    backlog: Bytes,
    scattered: Bytes,
    rewritten: bool,
    /// The largest of them since there last was none to write.
    size_max: Bytes,
    sizes: Sizes,
    /// Whether small closed files are taken to be dirty without asking, as a sync will write them.
    pub awaits_sync: bool,
    pub history: History,
}

impl Files {
    pub fn backlog(&self) -> Bytes {
        self.backlog
    }

    /// Whether most of the backlog is in files that are written here and there.
    pub fn is_scattered(&self) -> bool {
        self.scattered > self.backlog - self.scattered
    }

    pub fn is_crowded(&self) -> bool {
        self.queue.len() >= QUEUE_MAX
    }

    pub fn size_max(&self) -> Bytes {
        self.size_max
    }

    /// How many the job has open.
    pub fn live(&self) -> usize {
        self.live.len()
    }

    /// Whether the backlog is in many files that are closed already, whose locks hold nobody.
    pub fn is_mostly_closed(&self) -> bool {
        self.queue.len() > self.live.len() + CLOSED_MANY
    }

    pub fn are_tiny(&self) -> bool {
        self.sizes.are_tiny()
    }

    /// Whether data was rewritten or deleted unwritten since this was last asked.
    pub fn take_rewrite(&mut self) -> bool {
        mem::take(&mut self.rewritten)
    }

    /// Takes in a file that was found, and looks at it if there is anything new about it.
    pub fn admit(&mut self, context: &Context, volume: Arc<Volume>, found: FoundFile) {
        let FoundFile { id, path, access } = found;
        if self.live.is_empty() && self.queue.is_empty() {
            self.size_max = Bytes::ZERO;
        }
        if !self.all.contains_key(&id) {
            if access == Access::Renamed || self.all.len() >= 2 * QUEUE_MAX {
                self.history.has_unnamed = true;
                return;
            }
            self.all.insert(id, Tracked::new(id, volume, PathBuf::new()));
            self.sizes.add_file();
        }
        let Some(file) = self.all.get_mut(&id) else { return };
        // A device keeps its name: /proc adds "(deleted)" to it once the disk has gone.
        if !file.is_device {
            self.history.rename(id, &path);
            file.path = path;
        }
        file.is_presumed &= matches!(access, Access::Closed | Access::Renamed);
        if let Access::Open(holder) = access {
            file.holder = Some(holder);
        }
        if self.live.insert(id) && (access != Access::Mapped || file.ledger.size() == 0) {
            self.look(context, id, false);
        }
    }

    /// Looks at every file that the job has open.
    pub fn look_at_live(&mut self, context: &Context, recount: bool) {
        for id in self.live.iter().copied().collect::<Vec<_>>() {
            self.look(context, id, recount);
        }
    }

    fn look(&mut self, context: &Context, id: FileId, recount: bool) {
        let awaits_sync = self.awaits_sync;
        let Some((look, was_dirty, rewritten)) = self.change(id, |file| {
            let (look, was_dirty) = (file.look(context, recount, awaits_sync), file.ledger.dirty());
            if matches!(look, Look::Gone) {
                file.ledger = Default::default();
            }
            (look, was_dirty, file.ledger.take_rewrite())
        }) else {
            return;
        };
        self.rewritten |= rewritten;
        match look {
            Look::Grew { dirty, clean } => {
                if self.all.get(&id).is_some_and(|file| file.is_presumed) {
                    self.history.presumed += dirty + clean;
                }
                self.sizes.add_bytes(dirty + clean);
                self.history.seen += dirty;
                self.history.went_by += clean;
            }
            Look::Gone => self.lose(was_dirty),
        }
        let Some(file) = self.all.get_mut(&id) else { return };
        // Asking a stranger's file for errors would take them from its owner.
        match file.is_presumed {
            true => self.history.has_unnamed = true,
            false => self.history.name(id, &file.path, &file.volume),
        }
        self.history.was_short_of_space |= file.volume.is_short_of_space();
        self.size_max = self.size_max.max(Bytes(file.ledger.size()));
        if file.holder.is_none() || self.opened.len() >= BATCH_MAX {
            file.close();
        } else if !self.opened.contains(&id) {
            self.opened.push(id);
        }
        if file.ledger.dirty() > Bytes::ZERO && !mem::replace(&mut file.is_queued, true) {
            self.queue.push_back(id);
        }
        if file.holder.is_none() {
            self.live.remove(&id);
            self.retire_if_idle(id);
        }
    }

    /// Notes that a file with `dirty` unwritten is no longer there.
    fn lose(&mut self, dirty: Bytes) {
        self.history.seen -= dirty;
        self.history.has_unnamed = true;
        self.rewritten |= dirty >= TEMPORARY_MIN;
    }

    /// Runs `change` on a file, and keeps the totals in step with it.
    fn change<T>(&mut self, id: FileId, change: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
        let file = self.all.get_mut(&id)?;
        let parts = |file: &Tracked| {
            let dirty = file.ledger.dirty();
            (dirty, if file.ledger.is_scattered() { dirty } else { Bytes::ZERO })
        };
        let before = parts(file);
        let result = change(file);
        let after = parts(file);
        self.backlog = self.backlog + after.0 - before.0;
        self.scattered = self.scattered + after.1 - before.1;
        Some(result)
    }

    fn is_idle(&self, id: FileId) -> bool {
        !self.live.contains(&id) && self.all.get(&id).is_some_and(|file| !file.is_queued)
    }

    fn retire_if_idle(&mut self, id: FileId) {
        if self.is_idle(id) {
            self.remembered.push_back(id);
        }
        if self.remembered.len() > REMEMBERED_MAX
            && let Some(oldest) = self.remembered.pop_front().filter(|&id| self.is_idle(id))
        {
            self.all.remove(&oldest);
        }
    }

    /// The next `window` of dirty data.
    ///
    /// A closed file is finished before the next is begun, which keeps the disk in order. Open ones
    /// come first and take turns if `rotate` is set, so that each of their writers meets the kernel hold.
    pub fn next_window(&mut self, context: &Context, window: Bytes, rotate: bool) -> Vec<Piece> {
        let (mut pieces, mut room) = (Vec::new(), window);
        let open =
            rotate.then(|| self.queue.iter().position(|id| self.live.contains(id))).flatten();
        if let Some(id) = open.and_then(|at| self.queue.remove(at)) {
            self.queue.push_front(id);
        }
        for _ in 0..self.queue.len().min(BATCH_MAX) {
            let Some(id) = self.queue.pop_front() else { break };
            let piece = self.next_piece(context, id, room);
            let taken = piece.as_ref().map_or(Bytes::ZERO, |piece| piece.dirty);
            pieces.extend(piece);
            room -= taken;
            let is_full = room < window.scale(ROOM_SHARE_MIN);
            let Some(file) = self.all.get_mut(&id) else { continue };
            if file.holder.is_none() {
                file.close();
            } else if !self.opened.contains(&id) {
                self.opened.push(id);
            }
            if file.ledger.dirty() == Bytes::ZERO {
                file.is_queued = false;
                self.retire_if_idle(id);
            } else if is_full && !(rotate && file.holder.is_some()) {
                self.queue.push_front(id);
            } else {
                self.queue.push_back(id);
            }
            if is_full {
                break;
            }
        }
        pieces
    }

    /// About `room` of a file's backlog. If the file cannot be opened, that is left to the kernel.
    fn next_piece(&mut self, context: &Context, id: FileId, room: Bytes) -> Option<Piece> {
        let file = self.all.get_mut(&id)?;
        let Some(handle) = file.open(context) else {
            if file.volume.is_short_of_space() {
                self.change(id, |file| file.ledger.forget());
            } else {
                let dirty = self.change(id, |file| mem::take(&mut file.ledger).dirty())?;
                self.lose(dirty);
            }
            return None;
        };
        self.change(id, |file| {
            let (range, dirty) = file.ledger.next(room, |range| handle.dirty(range))?;
            let is_last = range.end >= file.ledger.size();
            Some(Piece { id, handle, range, dirty, cleaned: Bytes::ZERO, is_last })
        })?
    }

    /// Notes that `piece` has been written, and really held `retired`.
    pub fn written(&mut self, piece: &Piece, retired: Bytes) {
        self.change(piece.id, |file| {
            file.ledger.written(piece.range.clone(), retired);
            let is_done =
                piece.is_last && file.ledger.dirty() == Bytes::ZERO && file.holder.is_none();
            file.drop_cached(
                &piece.handle,
                if is_done { 0 } else { piece.range.start }..piece.range.end,
            );
        });
    }

    /// Notes that a sync has written the whole backlog, and returns how much that was.
    pub fn synced(&mut self) -> Bytes {
        let backlog = self.backlog;
        for id in mem::take(&mut self.queue) {
            self.change(id, |file| {
                file.ledger.forget();
                file.is_queued = false;
            });
            self.retire_if_idle(id);
        }
        backlog
    }

    /// The file that is next to be written.
    pub fn first(&self) -> Option<FileId> {
        self.queue.front().copied()
    }

    /// Notes that `bytes` more of a file went out than was asked for.
    pub fn cleaned(&mut self, id: FileId, bytes: Bytes) {
        self.change(id, |file| file.ledger.cleaned(bytes));
    }

    /// Where a file lies.
    pub fn place(&self, id: FileId) -> Option<(&Volume, &Path)> {
        self.all.get(&id).map(|file| (&*file.volume, &*file.path))
    }

    pub fn failed(&mut self, id: FileId, error: io::Error) {
        if let Some(file) = self.all.get(&id) {
            let mount = file.volume.mount.as_ref().filter(|_| file.is_presumed);
            self.history.fail(mount.map_or(&file.path, |mount| &mount.point), error);
        }
    }

    /// Closes the files that are open here, unless they are few and `keep_few` is set.
    pub fn close(&mut self, keep_few: bool) {
        if !keep_few || self.live.len() > KEPT_OPEN_MAX || self.opened.len() > KEPT_OPEN_MAX {
            for id in self.opened.drain(..) {
                self.all.get_mut(&id).map(Tracked::close);
            }
        }
    }
}
