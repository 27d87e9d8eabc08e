//! A fake disk and log, which keep what is written apart from what is synced.
//!
//! These faults are permitted, and no others:
//!
//! - A crash keeps any subset of the changes since the last sync. Writes tear inside a block.
//! - A read fails, and leaves rubbish in the buffer. Asking for a length fails.
//! - A write fails, after any subset of it was done.
//! - A sync fails, or says `Lost` without the right to. The changes can still be read, but will
//!   never be durable, and the next sync reports success. That is what Linux does.
//! - A truncation, punch or deletion is refused, or fails before or after it took effect.
//! - A discard does the same, and one that succeeds may leave the old data.
//! - For a while no job can begin, for want of descriptors.
//! - The log hook fails or panics.
//! - If it may lose writes, the server restarts: any subset of the unsynced writes is gone, and each
//!   file's next sync says `Lost`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{io, mem, panic};

use super::cells::{Grid, Image};
use super::random::Random;
use crate::backend::{Backend, FileId, Lsn, Synced};
use crate::job::Storage;

enum Effect {
    Write(usize, u8),
    Punch(Range<usize>),
    Truncate(usize),
}

impl Effect {
    fn apply(&self, image: &mut Image) {
        match self {
            Self::Write(cell, value) => image.fill(*cell..cell + 1, *value),
            Self::Punch(cells) => image.fill(cells.clone(), 0),
            Self::Truncate(len) => image.0.resize(*len, 0),
        }
    }
}

#[derive(Default)]
pub struct File {
    pub written: Image,
    pub synced: Image,
    unsynced: Vec<Effect>,
    has_lost: bool,
    has_forgotten: bool,
}

impl File {
    pub fn holding(image: Image) -> Self {
        Self { written: image.clone(), synced: image, ..Self::default() }
    }

    /// One of the images that a crash could leave now.
    pub fn after_crash(&self, random: &mut Random) -> Image {
        let (mut image, odds) = (self.synced.clone(), random.pick(&[1, 2, 2, 8]));
        self.unsynced.iter().filter(|_| random.one_in(odds)).for_each(|e| e.apply(&mut image));
        image
    }

    fn change(&mut self, effect: Effect) {
        effect.apply(&mut self.written);
        self.unsynced.push(effect);
    }
}

pub struct Disk {
    pub files: BTreeMap<FileId, File>,
    pub grid: Grid,
    pub random: Random,
    /// Whether the next job is to fail.
    pub is_faulty: bool,
    pub may_lose_writes: bool,
    /// How far the log is durable, and how far it must be for the next write.
    pub logged: Lsn,
    pub lsn_needed: Lsn,
}

impl Disk {
    pub fn restart_server(&mut self) {
        let odds = self.random.pick(&[1, 2]);
        for file in self.files.values_mut().filter(|file| !file.has_forgotten) {
            file.unsynced.retain(|e| !(matches!(e, Effect::Write(..)) && self.random.one_in(odds)));
            file.written = file.synced.clone();
            file.unsynced.iter().for_each(|effect| effect.apply(&mut file.written));
            file.has_lost = true;
        }
    }

    fn file(&mut self, file: FileId) -> &mut File {
        self.files.get_mut(&file).unwrap()
    }

    fn outcome(&self) -> io::Result<()> {
        if self.is_faulty { Err(io::Error::other("injected")) } else { Ok(()) }
    }

    fn reshape(&mut self, file: FileId, change: impl FnOnce(&mut File)) -> io::Result<()> {
        if self.is_faulty && self.random.one_in(2) {
            return Err(io::ErrorKind::Unsupported.into());
        } else if !self.is_faulty || self.random.one_in(2) {
            change(self.file(file));
        }
        self.outcome()
    }

    fn check_alignment(&self, offset: u64, buffer: &[u8]) {
        assert!(offset.is_multiple_of(self.grid.block), "the offset is not aligned");
        assert!(buffer.as_ptr().addr().is_multiple_of(4096), "the buffer is not aligned");
        assert!(!buffer.is_empty(), "the request is empty");
    }
}

