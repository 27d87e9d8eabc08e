//! A file that a command writes: whole or not at all, and never over one of its inputs.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;
use unstall_host::Slot;
use unstall_text::printable;

/// Somewhere that could be written when it was chosen.
#[derive(PartialEq, Eq)]
pub enum Destination {
    /// `-`.
    Stdout,
    /// A pipe or a character device, which cannot be replaced.
    Stream(PathBuf),
    /// A file, by its real path.
    File(PathBuf),
}

impl Destination {
    /// Fails now, rather than after the work, if `path` cannot be written.
    pub fn new(path: &Path) -> Result<Self> {
        Self::resolve(path).with_context(|| format!("cannot write {}", printable(path)))
    }

    fn resolve(path: &Path) -> Result<Self> {
        use std::os::unix::fs::FileTypeExt;
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        }
        let slot = Slot::find(path)?;
        match fs::metadata(path) {
            Ok(found) if is_same(&found, stream_metadata(io::stdout())) => return Ok(Self::Stdout),
            Ok(found) if found.is_file() => {
                ensure!(!found.permissions().readonly(), "it is read-only");
            }
            Ok(found) if found.file_type().is_fifo() || found.file_type().is_char_device() => {
                return Ok(Self::Stream(path.into()));
            }
            Ok(found) if found.is_dir() => bail!("it is a folder"),
            Ok(_) => bail!("it is not a file"),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        // A name such as /dev/fd/3 leads to a file in another folder.
        let (draft, _) = draft(&Slot::find(slot.path())?)?;
        draft.remove()?;
        Ok(Self::File(slot.path().into()))
    }

    /// Fails if this is one of `inputs`, under any name. `-` is stdin.
    pub fn spare<'a>(&self, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
        let Self::File(path) = self else { return Ok(()) };
        let Ok(existing) = fs::metadata(path) else { return Ok(()) };
        for input in inputs {
            let is_stdin = input == Path::new("-");
            let found = if is_stdin { stream_metadata(io::stdin()) } else { fs::metadata(input) };
            ensure!(!is_same(&existing, found), "{} is an input; not replaced", printable(path));
        }
        Ok(())
    }

    /// Has `fill` write the contents, and only then gives them their name.
    pub fn write(
        &self,
        fill: impl FnOnce(&mut BufWriter<&mut dyn Write>) -> io::Result<()>,
    ) -> Result<()> {
        let buffered = |to: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(1 << 16, to);
            fill(&mut out)?;
            out.flush()
        };
        let (path, result) = match self {
            Self::Stdout => return Ok(buffered(&mut io::stdout().lock())?),
            Self::Stream(path) => {
                let stream = Slot::find(path).and_then(|slot| slot.open(OFlags::WRONLY));
                (path, stream.and_then(|mut to| buffered(&mut to)))
            }
            Self::File(path) => (path, replace(path, buffered)),
        };
        result.with_context(|| format!("cannot write {}", printable(path)))
    }
}

/// Opens `path` with nothing in it, for a command that may not be able to open it later.
/// Our own stdout or stderr keeps what it holds.
pub fn emptied(path: &Path) -> io::Result<File> {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    for stream in [stdout.as_fd(), stderr.as_fd()] {
        if fs::metadata(path).is_ok_and(|found| is_same(&found, stream_metadata(stream))) {
            return Ok(stream.try_clone_to_owned()?.into());
        }
    }
    let file = Slot::find(path)?.create_or_open(OFlags::WRONLY, 0o666)?;
    if file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    Ok(file)
}

fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let slot = Slot::find(path)?;
    let (draft, mut file) = draft(&slot)?;
    (fill(&mut file).and_then(|()| file.sync_all()).and_then(|()| draft.move_to(&slot)))
        .inspect_err(|_| drop(draft.remove()))
}

/// A new file beside `slot`, no more widely readable than the one that it will replace.
fn draft(slot: &Slot) -> io::Result<(Slot, File)> {
    let mode = fs::metadata(slot.path()).map_or(0o666, |existing| existing.mode() & 0o777);
    let draft = slot.beside(format!(".unstall-{:016x}", RandomState::new().hash_one(())))?;
    let file = draft.create(OFlags::WRONLY, mode)?;
    Ok((draft, file))
}

fn stream_metadata(stream: impl AsFd) -> io::Result<Metadata> {
    File::from(stream.as_fd().try_clone_to_owned()?).metadata()
}

fn is_same(one: &Metadata, other: io::Result<Metadata>) -> bool {
    other.is_ok_and(|other| (one.dev(), one.ino()) == (other.dev(), other.ino()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("page.html");
        fs::write(&path, "old").unwrap();
        let failed = Destination::new(&path).unwrap().write(|out| {
            out.write_all(&[b'x'; 1 << 17])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(failed.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
