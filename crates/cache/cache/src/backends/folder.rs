//! Many files in one folder, of which a bounded number are open.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};

use super::device::lock;
use super::failure::{Durability, cannot, cannot_open, copy_of, refusal};
use super::handle::Handle;
use crate::backend::Shortage;
use crate::{Backend, FileId, Synced};

/// A backend of many files in one folder, each named by its number in decimal.
///
/// It uses about a quarter of the process's limit of descriptors, two for each open file, and
/// more only while that many calls run at once. A changed file is synced before it is closed, so
/// raise the limit if the files being written outnumber an eighth of it. The folder must stay
/// where it is: once it has moved, opening or deleting a file fails.
///
/// If the process runs out of descriptors, it closes its own files to open the next. When it has
/// none to close, the cache keeps the data and tries again: see [the contract](crate).
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    folder: File,
    names: Durability,
    open_max: usize,
    table: Mutex<Table>,
}

#[derive(Debug, Default)]
struct Table {
    /// Each handle with the value of `uses` when it was last taken.
    open: HashMap<FileId, (Arc<Handle>, u64)>,
    /// The errors of files that have been closed since.
    failed: HashMap<FileId, io::Error>,
    uses: u64,
}

impl Table {
    /// The file to close next: one that no call is using, and if possible one that needs no sync.
    fn victim(&self, keep: FileId, may_sync: bool) -> Option<(FileId, Arc<Handle>)> {
        (self.open.iter())
            .filter(|(file, (handle, _))| **file != keep && Arc::strong_count(handle) == 1)
            .filter(|(_, (handle, _))| may_sync || !handle.durability.is_undecided())
            .min_by_key(|(_, (handle, used))| (handle.durability.is_undecided(), *used))
            .map(|(file, (handle, _))| (*file, Arc::clone(handle)))
    }
}

