//! Where a path leads, held so that nobody can send a writer elsewhere.
//!
//! Whoever can write to a folder on the way can leave a link there, or swap one in later. So a path
//! is walked one open folder at a time, root follows no link of another user, and whatever is done
//! afterwards is relative to the last folder.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, PROC_SUPER_MAGIC, fstat, fstatfs, openat};
use rustix::io::Errno;

/// The kernel's own limit.
const LINKS_MAX: usize = 40;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// Sticky and writable by all, as /tmp is.
const SHARED: u32 = 0o1002;

/// A name in an open folder. There need be no file of that name.
#[derive(Debug)]
pub struct Slot {
    folder: OwnedFd,
    name: OsString,
    path: PathBuf,
    /// A link in /proc, such as to a pipe, which only the kernel can follow.
    is_magic: bool,
}

impl Slot {
    /// Follows `path` to its end. For root, a link that another user made is an error.
    pub fn find(path: &Path) -> io::Result<Self> {
        if path.as_os_str().as_bytes().ends_with(b"/") && !path.is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        // Joining `/` starts again from the top, both here and in `openat`.
        let steps = |path: &Path| Vec::from_iter(path.iter().rev().map(OsStr::to_owned));
        let (start, mut real) = match path.is_absolute() {
            true => ("/", PathBuf::new()),
            false => (".", std::env::current_dir()?),
        };
        let mut folder = openat(CWD, start, HANDLE, Mode::empty())?;
        let (mut left, mut links) = (steps(path), 0);
        while let Some(name) = left.pop() {
            let mut path = real.join(&name);
            if name == ".." {
                path = real.parent().unwrap_or(&real).into();
            }
            let mut next = match openat(&folder, &name, HANDLE | OFlags::NOFOLLOW, Mode::empty()) {
                Err(Errno::NOENT) if left.is_empty() => {
                    return Ok(Self { folder, name, path, is_magic: false });
                }
                next => next?,
            };
            let status = fstat(&next)?;
            let is_link = FileType::from_raw_mode(status.st_mode).is_symlink();
            let is_magic = is_link && fstatfs(&folder)?.f_type == PROC_SUPER_MAGIC;
            if is_magic {
                next = openat(&folder, &name, HANDLE, Mode::empty())?;
                path = fs::canonicalize(&path).unwrap_or(path);
            } else if is_link {
                links += 1;
                if links > LINKS_MAX {
                    return Err(Errno::LOOP.into());
                } else if is_stranger(status.st_uid) {
                    let owner = status.st_uid;
                    return refuse(format!(
                        "root does not follow {path:?}, a link of user {owner}"
                    ));
                }
                let target = rustix::fs::readlinkat(&next, "", Vec::new())?;
                left.extend(steps(Path::new(OsStr::from_bytes(target.as_bytes()))));
                continue;
            }
            if left.is_empty() {
                return Ok(Self { folder, name, path, is_magic });
            }
            (folder, real) = (next, path);
        }
        Err(Errno::NOENT.into())
    }

    /// Where it was when it was found, without links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Another name in the same folder.
    pub fn beside(&self, name: impl Into<OsString>) -> io::Result<Self> {
        let (folder, name) = (self.folder.try_clone()?, name.into());
        Ok(Self { folder, path: self.path.with_file_name(&name), name, is_magic: false })
    }

    /// Opens the file that is there, unless another user could have left it there for root.
    pub fn open(&self, access: OFlags) -> io::Result<File> {
        let file = self.open_with(access, 0)?;
        let (found, folder) = (file.metadata()?, fstat(&self.folder)?);
        let is_shared = folder.st_mode & SHARED == SHARED;
        let is_open_to_others = folder.st_mode & 0o022 != 0 || is_stranger(folder.st_uid);
        if is_shared && found.uid() != folder.st_uid && is_stranger(found.uid()) {
            refuse(format!("it belongs to user {}, in a folder that all share", found.uid()))
        } else if is_root() && !self.is_magic && is_open_to_others && found.nlink() > 1 {
            refuse("it has another name too, in a folder that others can write to".into())
        } else {
            Ok(file)
        }
    }

