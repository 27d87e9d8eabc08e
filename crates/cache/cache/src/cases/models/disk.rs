//! A seeking disk with 32 files, and perhaps a kernel's cache before it.
//!
//! It serves requests in the order they come, at 80 MiB/s. One that does not start where the last
//! ended costs from 2 to 10 ms more, by the root of the distance. A sync writes one page of a journal,
//! which lies before the files.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use unstall_core::{Bytes, Rate};

use super::{Line, Model};
use crate::backend::FileId;

pub const PAGE: u64 = 8192;
pub const FILES: u64 = 32;
pub const FILE_PAGES: u64 = 1024;
const PAGES: u64 = FILES * FILE_PAGES;
const SPEED: Rate = Rate::mib_per_s(80);
const SEEK_MIN: Duration = Duration::from_millis(2);
const SEEK_ACROSS: Duration = Duration::from_millis(8);

/// When written data goes to the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kernel {
    /// At once, as with `O_DIRECT`.
    Bypassed,
    /// When its file is synced, sorted and all in one go.
    Hoards,
    /// When any file is synced, as on ext3.
    HoardsAndFlushesAll,
}

pub struct Disk {
    kernel: Kernel,
    hoard: BTreeSet<u64>,
    line: Line,
    head: u64,
    /// Until this is set, nothing takes time.
    pub is_timed: bool,
    pub busy: Duration,
}

impl Disk {
    pub fn new(kernel: Kernel) -> Self {
        Self {
            kernel,
            hoard: BTreeSet::new(),
            line: Line::default(),
            head: 0,
            is_timed: false,
            busy: Duration::ZERO,
        }
    }

    fn transfer(&mut self, now: Instant, page: u64, len: u64) -> Instant {
        let mut work = SPEED.time_for(Bytes(len));
        if page != self.head {
            let distance = page.abs_diff(self.head) as f64 / PAGES as f64;
            work += SEEK_MIN + SEEK_ACROSS.mul_f64(distance.sqrt());
        }
        work *= u32::from(self.is_timed);
        self.head = page + len / PAGE;
        self.busy += work;
        self.line.add(now, work)
    }
}

fn page_of(file: FileId, offset: u64) -> u64 {
    file.0 * FILE_PAGES + offset / PAGE
}

impl Model for Disk {
    const FILE_LEN: u64 = FILE_PAGES * PAGE;

    fn read(&mut self, now: Instant, file: FileId, offset: u64, len: u64) -> Instant {
        let page = page_of(file, offset);
        if self.hoard.contains(&page) { now } else { self.transfer(now, page, len) }
    }

    fn write(&mut self, now: Instant, file: FileId, offset: u64, len: u64) -> Instant {
        let page = page_of(file, offset);
        if self.kernel == Kernel::Bypassed {
            return self.transfer(now, page, len);
        }
        self.hoard.extend(page..page + len / PAGE);
        now
    }

    fn sync(&mut self, now: Instant, file: FileId) -> Instant {
        let pages = match self.kernel {
            Kernel::HoardsAndFlushesAll => 0..PAGES,
            _ => page_of(file, 0)..page_of(file, Self::FILE_LEN),
        };
        for page in self.hoard.extract_if(pages, |_| true).collect::<Vec<_>>() {
            self.transfer(now, page, PAGE);
        }
        self.transfer(now, 0, PAGE)
    }
}
