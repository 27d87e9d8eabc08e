//! The cache's memory, and the choice of what to evict.
//!
//! A block enters the bulk ring, and joins the working set when the same bytes are used again.
//! Room is taken from the ring, so a scan or a copy only ever replaces its own blocks.

use std::io;
use std::ops::Index;
use std::time::Duration;

use super::queue::Class;
use super::{Key, Seq};
use crate::backend::Lsn;
use crate::config::{Config, Mechanism};

/// The share of the cache that the working set may take.
const WARM_MAX: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotId(u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Free,
    Loading,
    Clean,
    /// Waiting to be written, for changes from `since` on.
    Dirty {
        since: Seq,
        class: Class,
    },
    /// A copy is with the backend. `again` is the first change that the copy lacks.
    Writing {
        since: Seq,
        again: Option<Seq>,
    },
    /// Written as the file's change number `change`, and kept until a sync covers that.
    Held {
        change: u64,
    },
}

impl State {
    /// The oldest change that the backend has yet to take.
    pub fn owed_since(self) -> Option<Seq> {
        match self {
            Self::Dirty { since, .. } => Some(since),
            Self::Writing { since, again } => Some(again.map_or(since, |again| again.min(since))),
            _ => None,
        }
    }

    pub fn is_dirty(self) -> bool {
        matches!(self, Self::Dirty { .. })
    }

    pub fn is_backlog(self) -> bool {
        matches!(self, Self::Dirty { .. } | Self::Writing { .. } | Self::Held { .. })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Slot {
    pub key: Key,
    pub state: State,
    pub lsn: Lsn,
    /// In the working set.
    pub warm: bool,
    /// Rewritten lately.
    pub hot: bool,
    /// Where in the block the last access ended. One that goes on from there is no second use.
    pub used_to: u32,
    pub written_to: u32,
    pub written_at: Duration,
}

/// Counts of blocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    pub free: usize,
    pub clean: usize,
    pub warm: usize,
    pub backlog: usize,
    pub backlog_hot: usize,
    pub backlog_bulk: usize,
    pub held: usize,
}

impl Census {
    fn count(&mut self, slot: &Slot, step: isize) {
        let backlog = slot.state.is_backlog();
        for (count, applies) in [
            (&mut self.free, slot.state == State::Free),
            (&mut self.clean, slot.state == State::Clean),
            (&mut self.warm, slot.warm),
            (&mut self.backlog, backlog),
            (&mut self.backlog_hot, backlog && slot.hot),
            (&mut self.backlog_bulk, backlog && !slot.warm),
            (&mut self.held, matches!(slot.state, State::Held { .. })),
        ] {
            *count = count.wrapping_add_signed(step * isize::from(applies));
        }
    }
}

/// The slots that can be taken, in the order in which they are.
#[derive(Clone, Copy)]
enum List {
    Free,
    Bulk,
    Warm,
}

impl List {
    fn of(slot: &Slot) -> Option<Self> {
        match slot.state {
            State::Free => Some(Self::Free),
            State::Clean => Some(if slot.warm { Self::Warm } else { Self::Bulk }),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Link {
    older: u32,
    newer: u32,
}

pub struct Slots {
    memory: Vec<u8>,
    block: usize,
    slots: Vec<Slot>,
    /// Three circular lists. Their heads follow the slots' own links.
    links: Vec<Link>,
    census: Census,
    warm_max: usize,
}

impl Slots {
    pub fn new(config: &Config) -> io::Result<Self> {
        let (count, block) = (config.blocks(), config.block.0 as usize);
        // Asking first turns a refusal into an error. The zeroed memory is then taken as it is used.
        let size = usize::try_from(config.size.0).unwrap_or(usize::MAX);
        Vec::<u8>::new()
            .try_reserve_exact(size.saturating_add(count.saturating_mul(200)))
            .map_err(|_| {
                let message = format!("there is no memory for a cache of {}", config.size);
                io::Error::new(io::ErrorKind::OutOfMemory, message)
            })?;
        let share = if config.has(Mechanism::BulkRing) { WARM_MAX } else { 0.0 };
        let mut slots = Self {
            memory: vec![0; count * block],
            block,
            slots: vec![Slot::default(); count],
            links: (0..count as u32 + 3).map(|own| Link { older: own, newer: own }).collect(),
            census: Census { free: count, ..Census::default() },
            warm_max: (count as f64 * share) as usize,
        };
        (0..count as u32).for_each(|id| slots.append(List::Free, id));
        Ok(slots)
    }

    pub fn census(&self) -> Census {
        self.census
    }

    pub fn data(&self, id: SlotId) -> &[u8] {
        &self.memory[id.0 as usize * self.block..][..self.block]
    }

    pub fn data_mut(&mut self, id: SlotId) -> &mut [u8] {
        &mut self.memory[id.0 as usize * self.block..][..self.block]
    }

    /// The block of a slot that is as good as random, for the benchmark of unsorted writes.
    pub fn any_key(&self, seed: u64) -> Key {
        self.slots[(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33) as usize % self.slots.len()].key
    }

    /// The slot to use next, unless all are busy.
    pub fn victim(&self) -> Option<SlotId> {
        [List::Free, List::Bulk, List::Warm].into_iter().find_map(|list| self.oldest(list))
    }

    /// Changes a slot, which becomes the newest of its list.
    pub fn update(&mut self, id: SlotId, change: impl FnOnce(&mut Slot)) {
        let Link { older, newer } = self.links[id.0 as usize];
        self.links[older as usize].newer = newer;
        self.links[newer as usize].older = older;
        self.links[id.0 as usize] = Link { older: id.0, newer: id.0 };
        let slot = &mut self.slots[id.0 as usize];
        self.census.count(slot, -1);
        change(slot);
        self.census.count(slot, 1);
        if let Some(list) = List::of(slot) {
            self.append(list, id.0);
        }
    }

    /// Notes that bytes `start..end` of a block were used.
    pub fn touch(&mut self, id: SlotId, start: usize, end: usize) {
        let joins = !self[id].warm && start < self[id].used_to as usize;
        if joins
            && self.census.warm >= self.warm_max
            && let Some(coldest) = self.oldest(List::Warm)
        {
            self.update(coldest, |slot| slot.warm = false);
        }
        let joins = joins && self.census.warm < self.warm_max;
        self.update(id, |slot| {
            slot.warm |= joins;
            slot.used_to = end as u32;
        });
    }

    fn head(&self, list: List) -> u32 {
        self.slots.len() as u32 + list as u32
    }

    fn oldest(&self, list: List) -> Option<SlotId> {
        let head = self.head(list);
        Some(SlotId(self.links[head as usize].newer)).filter(|first| first.0 != head)
    }

    fn append(&mut self, list: List, id: u32) {
        let head = self.head(list);
        let last = self.links[head as usize].older;
        self.links[id as usize] = Link { older: last, newer: head };
        self.links[last as usize].newer = id;
        self.links[head as usize].older = id;
    }
}

impl Index<SlotId> for Slots {
    type Output = Slot;

    fn index(&self, id: SlotId) -> &Slot {
        &self.slots[id.0 as usize]
    }
}
