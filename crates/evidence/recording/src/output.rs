//! The file that a recorder appends to: claiming it, and keeping it within its size.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::OFlags;
use unstall_core::Bytes;
use unstall_host::Slot;

use crate::Error;
use crate::block::{HEADER, Header, MAGIC, VERSION};
use crate::queue::Block;

/// The machine is repeated after the first block and then this often, in case a copy is damaged.
const REPEAT: u64 = 720;

/// A recording that is open for appending, and locked against other recorders.
pub struct Output {
    path: PathBuf,
    file: File,
    max_size: Option<Bytes>,
    /// The machine last written to this file, and the number of blocks since it changed.
    described: Option<(Arc<[u8]>, u64)>,
}

impl Output {
    /// Creates `path` with mode 0600, or opens the recording that is there.
    ///
    /// At half of `max_size` the file is renamed to `path` with `.1` added, replacing the one before.
    pub fn open(path: &Path, max_size: Option<Bytes>) -> Result<Self, Error> {
        let file = claim(path)?;
        let output =
            Self { path: Slot::find(path)?.path().into(), file, max_size, described: None };
        if max_size.is_some() {
            output.older_path()?;
        }
        Ok(output)
    }

    /// The name for the older half, if nothing else would be lost by using it.
    fn older_path(&self) -> Result<PathBuf, Error> {
        let path = self.path.with_added_extension("1");
        match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(path),
            Ok(status) if status.is_file() && claim(&path).is_ok() => Ok(path),
            _ => Err(Error::InTheWay(path)),
        }
    }

    fn reopen(&mut self) -> Result<(), Error> {
        (self.file, self.described) = (claim(&self.path)?, None);
        Ok(())
    }

    /// Appends a prefix of `blocks` in one write, and says how long it was.
    ///
    /// A throttled writer is paused once a call, so one write catches up where many would not.
    pub(crate) fn append(&mut self, blocks: &[Block]) -> Result<usize, Error> {
        let ours = self.file.metadata()?;
        let is_ours = |it: fs::Metadata| (it.dev(), it.ino()) == (ours.dev(), ours.ino());
        if !fs::symlink_metadata(&self.path).is_ok_and(is_ours) {
            self.reopen()?;
        }
        let size = self.file.metadata()?.len();
        let room = self.max_size.map_or(u64::MAX, |max| (max.0 / 2).saturating_sub(size));
        let mut described = self.described.clone().filter(|_| size > 0);
        let (mut bytes, mut count) = (Vec::new(), 0);
        for block in blocks {
            let known = described.as_ref().filter(|(machine, _)| *machine == block.machine);
            let age = known.map_or(0, |(_, age)| age + 1);
            let machine =
                if age == 1 || age.is_multiple_of(REPEAT) { &*block.machine } else { &[] };
            let fits = (bytes.len() + machine.len() + block.bytes.len()) as u64 <= room;
            if !fits && (size > 0 || count > 0) {
                break;
            }
            bytes.extend(machine);
            bytes.extend(&block.bytes);
            described = Some((block.machine.clone(), age));
            count += 1;
        }
        if count == 0 {
            let (older, current) = (self.older_path()?, Slot::find(&self.path)?);
            current.move_to(&current.beside(older.file_name().unwrap_or_default())?)?;
            self.reopen()?;
        } else if let Err(error) = self.file.write_all(&bytes) {
            // All of it will be tried again.
            let _ = self.file.set_len(size);
            return Err(error.into());
        } else {
            self.described = described;
        }
        Ok(count)
    }
}

fn claim(path: &Path) -> Result<File, Error> {
    if fs::symlink_metadata(path).is_ok_and(|status| !status.is_file()) {
        return Err(Error::NotFile);
    }
    let access = OFlags::RDWR | OFlags::APPEND | OFlags::NONBLOCK;
    let file = Slot::find(path)?.create_or_open(access, 0o600)?;
    // A file system without locks can still be recorded to.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Err(Error::Busy);
    }
    let mut start = Vec::new();
    (&file).take(HEADER as u64).read_to_end(&mut start)?;
    // Stricter than reading, which would also accept an archive with a recording in it.
    match Header::find(&start) {
        Some((_, header)) if header.version != VERSION => Err(Error::Version(header.version)),
        _ if start.is_empty() => {
            // FAT has no modes to set.
            let _ = file.set_permissions(Permissions::from_mode(0o600));
            Ok(file)
        }
        _ if start.starts_with(MAGIC) || MAGIC.starts_with(&start) => Ok(file),
        _ if ends_with_a_block(&file)? => Ok(file),
        _ => Err(Error::NotRecording),
    }
}

/// So does a recording whose start is damaged, and no archive.
fn ends_with_a_block(file: &File) -> io::Result<bool> {
    let size = file.metadata()?.len();
    let mut tail = vec![0; size.min(256 << 10) as usize];
    let start = size - tail.len() as u64;
    file.read_exact_at(&mut tail, start)?;
    let mut rest = tail.as_slice();
    while let Some((at, header)) = Header::find(rest) {
        rest = rest.get(at + HEADER..).unwrap_or_default();
        if header.version == VERSION && header.matches(rest) {
            return Ok(true);
        }
    }
    Ok(false)
}
