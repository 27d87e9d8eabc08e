//! The state folder, and files that are replaced whole or not at all.

use std::fs::{self, DirBuilder, File, Metadata, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use unstall_host::Slot;
use unstall_text::printable;

use crate::{Error, Result};

/// No stored file is read past this.
const FILE_MAX: u64 = 16 << 20;
const NO_SURPRISES: i32 = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).bits() as i32;

/// Creates the folder if need be, and returns its real path if nobody else can change what is in it.
pub fn trusted(folder: &Path) -> Result<PathBuf> {
    reach(&std::path::absolute(folder).map_err(Error::io(folder))?, 0)
}

/// The same for the folder `height` levels above the state folder. Nothing is created in a folder
/// before it is trusted.
fn reach(folder: &Path, height: usize) -> Result<PathBuf> {
    if let Some((parent, name)) = folder.parent().zip(folder.file_name())
        && !folder.is_dir()
    {
        create(&reach(parent, height + 1)?.join(name)).map_err(Error::io(folder))?;
    }
    let slot = Slot::find(folder).map_err(|cause| match cause.raw_os_error() {
        Some(_) => Error::io(folder)(cause),
        None => Error::refused(printable(folder), cause.to_string()),
    })?;
    let real = slot.path().to_owned();
    for (depth, above) in (height..).zip(real.ancestors()) {
        let status = fs::symlink_metadata(above).map_err(Error::io(above))?;
        // In a sticky folder, such as /tmp, others cannot swap what is ours.
        let is_sticky = depth > 0 && status.mode() & 0o1000 != 0;
        if !is_ours(&status) || (status.mode() & 0o022 != 0 && !is_sticky) {
            return Err(Error::Untrusted(printable(above)));
        }
    }
    Ok(real)
}

/// Refuses a file that somebody else could have written.
pub fn check_file(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(it) if !is_ours(&it) || it.mode() & 0o022 != 0 => Err(Error::Untrusted(printable(path))),
        _ => Ok(()),
    }
}

fn is_ours(status: &Metadata) -> bool {
    status.uid() == 0 || status.uid() == rustix::process::geteuid().as_raw()
}

/// Makes `folder` and those above it, readable by all whatever the umask.
fn create(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create(parent)?;
    match DirBuilder::new().mode(0o755).create(&folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.is_dir() => return Ok(()),
        made => made?,
    }
    fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    File::open(parent)?.sync_all()
}

/// A lock that is released when this is dropped or the process dies.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Only the file's owner can open it, and so nobody else can hold it.
    pub fn take(path: &Path, wait: bool) -> Result<Self> {
        let mut options = File::options();
        let options = options.create(true).append(true).mode(0o600).custom_flags(NO_SURPRISES);
        let file = options.open(path).map_err(Error::io(path))?;
        match if wait { file.lock().map_err(TryLockError::Error) } else { file.try_lock() } {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(Error::Busy),
            Err(TryLockError::Error(cause)) => Err(Error::io(path)(cause)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A child that has forked and not yet executed would otherwise prolong it.
        let _ = self.0.unlock();
    }
}

/// A file's text, or `None` if there is no such file.
pub fn load(path: &Path) -> io::Result<Option<String>> {
    let file = match File::options().read(true).custom_flags(NO_SURPRISES).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    if file.metadata()?.len() > FILE_MAX {
        return Err(io::Error::other("larger than 16 MiB"));
    }
    let mut bytes = Vec::new();
    file.take(FILE_MAX).read_to_end(&mut bytes)?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}

/// Replaces a file in one step, or removes it if `text` is `None`. The caller holds a lock.
pub fn save(path: &Path, text: Option<&str>, durable: bool) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    // One fixed name, which neither udev nor sysctl reads, so that kills leave no litter behind.
    let draft = path.with_added_extension("new");
    remove(&draft)?;
    match text {
        None if !remove(path)? => return Ok(()),
        None => {}
        Some(text) => {
            create(folder)?;
            let mut file = File::options().write(true).create_new(true).mode(0o644).open(&draft)?;
            file.set_permissions(Permissions::from_mode(0o644))?;
            file.write_all(text.as_bytes())?;
            if durable {
                file.sync_all()?;
            }
            fs::rename(&draft, path)?;
        }
    }
    if durable { File::open(folder)?.sync_all() } else { Ok(()) }
}

fn remove(path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        _ => fs::remove_file(path).map(|()| true),
    }
}
