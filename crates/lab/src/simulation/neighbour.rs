//! A neighbour's commits, as the requests that ext4 makes of an append and an `fdatasync`.

use std::time::Duration;

use unstall_core::Bytes;

use super::{Neighbour, World};
use crate::model::{Done, Op};

const INTERVAL: Duration = Duration::from_millis(50);
const PAGE: Bytes = Bytes::kib(4);
/// Where its file and the journal lie, apart from each other and from every job's file.
const FILE_AT: u64 = 1 << 60;
const JOURNAL_AT: u64 = 1 << 61;
/// The journal's descriptor block, and the changed blocks that follow it.
const TRANSACTION: Bytes = Bytes::kib(16);

/// Each is sent when the one before is done: the data, the transaction, and its commit record,
/// which has a flush on either side.
const CHAIN: [Op; 5] = [
    Op::Write { offset: FILE_AT, len: PAGE },
    Op::Write { offset: JOURNAL_AT, len: TRANSACTION },
    Op::Flush,
    Op::Write { offset: JOURNAL_AT + TRANSACTION.0, len: PAGE },
    Op::Flush,
];
const TRANSACTION_LINK: usize = 1;
/// From this one on, the block layer sends each request by itself, with no thread to wake.
const FIRST_FLUSH: usize = 2;

pub struct Committer {
    kind: Neighbour,
    /// When the oldest request that waits was due.
    due: Duration,
    /// When the present commit began. It serves all that was due by then, as a database's does.
    began: Duration,
    /// The index in the chain of the request to send next.
    link: usize,
    awaited: Option<u64>,
    pub wakes_at: Option<Duration>,
    pub waits: Vec<Duration>,
}

impl Committer {
    pub fn new(kind: Neighbour, world: &mut World) -> Self {
        let due = INTERVAL.mul_f64(world.random.f64());
        let wakes_at = (kind != Neighbour::None).then_some(due);
        Self { kind, due, began: due, link: 0, awaited: None, wakes_at, waits: Vec::new() }
    }

    pub fn act(&mut self, world: &mut World) {
        if self.wakes_at.take_if(|at| *at <= world.now).is_some() {
            if self.link == 0 {
                self.began = world.now;
            }
            world.is_journal_busy = self.link == TRANSACTION_LINK;
            self.awaited = Some(world.submit(CHAIN[self.link]));
        }
    }

    pub fn hear(&mut self, done: Done, world: &mut World) {
        if self.awaited.take_if(|id| *id == done.id).is_none() {
            return;
        }
        world.is_journal_busy = false;
        self.link = (self.link + 1) % CHAIN.len();
        while self.link == 0 && self.due <= self.began {
            self.waits.push(world.now - self.due);
            self.due = if self.kind == Neighbour::Busy { world.now } else { self.due + INTERVAL };
        }
        let sent_at = if self.link > FIRST_FLUSH { world.now } else { world.after_wake_up() };
        self.wakes_at = Some(sent_at.max(self.due));
    }
}
