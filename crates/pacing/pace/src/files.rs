//! The files of one lane: their backlog, and the order in which they are written.

mod tracked;

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, mem};

use unstall_core::Bytes;
use unstall_host::file::FileId;
use unstall_host::mounts::Mounts;

pub use self::tracked::Handle;
use self::tracked::{Look, Tracked};
use crate::Failure;
use crate::hub::{Access, Hub, Sighting};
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
/// Files that get an fsync of their own at the end, so that an error can name them.
const NAMED_MAX: usize = 32;
const FAILURES_MAX: usize = 16;
/// Deleting this much unwritten data marks a job as one that writes temporary files.
const TEMPORARY_MIN: Bytes = Bytes::kib(512);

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

/// What is left for the closing sync and the report.
#[derive(Debug, Default)]
pub struct History {
    /// Everything that was seen to be dirtied.
    pub seen: Bytes,
    /// What was added to known files and was clean again at the next look, as under `O_DSYNC`.
    pub went_by: Bytes,
    pub volumes: Vec<Arc<Volume>>,
    /// The first files that were written, and every raw device.
    pub named: HashMap<FileId, (PathBuf, bool)>,
    /// Whether there were more than those.
    pub has_unnamed: bool,
    pub failures: Vec<Failure>,
}

impl History {
    pub fn has_raw_device(&self) -> bool {
        self.named.values().any(|&(_, is_device)| is_device)
    }

    /// Whether any file system that was written to is still mounted.
    pub fn is_mounted(&self, mounts: &Mounts) -> bool {
        let mut own = self.volumes.iter().filter_map(|volume| volume.mount.as_ref());
        own.any(|own| mounts.iter().any(|mount| mount.device == own.device))
    }

    /// The mount points and raw devices that were written to, or failing those the first files.
    pub fn places(&self) -> Vec<&Path> {
        let points = self.volumes.iter().filter_map(|volume| Some(&*volume.mount.as_ref()?.point));
        let named = || self.named.values().map(|(path, is_device)| (&**path, *is_device));
        let devices = named().filter_map(|(path, is_device)| is_device.then_some(path));
        let places: Vec<_> = points.chain(devices).collect();
        if places.is_empty() { named().map(|(path, _)| path).collect() } else { places }
    }
}

#[derive(Default)]
pub struct Files {
    all: HashMap<FileId, Tracked>,
    /// Those that the job has open, or that have been sighted and not looked at yet.
    live: HashSet<FileId>,
    /// Those with a backlog, oldest first.
    queue: VecDeque<FileId>,
    remembered: VecDeque<FileId>,
    /// Those that may have a handle.
    opened: Vec<FileId>,
    backlog: Bytes,
    scattered: Bytes,
    rewritten: bool,
    pub history: History,
}

impl Files {
    pub fn backlog(&self) -> Bytes {
        self.backlog
    }

    /// Whether most of the backlog is in files that are written here and there.
    pub fn is_scattered(&self) -> bool {
        self.scattered > self.backlog.scale(0.5)
    }

    pub fn is_crowded(&self) -> bool {
        self.queue.len() >= QUEUE_MAX
    }

    /// How many the job has open.
    pub fn live(&self) -> usize {
        self.live.len()
    }

    /// Whether data was rewritten or deleted unwritten since this was last asked.
    pub fn take_rewrite(&mut self) -> bool {
        mem::take(&mut self.rewritten)
    }

    /// Takes in a sighting, and looks at the file if there is anything new about it.
    pub fn admit(&mut self, hub: &Hub, volume: Arc<Volume>, sighting: Sighting) {
        let Sighting { id, path, access } = sighting;
        if !self.history.volumes.iter().any(|known| Arc::ptr_eq(known, &volume)) {
            self.history.volumes.push(Arc::clone(&volume));
        }
        if !self.all.contains_key(&id) {
            if access == Access::Renamed || self.all.len() >= 2 * QUEUE_MAX {
                self.history.has_unnamed = true;
                return;
            }
            self.all.insert(id, Tracked::new(id, volume, PathBuf::new()));
        }
        let Some(file) = self.all.get_mut(&id) else { return };
        // A device keeps its name: /proc adds "(deleted)" to it once the disk has gone.
        if !file.is_device {
            if let Some((name, _)) = self.history.named.get_mut(&id) {
                name.clone_from(&path);
            }
            file.path = path;
        }
        if let Access::Open(holder) = access {
            file.holder = Some(holder);
        }
        if self.live.insert(id) && (access != Access::Mapped || file.ledger.size() == 0) {
            self.look(hub, id, false);
        }
    }

    /// Looks at every file that the job has open.
    pub fn look_at_live(&mut self, hub: &Hub, recount: bool) {
        for id in self.live.iter().copied().collect::<Vec<_>>() {
            self.look(hub, id, recount);
        }
    }

    fn look(&mut self, hub: &Hub, id: FileId, recount: bool) {
        let Some((look, was_dirty, rewritten)) = self.change(id, |file| {
            let (look, was_dirty) = (file.look(hub, recount), file.ledger.dirty());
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
                self.history.seen += dirty;
                self.history.went_by += clean;
            }
            Look::Gone => self.lose(was_dirty),
        }
        let Some(file) = self.all.get_mut(&id) else { return };
        let named = &mut self.history.named;
        if named.len() < NAMED_MAX || file.is_device {
            named.entry(id).or_insert_with(|| (file.path.clone(), file.is_device));
        } else {
            self.history.has_unnamed |= !named.contains_key(&id);
        }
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
    /// take turns if `rotate` is set, so that each of their writers meets the kernel hold.
    pub fn next_window(&mut self, hub: &Hub, window: Bytes, rotate: bool) -> Vec<Piece> {
        let (mut pieces, mut room) = (Vec::new(), window);
        for _ in 0..self.queue.len().min(BATCH_MAX) {
            let Some(id) = self.queue.pop_front() else { break };
            let piece = self.change(id, |file| {
                let Some(handle) = file.open(hub) else {
                    return Err(mem::take(&mut file.ledger).dirty());
                };
                let next = file.ledger.next(room, |range| handle.dirty(range));
                Ok(next.map(|(range, dirty)| {
                    let is_last = range.end >= file.ledger.size();
                    Piece { id, handle, range, dirty, cleaned: Bytes::ZERO, is_last }
                }))
            });
            let piece =
                piece.transpose().map_err(|dirty| self.lose(dirty)).ok().flatten().flatten();
            let taken = piece.as_ref().map_or(Bytes::ZERO, |piece| piece.dirty);
            pieces.extend(piece);
            room -= taken;
            let is_full = room < window.scale(0.25);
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

    /// Notes that `bytes` more of a file went out than was asked for.
    pub fn cleaned(&mut self, id: FileId, bytes: Bytes) {
        self.change(id, |file| file.ledger.cleaned(bytes));
    }

    pub fn failed(&mut self, id: FileId, error: io::Error) {
        let failures = &mut self.history.failures;
        if let Some(file) = self.all.get(&id)
            && failures.len() < FAILURES_MAX
            && !failures.iter().any(|failure| failure.path == file.path)
        {
            failures.push(Failure { path: file.path.clone(), error });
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
