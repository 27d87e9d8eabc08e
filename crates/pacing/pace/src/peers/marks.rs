//! Marks that any process can leave on a disk, and that go when it does.
//!
//! A mark is a read lock on one byte of a file of the disk's in /sys. Its offset is a kind and a time.
//! That needs no daemon, no privilege and no writable folder, and blocks nobody by itself.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// No more are listed, however many somebody has left.
const LISTED_MAX: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// A place in the queue for the next window.
    Ticket = 0,
    /// A backlog that a sync of the file system would send at once.
    Backlog = 1,
    /// Such a sync is about to be made.
    Sync = 2,
}

/// The time on a clock that all processes share.
pub fn now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

/// One process's marks.
#[derive(Debug)]
pub struct Marks {
    file: File,
    own: [Option<Duration>; 3],
}

impl Marks {
    pub fn on(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, own: [None; 3] })
    }

    pub fn own(&self, kind: Kind) -> Option<Duration> {
        self.own[kind as usize]
    }

    /// Moves this process's mark of that kind to `time`, or removes it.
    pub fn set(&mut self, kind: Kind, time: Option<Duration>) -> io::Result<()> {
        let byte = |time| offset(kind, time)..offset(kind, time) + 1;
        let old = std::mem::replace(&mut self.own[kind as usize], time);
        if old.map(byte) != time.map(byte) {
            for (time, lock) in [(time, libc::F_RDLCK), (old, libc::F_UNLCK)] {
                time.map(|time| self.control(libc::F_OFD_SETLK, lock, byte(time))).transpose()?;
            }
        }
        Ok(())
    }

    /// The times of others' marks within `span`, oldest first.
    pub fn others(&self, kind: Kind, span: Range<Duration>) -> io::Result<Vec<Duration>> {
        let (mut found, mut unsearched) = (Vec::new(), Vec::new());
        unsearched.push(offset(kind, span.start)..offset(kind, span.end));
        while let Some(range) = unsearched.pop().filter(|_| found.len() < LISTED_MAX) {
            if range.is_empty() {
                continue;
            }
            let lock = self.control(libc::F_OFD_GETLK, libc::F_WRLCK, range.clone())?;
            // A lock of any other shape is no mark.
            if i32::from(lock.l_type) != libc::F_UNLCK && lock.l_len == 1 {
                let at = lock.l_start;
                found.push(Duration::from_nanos((at - offset(kind, Duration::ZERO)) as u64));
                unsearched.extend([range.start..at, at + 1..range.end]);
            }
        }
        found.sort();
        Ok(found)
    }

    fn control(&self, command: i32, kind: i32, range: Range<i64>) -> io::Result<libc::flock> {
        // SAFETY: the structure is made of integers.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        (lock.l_type, lock.l_start, lock.l_len) = (kind as _, range.start, range.end - range.start);
        // SAFETY: both commands take a `flock`, which outlives the call.
        match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } {
            0 => Ok(lock),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Each kind has room for 73 years of nanoseconds.
fn offset(kind: Kind, time: Duration) -> i64 {
    const SPAN: i64 = 1 << 61;
    kind as i64 * SPAN + time.as_nanos().min(SPAN as u128 - 1) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_marks_are_listed_in_order_and_go_with_their_owner() {
        let (file, at) = (tempfile::NamedTempFile::new().unwrap(), Duration::from_secs);
        let mut all = [5, 2, 9, 7].map(|time| {
            let mut marks = Marks::on(file.path()).unwrap();
            marks.set(Kind::Ticket, Some(at(time))).unwrap();
            marks
        });
        all[1].set(Kind::Sync, Some(at(3))).unwrap();
        assert_eq!(all[3].others(Kind::Ticket, at(0)..at(10)).unwrap(), [2, 5, 9].map(at));
        all[0].set(Kind::Ticket, Some(at(11))).unwrap();
        let [first, killed, ..] = all;
        drop(killed);
        assert_eq!(first.others(Kind::Ticket, at(0)..at(9)).unwrap(), [at(7)]);
        assert_eq!(first.others(Kind::Sync, at(0)..at(9)).unwrap(), []);
    }
}
