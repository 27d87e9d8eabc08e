//! Memory that has to last until an `execve` has read it.
//!
//! It cannot be on the stack, which may be tiny. Nor can it be a plain mapping: a child of `vfork`
//! maps it in its parent, and never comes back to unmap it. So the mapping is noted in a slot, and
//! whoever claims that slot next unmaps what was left there.
//!
//! A slot is a robust futex, which the kernel frees at the `execve` or death of its owner. A thread
//! whose robust list belongs to the C library needs no such help, as its `execve` ends the address
//! space. Nobody ever waits for a slot.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::sys::memory::Mapping;
use crate::sys::robust::{self, FUTEX_TID_MASK, RobustList};

/// How many threads of a process can be starting programs at once. Any more go without the shim.
const SLOT_COUNT: usize = 256;

struct Slot {
    owner: AtomicU32,
    list: RobustList,
    /// Zero if nothing is mapped.
    address: AtomicUsize,
    length: AtomicUsize,
}

static SLOTS: [Slot; SLOT_COUNT] = [const {
    Slot {
        owner: AtomicU32::new(0),
        list: RobustList::new(),
        address: AtomicUsize::new(0),
        length: AtomicUsize::new(0),
    }
}; SLOT_COUNT];

impl Slot {
    fn claim(&self, thread: u32) -> bool {
        let if_free = |owner| (owner & FUTEX_TID_MASK == 0).then_some(thread);
        self.owner.fetch_update(SeqCst, SeqCst, if_free).is_ok()
    }

    /// For the slot's owner to call.
    fn unmap(&self) {
        let address = self.address.swap(0, SeqCst);
        if address != 0 {
            // SAFETY: an earlier owner has no more use for it, and nobody else knows of it.
            drop(unsafe { Mapping::adopt(address, self.length.load(SeqCst)) });
        }
    }
}

/// Zeros, which are given back when this is dropped or some time after the thread's `execve`.
pub struct ExecMemory {
    slot: &'static Slot,
    is_registered: bool,
}

impl ExecMemory {
    pub fn new(length: usize) -> Option<Self> {
        let thread = robust::thread_id()?;
        let slot = SLOTS.iter().find(|slot| slot.claim(thread))?;
        let memory = Self { slot, is_registered: slot.list.register(&slot.owner) };
        slot.unmap();
        slot.length.store(length, SeqCst);
        slot.address.store(Mapping::zeroed(length)?.keep(), SeqCst);
        Some(memory)
    }

    pub fn address(&self) -> usize {
        self.slot.address.load(SeqCst)
    }
}

impl Drop for ExecMemory {
    fn drop(&mut self) {
        self.slot.unmap();
        if self.is_registered {
            RobustList::unregister();
        }
        self.slot.owner.store(0, SeqCst);
    }
}
