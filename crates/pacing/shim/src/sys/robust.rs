//! Robust futexes: the kernel marks a word that holds a thread's id when that thread calls `execve`
//! or dies. See set_robust_list(2).

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use super::{by_processor, call};

const GETTID: usize = by_processor(186, 178);
const GET_ROBUST_LIST: usize = by_processor(274, 100);
const SET_ROBUST_LIST: usize = by_processor(273, 99);

/// The bits of a futex that hold its owner's id. The kernel clears them.
pub const FUTEX_TID_MASK: u32 = 0x3fff_ffff;

pub fn thread_id() -> Option<u32> {
    // SAFETY: no arguments.
    unsafe { call(GETTID, []) }.map(|id| id as u32)
}

/// `struct robust_list_head`, for one futex.
#[repr(C)]
pub struct RobustList {
    first: AtomicUsize,
    futex_offset: isize,
    pending: AtomicUsize,
}

impl RobustList {
    pub const fn new() -> Self {
        Self { first: AtomicUsize::new(0), futex_offset: 0, pending: AtomicUsize::new(0) }
    }

    /// Has the kernel watch `futex` for this thread. False if the thread has a list already, as
    /// each one has that the C library set up, or if the kernel refuses.
    pub fn register(&'static self, futex: &'static AtomicU32) -> bool {
        const THIS_THREAD: usize = 0;
        let (mut present, mut size) = (0usize, 0usize);
        let own = &raw const *self as usize;
        // An empty list points at itself.
        self.first.store(own, Relaxed);
        self.pending.store(futex.as_ptr() as usize, Relaxed);
        let query = [THIS_THREAD, &raw mut present as usize, &raw mut size as usize];
        // SAFETY: the first call writes two words, and the second is given memory that never goes.
        unsafe {
            call(GET_ROBUST_LIST, query).is_some()
                && present == 0
                && call(SET_ROBUST_LIST, [own, size_of::<Self>()]).is_some()
        }
    }

    /// Undoes a [`RobustList::register`] that succeeded.
    pub fn unregister() {
        // SAFETY: the call touches no memory.
        unsafe { call(SET_ROBUST_LIST, [0, size_of::<Self>()]) };
    }
}
