//! The system calls of the closing sync, and the helper processes that make the ones that may hang.
//!
//! A thread that waits for a dead disk would keep this process from exiting. A helper can be left.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::ioctl::{Getter, Opcode, Setter, ioctl, opcode};
use rustix::process::{Pid, Signal, WaitOptions};
use unstall_host::Root;
use unstall_host::process::{Descriptor, own_id};

use super::plan::Reach;

/// A helper's exit code when it could open nothing. Any other is an `errno`, or zero.
const EXIT_CLOSED: i32 = 255;

/// One sync. Carrying it out allocates nothing, so a child of a threaded process may.
#[derive(Clone, Debug)]
pub enum Call {
    /// A file system, through the first mount point or folder that opens.
    FileSystem { points: Vec<CString>, folders: Vec<CString>, reach: Reach, log: Log },
    /// A raw device.
    Device(CString),
    /// Every file system. It reports no errors.
    Machine,
}

/// How a file system makes its names durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Log {
    /// An `fsync` of any folder commits the whole journal.
    Ext4,
    /// An `fsync` of a new file writes the log up to that file's creation.
    Xfs,
    /// The open transaction can be committed by itself.
    Btrfs,
    /// Nothing short of `syncfs` is known to.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    Done,
    Failed(Errno),
    /// Nothing could be opened.
    Closed,
    /// It had not returned when it was given up.
    Pending,
}

impl Call {
    pub fn make(&self) -> Reply {
        let result = match self {
            Self::Machine => {
                rustix::fs::sync();
                return Reply::Done;
            }
            Self::Device(node) => open_first([(node, OFlags::empty())]).map(|file| fsync(&file)),
            Self::FileSystem { points, folders, reach, log } => {
                let readable = points.iter().map(|point| (point, OFlags::empty()));
                let readable = readable.chain(folders.iter().map(|it| (it, OFlags::DIRECTORY)));
                // A nameless file can also be made in a folder that may not be read.
                let nameless = OFlags::TMPFILE | OFlags::WRONLY;
                let writable = folders.iter().chain(points).map(|folder| (folder, nameless));
                match (reach, log) {
                    (Reach::Names, Log::Xfs) => open_first(writable).map(|file| fsync(&file)),
                    _ => open_first(readable.chain(writable)).map(|file| sync(&file, *reach, *log)),
                }
            }
        };
        match result {
            Ok(Ok(())) => Reply::Done,
            Ok(Err(errno)) => Reply::Failed(errno),
            Err(reply) => reply,
        }
    }
}

fn sync(file: &OwnedFd, reach: Reach, log: Log) -> Result<(), Errno> {
    match (reach, log) {
        (Reach::Names, Log::Btrfs) => commit_transaction(file),
        (Reach::Names, _) => fsync(file),
        // These end their `syncfs` with a flush of the drive's cache. FAT, for one, does not.
        (Reach::Whole, Log::Ext4 | Log::Btrfs) => rustix::fs::syncfs(file),
        (Reach::Whole, _) => rustix::fs::syncfs(file).and(fsync(file)),
    }
}

/// Not every file system can sync a folder.
fn fsync(file: &OwnedFd) -> Result<(), Errno> {
    match rustix::fs::fsync(file) {
        Err(Errno::INVAL | Errno::NOTSUP) => Ok(()),
        result => result,
    }
}

fn commit_transaction(file: &OwnedFd) -> Result<(), Errno> {
    const BTRFS_MAGIC: u8 = 0x94;
    const START_SYNC: Opcode = opcode::read::<u64>(BTRFS_MAGIC, 24);
    const WAIT_SYNC: Opcode = opcode::write::<u64>(BTRFS_MAGIC, 22);
    // SAFETY: the first call writes a transaction's number, and the second reads it.
    unsafe {
        let transaction = ioctl(file, Getter::<START_SYNC, u64>::new())?;
        ioctl(file, Setter::<WAIT_SYNC, u64>::new(transaction))
    }
}

fn open_first<'a>(ways: impl IntoIterator<Item = (&'a CString, OFlags)>) -> Result<OwnedFd, Reply> {
    use Errno as E;
    for (path, flags) in ways {
        // The job may have put a pipe there, which a plain open would wait for.
        let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        match rustix::fs::open(path.as_c_str(), flags, Mode::empty()) {
            Ok(file) => return Ok(file),
            // A file system that has shut itself down, or lost its server, refuses to be opened.
            Err(errno @ (E::IO | E::NOTCONN | E::CONNABORTED | E::STALE | E::HOSTDOWN)) => {
                return Err(Reply::Failed(errno));
            }
            Err(_) => {}
        }
    }
    Err(Reply::Closed)
}

/// The write error of a synced file that nobody has been told of. Unlike `fsync`, it flushes nothing.
pub fn take_error(file: &File) -> io::Result<()> {
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE;
    // SAFETY: the call takes no pointers. A length of zero is the whole file.
    match unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// A call that is under way in another process, or over.
#[derive(Debug)]
pub enum Helper {
    Running(Pid),
    Ended(Reply),
}

impl Helper {
    /// Starts one for each call. Where no process can be started, the call is made here and now.
    pub fn start_all(calls: &[Call]) -> Vec<Self> {
        let root = Root::live();
        let open = own_id(&root).map(|own| Descriptor::all(&root, own)).unwrap_or_default();
        calls.iter().map(|call| Self::start(call, &open)).collect()
    }

    fn start(call: &Call, open: &[Descriptor]) -> Self {
        // SAFETY: the child makes only system calls, and leaves without running any destructor.
        unsafe {
            match libc::fork() {
                0 => {
                    // A helper that is left behind must hold no pipe, lock or folder of the caller's.
                    for fd in open.iter().map(|it| it.fd as i32).chain(0..=libc::STDERR_FILENO) {
                        libc::close(fd);
                    }
                    libc::chdir(c"/".as_ptr());
                    libc::_exit(match call.make() {
                        Reply::Done => 0,
                        Reply::Failed(errno) => errno.raw_os_error(),
                        Reply::Closed | Reply::Pending => EXIT_CLOSED,
                    })
                }
                ..0 => Self::Ended(call.make()),
                pid => Pid::from_raw(pid).map_or(Self::Ended(Reply::Pending), Self::Running),
            }
        }
    }

    /// Whether it has ended by now.
    pub fn poll(&mut self) -> bool {
        let Self::Running(pid) = *self else { return true };
        let code = match rustix::process::waitpid(Some(pid), WaitOptions::NOHANG) {
            Ok(None) => return false,
            Ok(Some((_, status))) => status.exit_status(),
            Err(_) => None,
        };
        *self = Self::Ended(match code {
            Some(0) => Reply::Done,
            Some(EXIT_CLOSED) => Reply::Closed,
            Some(errno) => Reply::Failed(Errno::from_raw_os_error(errno)),
            None => Reply::Pending,
        });
        true
    }

    /// Its reply. One that is still waiting is killed, which takes effect when the kernel allows.
    pub fn give_up(self) -> Reply {
        match self {
            Self::Ended(reply) => reply,
            Self::Running(pid) => {
                // It has not been reaped, so the id is its own, and nothing can go wrong.
                let _ = rustix::process::kill_process(pid, Signal::KILL);
                Reply::Pending
            }
        }
    }
}