    /// Creates a file with `mode`, where there is none.
    pub fn create(&self, access: OFlags, mode: u32) -> io::Result<File> {
        self.open_with(access | OFlags::CREATE | OFlags::EXCL, mode)
    }

    /// [`create`](Self::create), or else [`open`](Self::open).
    pub fn create_or_open(&self, access: OFlags, mode: u32) -> io::Result<File> {
        match self.create(access, mode) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.open(access),
            created => created,
        }
    }

    /// Gives the file the name of `other`, replacing what is there.
    pub fn move_to(&self, other: &Self) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.folder, &self.name, &other.folder, &other.name)?)
    }

    /// Removes the file.
    pub fn remove(&self) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.folder, &self.name, AtFlags::empty())?)
    }

    fn open_with(&self, access: OFlags, mode: u32) -> io::Result<File> {
        let mut flags = access | OFlags::CLOEXEC | OFlags::NOCTTY;
        flags.set(OFlags::NOFOLLOW, !self.is_magic);
        Ok(openat(&self.folder, &self.name, flags, Mode::from_raw_mode(mode))?.into())
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether this is root, and `user` is neither root nor whoever ran `sudo`.
fn is_stranger(user: u32) -> bool {
    let is_caller = || std::env::var("SUDO_UID").is_ok_and(|id| id.parse() == Ok(user));
    // In a user namespace, the system's own files seem to belong to nobody.
    let is_system = || fs::metadata("/").is_ok_and(|top| top.uid() == user);
    user != 0 && is_root() && !is_caller() && !is_system()
}

fn refuse<T>(why: String) -> io::Result<T> {
    Err(io::Error::new(ErrorKind::PermissionDenied, why))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::root::tests::tree;

    #[test]
    fn a_path_leads_where_the_kernel_would_go() {
        let (_folder, root) =
            tree(&[("a/b/f", ""), ("up", "->a/b/.."), ("new", "->up/g"), ("loop", "->loop")]);
        let top = root.join("").canonicalize().unwrap();
        symlink(top.join("a/b"), top.join("far")).unwrap();
        let find = |path| Slot::find(&top.join(path)).map_err(|error| error.raw_os_error());
        for (path, real) in [("up/./b/f", "a/b/f"), ("new", "a/g"), ("far/../h", "a/h")] {
            assert_eq!(find(path).unwrap().path(), top.join(real));
        }
        for (path, errno) in [
            ("loop", libc::ELOOP),
            ("no/f", libc::ENOENT),
            ("a/b/f/g", libc::ENOTDIR),
            ("a/none/", libc::ENOTDIR),
        ] {
            assert_eq!(find(path).unwrap_err(), Some(errno));
        }
    }

    #[test]
    fn a_link_that_comes_later_is_not_followed() {
        let (_folder, root) = tree(&[("a/x", ""), ("b/f", "kept")]);
        let slot = Slot::find(&root.join("a/f")).unwrap();
        fs::rename(root.join("a"), root.join("moved")).unwrap();
        symlink("b", root.join("a")).unwrap();
        slot.create_or_open(OFlags::WRONLY, 0o600).unwrap().write_all(b"new").unwrap();
        assert_eq!(["moved/f", "b/f"].map(|path| root.text(path).unwrap()), ["new", "kept"]);
        slot.remove().unwrap();
        symlink("../b/f", root.join("moved/f")).unwrap();
        assert!(slot.create_or_open(OFlags::WRONLY, 0o600).is_err());
    }

    #[test]
    fn a_descriptor_can_be_named() {
        let (mut reader, writer) = io::pipe().unwrap();
        let slot = Slot::find(format!("/dev/fd/{}", writer.as_raw_fd()).as_ref()).unwrap();
        slot.create_or_open(OFlags::WRONLY, 0o600).unwrap().write_all(b"x").unwrap();
        assert_eq!(reader.read(&mut [0; 2]).unwrap(), 1);
    }
}
