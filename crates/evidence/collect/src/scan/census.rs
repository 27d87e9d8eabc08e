//! The table of processes: how much each has dirtied, and which of their threads are blocked.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;

use rustix::process::{Resource, getrlimit};
use unstall_core::Bytes;
use unstall_host::Root;
use unstall_host::process::{ids, threads};

use super::files::Marks;
use crate::kept::{Buffer, numbers};

const KERNEL_THREAD: u64 = 0x0020_0000;
/// A process whose counters have stood still for this many rounds is idle.
const IDLE_AFTER: u64 = 10;
/// An idle process is looked at for blocked threads once in this many rounds.
const IDLE_PERIOD: u64 = 4;
/// Of one process's threads, this many are looked at in a round.
const THREADS_MAX: usize = 256;
/// A parent shows a child's counters within this many rounds of its end, or never will.
const DEBT_ROUNDS: u64 = 1;

/// What a process has dirtied since the previous round.
#[derive(Debug)]
pub struct Growth {
    pub pid: u32,
    pub dirtied: Bytes,
    /// Its descendants that have ended meanwhile.
    pub reaped: Vec<u32>,
}

/// Dirtied, and cancelled.
type Counts = [u64; 2];

#[derive(Debug, Default)]
struct Entry {
    stat: Stat,
    io: Option<File>,
    counts: Option<Counts>,
    /// Counted already for children that have ended, and due to show up again in `counts`.
    debt: Counts,
    indebted: u64,
    reaped: Vec<u32>,
    calls: Option<u64>,
    active: u64,
    seen: u64,
    is_blocked: bool,
    marks: Marks,
}

#[derive(Debug, Default)]
struct Stat {
    name: String,
    is_blocked: bool,
    parent: u32,
    is_kernel: bool,
    threads: u64,
    start: u64,
}

#[derive(Debug)]
pub struct Census {
    table: BTreeMap<u32, Entry>,
    round: u64,
    /// How many files may stay open.
    files_max: usize,
}

impl Census {
    pub fn new() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self { table: BTreeMap::new(), round: 0, files_max: (limit / 2).min(8192) as usize }
    }

    /// Reads every process's counters. The first round only notes where they stand.
    pub fn take(&mut self, root: &Root, buffer: &mut Buffer) -> Vec<Growth> {
        self.round += 1;
        let round = self.round;
        let mut room =
            self.files_max.saturating_sub(self.table.values().flat_map(|e| &e.io).count());
        let (mut gains, mut ended) = (Vec::new(), HashMap::new());
        for pid in ids(root) {
            let known = self.table.get_mut(&pid);
            let mut read = known.and_then(|entry| entry.read(root, pid, buffer, round));
            if read.is_none() {
                ended.extend(self.table.remove(&pid).map(|old| (pid, old)));
                let Some(stat) = Stat::read(root, format!("proc/{pid}/stat"), buffer) else {
                    continue;
                };
                let keeps = room > 0 && !stat.is_kernel;
                let io =
                    keeps.then(|| File::open(root.join(format!("proc/{pid}/io"))).ok()).flatten();
                room -= usize::from(io.is_some());
                let counts = (round > 1).then_some([0; 2]);
                let entry = Entry { stat, io, counts, active: round, ..Entry::default() };
                read = self.table.entry(pid).or_insert(entry).read(root, pid, buffer, round);
            }
            gains.extend(read.filter(|&gain| gain != [0; 2]).map(|gain| (pid, gain)));
        }
        ended.extend(self.table.extract_if(.., |_, entry| entry.seen != round));
        self.bequeath(root, &ended, buffer);
        gains.into_iter().filter_map(|(pid, gain)| self.settle(pid, gain)).collect()
    }

    /// The kernel adds a child's counters to those of whoever reaps it.
    fn bequeath(&mut self, root: &Root, ended: &HashMap<u32, Entry>, buffer: &mut Buffer) {
        for (&pid, entry) in &mut self.table {
            if entry.indebted + DEBT_ROUNDS < self.round {
                entry.debt = [0; 2];
                entry.reaped.clear();
            }
            if ended.contains_key(&entry.stat.parent)
                && let Some(stat) = Stat::read(root, format!("proc/{pid}/stat"), buffer)
            {
                entry.stat.parent = stat.parent;
            }
        }
        for (&pid, child) in ended {
            let line = std::iter::successors(Some(child), |entry| ended.get(&entry.stat.parent));
            let heir =
                line.take(64).last().and_then(|eldest| self.table.get_mut(&eldest.stat.parent));
            let (Some(heir), Some(counts)) = (heir, child.counts) else { continue };
            let owed = |at: usize| counts[at].saturating_add(child.debt[at]);
            heir.debt = [0, 1].map(|at| heir.debt[at].saturating_add(owed(at)));
            heir.indebted = self.round;
            heir.reaped.extend((counts[0] > 0).then_some(pid));
        }
    }

    fn settle(&mut self, pid: u32, gain: Counts) -> Option<Growth> {
        let entry = self.table.get_mut(&pid)?;
        let [dirtied, cancelled] = [0, 1].map(|at| gain[at].saturating_sub(entry.debt[at]));
        entry.debt = [0, 1].map(|at| entry.debt[at].saturating_sub(gain[at]));
        let (dirtied, reaped) =
            (Bytes(dirtied) - Bytes(cancelled), std::mem::take(&mut entry.reaped));
        (dirtied > Bytes::ZERO).then_some(Growth { pid, dirtied, reaped })
    }

    /// The threads in uninterruptible sleep, each after its process. The kernel's are left out.
    pub fn blocked(&mut self, root: &Root, buffer: &mut Buffer) -> Vec<(u32, u32)> {
        let mut blocked = Vec::new();
        for (&pid, entry) in self.table.iter_mut().filter(|(_, entry)| !entry.stat.is_kernel) {
            let is_idle = entry.counts.is_some() && entry.active + IDLE_AFTER < self.round;
            let is_due = (self.round + u64::from(pid)).is_multiple_of(IDLE_PERIOD);
            if is_idle && !is_due && !entry.is_blocked {
                continue;
            }
            // The process's own `stat` adds up all of its threads, at a cost.
            let path = |thread| format!("proc/{pid}/task/{thread}/stat");
            let Some(stat) = Stat::read(root, path(pid), buffer) else { continue };
            let before = blocked.len();
            blocked.extend(stat.is_blocked.then_some((pid, pid)));
            if stat.threads > 1 {
                let others: Vec<u32> = threads(root, pid).filter(|&thread| thread != pid).collect();
                let turn =
                    (self.round / IDLE_PERIOD) as usize % others.len().div_ceil(THREADS_MAX).max(1);
                for &thread in others.iter().skip(turn * THREADS_MAX).take(THREADS_MAX) {
                    let stat = Stat::read(root, path(thread), buffer);
                    blocked.extend(stat.filter(|stat| stat.is_blocked).map(|_| (pid, thread)));
                }
            }
            entry.is_blocked = blocked.len() > before;
        }
        blocked
    }

    /// Where the files of `pid` stood when it last wrote.
    pub fn marks(&mut self, pid: u32) -> &mut Marks {
        &mut self.table.entry(pid).or_default().marks
    }

    /// The name that `pid` had when it was first seen.
    pub fn name(&self, pid: u32) -> String {
        self.table.get(&pid).map(|entry| entry.stat.name.clone()).unwrap_or_default()
    }
}