/// A failed assertion in here poisons the lock, and so is not mistaken for a fault.
#[derive(Clone)]
pub struct Handle(Arc<Mutex<Disk>>);

impl Handle {
    pub fn new(disk: Disk) -> Self {
        Self(Arc::new(Mutex::new(disk)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Disk> {
        self.0.lock().expect("a promise to the backend was broken")
    }

    pub fn storage(&self) -> Storage {
        let handle = self.clone();
        Storage { backend: Box::new(self.clone()), log: Box::new(move |lsn| handle.flush(lsn)) }
    }

    fn flush(&self, lsn: Lsn) -> io::Result<()> {
        let mut disk = self.lock();
        match (disk.is_faulty, disk.random.below(4)) {
            (true, 0) => disk.outcome(),
            (true, 1) => {
                drop(disk);
                panic::resume_unwind(Box::new("injected"))
            }
            _ => {
                disk.logged = disk.logged.max(lsn);
                Ok(())
            }
        }
    }
}

impl Backend for Handle {
    fn len(&self, file: FileId) -> io::Result<u64> {
        let disk = self.lock();
        disk.outcome().map(|()| disk.grid.offset(disk.files[&file].written.0.len()))
    }

    fn read(&self, file: FileId, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let disk = self.lock();
        disk.check_alignment(offset, buffer);
        assert!((buffer.len() as u64).is_multiple_of(disk.grid.block), "a read of a part");
        let cells = disk.grid.cell(offset)..disk.grid.cell(offset + buffer.len() as u64);
        let value = |cell| if disk.is_faulty { 0xdd } else { disk.files[&file].written.get(cell) };
        buffer.copy_from_slice(&disk.grid.encode(cells, value));
        disk.outcome()
    }

    fn write(&self, file: FileId, offset: u64, data: &[u8]) -> io::Result<()> {
        let mut disk = self.lock();
        let (grid, end) = (disk.grid, offset + data.len() as u64);
        disk.check_alignment(offset, data);
        assert!(disk.logged >= disk.lsn_needed, "a block went out ahead of its log");
        for (cell, value) in grid.decode(offset, data) {
            if !disk.is_faulty || disk.random.one_in(2) {
                disk.file(file).change(Effect::Write(cell, value));
            }
        }
        assert!(grid.cell(end) <= grid.cells, "a write past the limit");
        disk.outcome()
    }

    fn sync(&self, file: FileId) -> io::Result<Synced> {
        let mut disk = self.lock();
        if disk.is_faulty {
            disk.file(file).unsynced.clear();
            disk.file(file).has_forgotten = true;
            let says_lost = !disk.may_lose_writes && disk.random.one_in(4);
            return if says_lost { Ok(Synced::Lost) } else { Err(io::Error::other("injected")) };
        }
        let file = disk.file(file);
        if mem::take(&mut file.has_lost) {
            return Ok(Synced::Lost);
        }
        file.unsynced.drain(..).for_each(|effect| effect.apply(&mut file.synced));
        Ok(Synced::Durable)
    }

    fn overlapping_sync(&self, file: FileId) -> io::Result<Synced> {
        let mut disk = self.lock();
        let is_amiss = disk.file(file).has_lost || disk.file(file).has_forgotten;
        drop(disk);
        if is_amiss { Ok(Synced::Lost) } else { self.sync(file) }
    }

    fn truncate(&self, file: FileId, len: u64) -> io::Result<()> {
        let mut disk = self.lock();
        let len = disk.grid.cell(len);
        disk.reshape(file, |file| file.change(Effect::Truncate(len)))
    }

    fn delete(&self, file: FileId) -> io::Result<()> {
        self.lock().reshape(file, |file| *file = File::default())
    }

    fn punch(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        let mut disk = self.lock();
        let cells = disk.grid.cell(range.start)..disk.grid.cell(range.end);
        disk.reshape(file, |file| file.change(Effect::Punch(cells)))
    }

    fn discard(&self, file: FileId, range: Range<u64>) -> io::Result<()> {
        let keeps_data = self.lock().random.one_in(2);
        self.punch(file, if keeps_data { range.end..range.end } else { range })
    }
}
