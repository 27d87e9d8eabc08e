//! Hearing from fanotify who writes to a file system.
//!
//! Events name files by handle and carry no descriptor, so they keep no file or mount open and break
//! no lease. None is a permission event, so no program ever waits for this listener.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::rc::Rc;

use rustix::fs::OFlags;

const WRITES: u64 = libc::FAN_MODIFY | libc::FAN_CLOSE_WRITE | libc::FAN_CREATE;
/// The lengths of `fanotify_event_metadata`, and of a record up to its `file_handle`.
const EVENT_HEADER: usize = 24;
const RECORD_HEADER: usize = 12;
/// The length of `file_handle` up to its bytes, and the most of those.
const HANDLE_HEADER: usize = 8;
const HANDLE_MAX: usize = 128;
const BUFFER: usize = 32 << 10;
/// Buffers that are read at once, so that a storm of events cannot keep a driver from its windows.
const READS_MAX: usize = 8;

/// The kernel's `file_handle`: a name for a file that survives a rename, and keeps nothing open.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Handle(Rc<[u8]>);

impl Handle {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let length = u32::from_ne_bytes(*bytes.first_chunk()?) as usize;
        (length <= HANDLE_MAX)
            .then(|| bytes.get(..HANDLE_HEADER + length))?
            .map(|it| Self(it.into()))
    }

    /// Refers to the file without opening it. `mount` is any open folder of its file system.
    pub fn locate(&self, mount: &File) -> io::Result<File> {
        #[repr(align(4))]
        struct Aligned([u8; HANDLE_HEADER + HANDLE_MAX]);
        let mut handle = Aligned([0; _]);
        handle.0[..self.0.len()].copy_from_slice(&self.0);
        let flags = (OFlags::PATH | OFlags::CLOEXEC).bits();
        // SAFETY: `handle` is a `file_handle` whose length was checked when it was parsed.
        let fd = unsafe {
            libc::syscall(libc::SYS_open_by_handle_at, mount.as_raw_fd(), handle.0.as_ptr(), flags)
        };
        owned(fd as i32).map(File::from)
    }
}

/// What one process has done to one file or folder. The kernel merges repeats.
#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    mask: u64,
    /// 0 for a process that cannot be seen from here.
    pub pid: u32,
    pub file: Option<Handle>,
    pub folder: Option<Handle>,
}

impl Event {
    pub fn has_written(&self) -> bool {
        self.mask & WRITES != 0
    }

    pub fn has_created(&self) -> bool {
        self.mask & libc::FAN_CREATE != 0
    }

    pub fn has_closed(&self) -> bool {
        self.mask & libc::FAN_CLOSE_WRITE != 0
    }

    pub fn has_opened(&self) -> bool {
        self.mask & libc::FAN_OPEN != 0
    }

    pub fn is_overflow(&self) -> bool {
        self.mask & libc::FAN_Q_OVERFLOW != 0
    }
}

/// The events of one file system. The kernel queues 16,384, and then reports an overflow.
#[derive(Debug)]
pub struct Events {
    group: OwnedFd,
    opens: Option<OwnedFd>,
}

impl Events {
    /// Of the file system that the open `folder` is on. Needs Linux 5.1.
    pub fn of(folder: &File) -> io::Result<Self> {
        Ok(Self { group: group(folder, WRITES)?, opens: None })
    }

    /// Also reports each open, which is too costly to leave on.
    pub fn hear_opens(&mut self, folder: &File) -> io::Result<()> {
        if self.opens.is_none() {
            self.opens = Some(group(folder, libc::FAN_OPEN)?);
        }
        Ok(())
    }

    /// This does not touch the file system.
    pub fn stop_hearing_opens(&mut self) {
        self.opens = None;
    }

    /// False once the file system has been unmounted, even if it has been mounted again.
    pub fn is_attached(&self) -> bool {
        let marks = fs::read_to_string(format!("/proc/self/fdinfo/{}", self.group.as_raw_fd()));
        marks.is_ok_and(|marks| marks.contains("sdev:"))
    }

    /// What has been queued. Never waits.
    pub fn read(&self) -> Vec<Event> {
        let (mut events, mut buffer) = (Vec::new(), Vec::with_capacity(BUFFER));
        for group in self.opens.iter().chain([&self.group]) {
            for _ in 0..READS_MAX {
                buffer.clear();
                let read = rustix::io::read(group, rustix::buffer::spare_capacity(&mut buffer));
                events.extend(parse(&buffer));
                if !read.is_ok_and(|length| length > BUFFER / 2) {
                    break;
                }
            }
        }
        events
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.group.as_fd()
    }
}