impl Folder {
    /// Opens an existing folder, and locks it with `flock` against a second cache.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::ResourceBusy`] if it is in use, and the system's error if it cannot be opened.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(path, flags, Mode::empty());
        let folder = lock(folder.map_err(|errno| cannot("open", path, errno))?.into(), path)?;
        // The working directory may change.
        let path = std::path::absolute(path).map_err(|cause| cannot("open", path, cause))?;
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let open_max = (descriptors / 8).clamp(1, 4096) as usize;
        let names = Durability::default();
        // Whoever made the files that are here may not have synced their names.
        names.mark_changed();
        Ok(Self { path, folder, names, open_max, table: Mutex::default() })
    }

    /// Fails if the folder has moved, since all its files would then seem to be empty.
    fn path_of(&self, file: FileId) -> io::Result<PathBuf> {
        let failed = |cause| cannot("use", &self.path, cause);
        let held = self.folder.metadata().map_err(failed)?;
        match fs::metadata(&self.path) {
            Ok(found) if (found.dev(), found.ino()) == (held.dev(), held.ino()) => {
                Ok(self.path.join(file.0.to_string()))
            }
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(failed(cause)),
            _ => Err(refusal(ErrorKind::Other, "use", &self.path, "it was moved or replaced")),
        }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The handle of `file`, or `None` if it does not exist.
    fn existing(&self, file: FileId) -> io::Result<Option<Arc<Handle>>> {
        match self.handle(file, false) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn created(&self, file: FileId) -> io::Result<Arc<Handle>> {
        self.handle(file, true)
    }

    /// Only a change syncs another file to make room. A writer's own thread asks for lengths and
    /// reads, so those take one place more, which the next change gives back.
    fn handle(&self, file: FileId, is_change: bool) -> io::Result<Arc<Handle>> {
        let mut table = self.table();
        let mut is_short = false;
        loop {
            table.uses += 1;
            let now = table.uses;
            if let Some(error) = table.failed.get(&file) {
                return Err(copy_of(error));
            }
            let is_open = table.open.contains_key(&file);
            let others = table.open.len() - usize::from(is_open);
            let needs_room = is_short || (others >= self.open_max && (is_change || !is_open));
            match needs_room.then(|| table.victim(file, is_change)).flatten() {
                // The kernel may forget the write-back error of a file that nobody has open.
                Some((_, victim)) if victim.durability.is_undecided() => {
                    drop(table);
                    // A failure stays in the handle, and is not this caller's.
                    let _ = victim.sync();
                    table = self.table();
                }
                Some((closed, victim)) => {
                    table.open.remove(&closed);
                    is_short = false;
                    if let Err(error) = victim.durability.check() {
                        table.failed.insert(closed, error);
                    }
                }
                None => {
                    let handle = match table.open.get(&file) {
                        Some((handle, _)) => Arc::clone(handle),
                        None => match self.open_file(file, is_change) {
                            Err(error) if Shortage::caused(&error) && !is_short => {
                                is_short = true;
                                continue;
                            }
                            opened => Arc::new(opened?),
                        },
                    };
                    table.open.insert(file, (Arc::clone(&handle), now));
                    return Ok(handle);
                }
            }
        }
    }

    fn open_file(&self, file: FileId, may_create: bool) -> io::Result<Handle> {
        let path = self.path_of(file)?;
        let open = |create| File::options().read(true).write(true).create(create).open(&path);
        let opened = match open(false) {
            Err(error) if may_create && error.kind() == ErrorKind::NotFound => {
                open(true).inspect(|_| self.names.mark_changed())
            }
            opened => opened,
        };
        let opened = opened.map_err(|cause| cannot_open(&path, cause))?;
        Handle::new(path, opened)
    }

    fn sync_names(&self) -> io::Result<()> {
        self.names.sync(|changed| match changed {
            true => self.folder.sync_all().map_err(|cause| cannot("sync", &self.path, cause)),
            false => Ok(()),
        })
    }
}

impl Backend for Folder {
    fn len(&self, file: FileId) -> io::Result<u64> {
        self.existing(file)?.map_or(Ok(0), |handle| handle.len())
    }

    fn read(&self, file: FileId, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self.existing(file)? {
            Some(handle) => handle.read(offset, buffer)?,
            None => buffer.fill(0),
        }
        Ok(())
    }

    fn write(&self, file: FileId, offset: u64, data: &[u8]) -> io::Result<()> {
        self.created(file)?.write(offset, data)
    }

    fn sync(&self, file: FileId) -> io::Result<Synced> {
        if let Some(handle) = self.existing(file)? {
            handle.sync()?;
        }
        self.sync_names().map(|()| Synced::Durable)
    }

    fn truncate(&self, file: FileId, len: u64) -> io::Result<()> {
        self.created(file)?.truncate(len)
    }

    fn delete(&self, file: FileId) -> io::Result<()> {
        let path = self.path_of(file)?;
        match fs::remove_file(&path) {
            Ok(()) => self.names.mark_changed(),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(cause) => return Err(cannot("delete", &path, cause)),
        }
        let mut table = self.table();
        table.failed.remove(&file);
        let handle = table.open.remove(&file);
        // Closing frees the file's blocks, which can take long.
        drop(table);
        drop(handle);
        self.sync_names()
    }

    fn punch(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        self.created(file)?.punch(range)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_of_two() -> (tempfile::TempDir, Folder) {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder { open_max: 2, ..Folder::open(&dir).unwrap() };
        (dir, folder)
    }

    #[test]
    fn open_files_are_bounded_and_keep_their_data() {
        let (dir, folder) = folder_of_two();
        for number in 0..8 {
            folder.write(FileId(number), 0, &[number as u8; 3]).unwrap();
            assert!(folder.table().open.len() <= 2);
        }
        for number in 0..8 {
            assert_eq!(fs::read(dir.path().join(number.to_string())).unwrap(), [number as u8; 3]);
        }
    }

    #[test]
    fn what_a_writer_calls_never_syncs_another_file() {
        let (dir, folder) = folder_of_two();
        let undecided =
            || folder.table().open.values().filter(|(it, _)| it.durability.is_undecided()).count();
        folder.write(FileId(0), 0, b"a").unwrap();
        folder.write(FileId(1), 0, b"b").unwrap();
        for number in 2..8 {
            fs::write(dir.path().join(number.to_string()), b"old").unwrap();
            assert_eq!(folder.len(FileId(number)).unwrap(), 3);
            assert_eq!(folder.len(FileId(99)).unwrap(), 0);
            folder.read(FileId(number), 0, &mut [0; 3]).unwrap();
            assert_eq!((undecided(), folder.table().open.len()), (2, 3));
            folder.write(FileId(number), 0, b"new").unwrap();
            assert_eq!((undecided(), folder.table().open.len()), (2, 2));
        }
    }

    #[test]
    fn an_error_outlives_its_descriptor_until_the_file_is_deleted() {
        let (_dir, folder) = folder_of_two();
        let broken = FileId(0);
        let lost = Err(io::Error::other("lost"));
        folder.created(broken).unwrap().durability.note(lost).unwrap_err();
        for other in (1..4).map(FileId) {
            folder.write(other, 0, b"data").unwrap();
            folder.sync(other).unwrap();
        }
        assert!(!folder.table().open.contains_key(&broken));
        assert_eq!(folder.sync(broken).unwrap_err().to_string(), "lost");
        folder.delete(broken).unwrap();
        folder.write(broken, 0, b"new").unwrap();
        folder.sync(broken).unwrap();
    }

    #[test]
    fn a_new_name_is_synced_with_its_file_and_a_rewrite_leaves_the_folder_alone() {
        let (_dir, folder) = folder_of_two();
        folder.sync(FileId(0)).unwrap();
        folder.write(FileId(1), 0, b"new").unwrap();
        assert!(folder.names.is_undecided());
        folder.sync(FileId(1)).unwrap();
        folder.write(FileId(1), 0, b"again").unwrap();
        assert!(!folder.names.is_undecided());
    }
}
