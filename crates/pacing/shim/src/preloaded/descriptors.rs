//! What the shim remembers of each descriptor, so that most writes cost no system call.
//!
//! It is only a hint. Numbers share entries, threads race, and the C library closes descriptors
//! without the shim seeing it; each of these only makes the shim look again sooner or later.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const ENTRIES: usize = 1024;

pub struct Descriptor {
    /// Device and inode of the file last seen there, mixed; zero if it has not been looked at.
    pub identity: AtomicU64,
    /// Bytes written since the shim last looked.
    pub uncounted: AtomicU64,
    /// Bytes counted at a gate since the file was opened or synced.
    pub unsynced: AtomicU64,
    /// Calls of the `printf` family, and the offset when it was last read for them.
    pub prints: AtomicU64,
    pub offset: AtomicU64,
}

static TABLE: [Descriptor; ENTRIES] = [const {
    Descriptor {
        identity: AtomicU64::new(0),
        uncounted: AtomicU64::new(0),
        unsynced: AtomicU64::new(0),
        prints: AtomicU64::new(0),
        offset: AtomicU64::new(0),
    }
}; ENTRIES];

impl Descriptor {
    pub fn of(fd: i32) -> &'static Self {
        &TABLE[fd as usize % ENTRIES]
    }

    pub fn is_known(&self) -> bool {
        self.identity.load(Relaxed) != 0
    }

    pub fn forget(&self) {
        for field in [&self.identity, &self.uncounted, &self.unsynced, &self.prints, &self.offset] {
            field.store(0, Relaxed);
        }
    }
}