fn group(folder: &File, mask: u64) -> io::Result<OwnedFd> {
    let init = |more| {
        let flags = libc::FAN_CLOEXEC | libc::FAN_NONBLOCK | libc::FAN_REPORT_FID | more;
        // SAFETY: the call takes no pointers.
        owned(unsafe { libc::fanotify_init(flags, 0) })
    };
    // Before Linux 5.9 only a creation names its folder.
    let group = init(libc::FAN_REPORT_DIR_FID).or_else(|_| init(0))?;
    let (how, folder) = (libc::FAN_MARK_ADD | libc::FAN_MARK_FILESYSTEM, folder.as_raw_fd());
    // SAFETY: without a path, the call marks what the descriptor is on.
    match unsafe { libc::fanotify_mark(group.as_raw_fd(), how, mask, folder, std::ptr::null()) } {
        0 => Ok(group),
        _ => Err(io::Error::last_os_error()),
    }
}

fn owned(fd: i32) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor has just been returned by the kernel, and nothing else has it.
    if fd < 0 { Err(io::Error::last_os_error()) } else { Ok(unsafe { OwnedFd::from_raw_fd(fd) }) }
}

fn parse(mut bytes: &[u8]) -> impl Iterator<Item = Event> {
    std::iter::from_fn(move || {
        let length = u32::from_ne_bytes(*bytes.first_chunk()?) as usize;
        let event;
        (event, bytes) = bytes.split_at_checked(length.max(EVENT_HEADER))?;
        let mask = u64::from_ne_bytes(*event[8..].first_chunk()?);
        let pid = u32::from_ne_bytes(*event[20..].first_chunk()?);
        let mut parsed = Event { mask, pid, file: None, folder: None };
        let mut records = &event[EVENT_HEADER..];
        while let Some(&[kind, _, low, high]) = records.first_chunk() {
            let length = usize::from(u16::from_ne_bytes([low, high])).max(RECORD_HEADER);
            let record;
            (record, records) = records.split_at_checked(length)?;
            let handle = Handle::parse(&record[RECORD_HEADER..]);
            match kind {
                libc::FAN_EVENT_INFO_TYPE_FID if !parsed.has_created() => parsed.file = handle,
                libc::FAN_EVENT_INFO_TYPE_FID | libc::FAN_EVENT_INFO_TYPE_DFID => {
                    parsed.folder = handle
                }
                _ => {}
            }
        }
        Some(parsed)
    })
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn handle(number: u32) -> Handle {
        Handle([4, 1, number].map(u32::to_ne_bytes).concat().into())
    }

    fn bytes(mask: u64, records: &[(u8, Handle)]) -> Vec<u8> {
        let record = |(kind, handle): &(u8, Handle)| {
            let length = (RECORD_HEADER + handle.0.len()) as u16;
            [&[*kind, 0][..], &length.to_ne_bytes(), &[0; 8], &handle.0].concat()
        };
        let records: Vec<u8> = records.iter().flat_map(record).collect();
        let length = ((EVENT_HEADER + records.len()) as u32).to_ne_bytes();
        [&length[..], &[0; 4], &mask.to_ne_bytes(), &[0; 4], &7u32.to_ne_bytes(), &records].concat()
    }

    #[test]
    fn files_and_folders_are_told_apart_and_a_cut_event_is_dropped() {
        let (file, folder) = (libc::FAN_EVENT_INFO_TYPE_FID, libc::FAN_EVENT_INFO_TYPE_DFID);
        let all = [
            bytes(libc::FAN_CLOSE_WRITE, &[(folder, handle(1)), (file, handle(2))]),
            bytes(libc::FAN_CREATE, &[(file, handle(3))]),
            bytes(libc::FAN_Q_OVERFLOW, &[]),
        ]
        .concat();
        let found: Vec<_> = parse(&all).map(|it| (it.pid, it.folder, it.file)).collect();
        let (closed, created) = ((7, Some(handle(1)), Some(handle(2))), (7, Some(handle(3)), None));
        assert_eq!(found, [closed, created, (7, None, None)]);
        assert!((0..all.len()).all(|length| parse(&all[..length]).count() < 3));
    }
}