impl Entry {
    /// What the counters have gained, or `None` if `pid` is no longer this process.
    fn read(&mut self, root: &Root, pid: u32, buffer: &mut Buffer, round: u64) -> Option<Counts> {
        let keys = ["write_bytes", "cancelled_write_bytes", "syscr", "syscw"];
        let is_due = (round + u64::from(pid)).is_multiple_of(IDLE_AFTER);
        let mut read = |file: &File| buffer.record(file).map(|text| numbers(text, keys));
        let found = match &self.io {
            Some(file) => read(file),
            None if self.stat.is_kernel => None,
            None => File::open(root.join(format!("proc/{pid}/io"))).ok().as_ref().and_then(read),
        };
        let counts = found.and_then(|[dirtied, cancelled, ..]| Some([dirtied?, cancelled?]));
        // An open file belongs to one process for good. Otherwise the id may have been reused.
        let is_sure = self.io.is_some() && counts.is_some();
        if !is_sure && (is_due || counts != self.counts) {
            let stat = Stat::read(root, format!("proc/{pid}/stat"), buffer)?;
            if stat.start != self.stat.start {
                return None;
            }
        }
        let calls = found.and_then(|[.., reads, writes]| Some(reads?.wrapping_add(writes?)));
        if calls != self.calls || counts != self.counts {
            self.active = round;
        }
        let gain = counts
            .zip(self.counts)
            .map(|(now, then)| [0, 1].map(|at| now[at].saturating_sub(then[at])));
        (self.counts, self.calls, self.seen) = (counts, calls, round);
        Some(gain.unwrap_or_default())
    }
}

impl Stat {
    fn read(root: &Root, path: String, buffer: &mut Buffer) -> Option<Self> {
        let text = buffer.record(&File::open(root.join(path)).ok()?)?;
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let mut words = rest.split_ascii_whitespace();
        let is_blocked = words.next()? == "D";
        let mut number = |skipped| words.nth(skipped)?.parse::<u64>().ok();
        Some(Self {
            name: name.into(),
            is_blocked,
            parent: number(0)?.try_into().ok()?,
            is_kernel: number(4)? & KERNEL_THREAD != 0,
            threads: number(10)?,
            start: number(1)?,
        })
    }
}
