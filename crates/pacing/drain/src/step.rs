//! The calls that wait for a device, and the helper process that makes them.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use unstall_host::{DeviceNumber, Root};

use crate::nfs;

/// Makes a command that passes any further arguments to [`serve`] and prints its answer.
pub type Helper = fn() -> Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    FileSystem,
    /// A file system that no path leads to.
    Hidden,
    Device(DeviceNumber),
    /// As `Device`, but refused if the kernel has given any part of the disk to somebody.
    Claim(DeviceNumber),
    Machine,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub path: PathBuf,
}

#[derive(Debug)]
pub enum Fault {
    /// The flush could not be asked for.
    Open(io::Error),
    /// The flush failed.
    Write(io::Error),
}

impl Step {
    pub fn take(&self, helper: Helper) -> Result<(), Fault> {
        let action = match self.action {
            Action::Hidden => return Err(Fault::Open(io::Error::other("no path leads to it"))),
            Action::FileSystem => "fs".to_owned(),
            Action::Device(number) => format!("device={number}"),
            Action::Claim(number) => format!("claim={number}"),
            Action::Machine => "machine".to_owned(),
        };
        // A helper that is left behind must hold neither the caller's pipes nor its folder.
        let mut command = helper();
        command.arg(action).arg(&self.path).current_dir("/");
        let output = command.stdin(Stdio::null()).stderr(Stdio::null()).output();
        let answer = output.map_err(Fault::Open)?.stdout;
        let error = |code: &str| code.parse().ok().map(io::Error::from_raw_os_error);
        let fault = match String::from_utf8_lossy(&answer).trim().split_once(' ') {
            Some(("done", _)) => return Ok(()),
            Some(("open", code)) => error(code).map(Fault::Open),
            Some(("write", code)) => error(code).map(Fault::Write),
            _ => None,
        };
        Err(fault.unwrap_or_else(|| Fault::Write(io::Error::other("the flush was interrupted"))))
    }
}

/// The helper's work. Returns the line to print.
pub fn serve(arguments: &[OsString]) -> String {
    let result = match arguments {
        [action, path] => flush(&action.to_string_lossy(), Path::new(path)),
        _ => Err(("open", Errno::INVAL)),
    };
    match result {
        Ok(()) => "done 0".to_owned(),
        Err((stage, errno)) => format!("{stage} {}", errno.raw_os_error()),
    }
}

/// A file system that has shut itself down, or lost its server, refuses even to be opened.
fn is_dead(errno: Errno) -> bool {
    use Errno as E;
    [E::IO, E::NOTCONN, E::CONNABORTED, E::STALE, E::HOSTDOWN, E::HOSTUNREACH, E::TIMEDOUT]
        .contains(&errno)
}

fn flush(action: &str, path: &Path) -> Result<(), (&'static str, Errno)> {
    let (action, number) = action.split_once('=').unwrap_or((action, ""));
    let flags = match action {
        "machine" => {
            rustix::fs::sync();
            return Ok(());
        }
        "fs" | "device" => OFlags::empty(),
        "claim" => OFlags::EXCL,
        _ => return Err(("open", Errno::INVAL)),
    };
    let refused = |errno| (if is_dead(errno) { "write" } else { "open" }, errno);
    if action != "fs" {
        let status = rustix::fs::stat(path).map_err(refused)?;
        let is_device = FileType::from_raw_mode(status.st_mode) == FileType::BlockDevice;
        let found = is_device.then(|| DeviceNumber::from_raw(status.st_rdev));
        if found != DeviceNumber::parse(number) {
            return Err(("open", Errno::NODEV));
        }
    }
    let flags = flags | OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = rustix::fs::open(path, flags, Mode::empty()).map_err(refused)?;
    if action == "fs" {
        nfs::send_ahead(&Root::live(), &file);
    }
    let whole = if action == "fs" { rustix::fs::syncfs(&file) } else { Ok(()) };
    // This flushes the drive's cache, which `syncfs` leaves out where there is no journal.
    let own = match rustix::fs::fsync(&file) {
        Err(Errno::INVAL | Errno::NOTSUP) if action == "fs" => Ok(()),
        result => result,
    };
    whole.and(own).map_err(|errno| ("write", errno))
}
