//! What a seed decides: the cache's shape, the mix of calls, and how often things go wrong.

use std::ops::Range;
use std::time::Duration;

use unstall_core::Bytes;

use super::call::Call;
use super::cells::{Grid, PER_BLOCK, value};
use super::model::Edit;
use super::random::Random;
use crate::backend::{FileId, Lsn};
use crate::config::Config;
use crate::job::Change;

#[derive(Clone, Copy)]
enum Kind {
    Len,
    Read,
    Write,
    Truncate,
    Punch,
    Discard,
    Delete,
    Commit,
    CommitRange,
    Checkpoint,
}

pub struct Plan {
    pub config: Config,
    pub grid: Grid,
    pub files: Vec<FileId>,
    pub clients: usize,
    /// Fewer than there are stamps.
    pub calls: u8,
    /// The odds for each job, and for each turn.
    pub fault_odds: u64,
    pub shortage_odds: u64,
    pub restart_odds: u64,
    pub crash_odds: u64,
    pub preemption: u64,
    mix: Vec<Kind>,
}

impl Plan {
    pub fn new(random: &mut Random) -> Self {
        let block = random.pick(&[512, 512, 512, 1024, 4096]);
        let (files, blocks) = random.pick(&[(1, 2), (1, 48), (2, 6), (3, 20), (6, 6), (30, 1)]);
        let grid = Grid { block, cells: blocks * PER_BLOCK - random.below(3) as usize };
        let may_lose_writes = random.one_in(3);
        let config = Config {
            block: Bytes(block),
            backlog: Duration::from_micros(random.pick(&[200, 5_000, 1_000_000])),
            erase_block: random.one_in(3).then(|| Bytes(block * random.pick(&[1, 3, 4, 16]))),
            writes_in_flight: random.pick(&[1, 1, 2, 4]),
            bounds_commit_time: random.one_in(3),
            sync_requests_max: random.pick(&[1, 2, 4, 1024]),
            len_max: grid.offset(grid.cells),
            may_lose_writes,
            syncs_in_flight: if may_lose_writes { random.pick(&[1, 2, 8]) } else { 1 },
            ..Config::new(Bytes(block * random.pick(&[16, 16, 17, 32, 64])))
        };
        // Leaving some kinds out lets states build up that they would clear away.
        let mut mix = vec![Kind::Write; 6];
        mix.extend([Kind::Read, Kind::Read, Kind::Len]);
        let reshapes = [Kind::Truncate, Kind::Punch, Kind::Discard, Kind::Delete];
        for kind in reshapes.into_iter().chain([Kind::Commit, Kind::CommitRange, Kind::Checkpoint])
        {
            mix.extend(vec![kind; random.pick(&[0, 1, 1, 2])]);
        }
        Self {
            grid,
            files: (0..files).map(|n| FileId(if n == 1 { u64::MAX } else { n })).collect(),
            clients: random.pick(&[1, 2, 3, 5, 8]),
            calls: random.pick(&[8, 25, 60, 160]),
            fault_odds: random.pick(&[0, 0, 60, 12]),
            shortage_odds: random.pick(&[0, 0, 40]),
            restart_odds: if config.may_lose_writes { random.pick(&[0, 200, 40]) } else { 0 },
            crash_odds: random.pick(&[0, 400, 100]),
            preemption: random.pick(&[0, 20, 3]),
            config,
            mix,
        }
    }

    /// A call, and what it does to its file.
    pub fn call(&self, stamp: u8, random: &mut Random) -> (Call, Option<Edit>) {
        let (file, cells, fast) = (random.pick(&self.files), self.cells(random), random.one_in(2));
        let bytes = self.grid.bytes(&cells);
        match random.pick(&self.mix) {
            Kind::Len => (Call::Len(file), None),
            Kind::Read => (Call::Read { file, bytes, fast }, None),
            Kind::Write => {
                let lsn = Lsn(if fast { 0 } else { u64::from(stamp) * random.below(2) });
                let data = self.grid.encode(cells.clone(), |cell| value(stamp, cell));
                let call = Call::Write { file, offset: bytes.start, data, lsn, fast };
                (call, Some(Edit::Write { cells, stamp, lsn }))
            }
            Kind::Truncate => {
                (Call::Reshape(file, Change::Truncate(bytes.end)), Some(Edit::Truncate(cells.end)))
            }
            Kind::Punch => (Call::Reshape(file, Change::Punch(bytes)), Some(Edit::Punch(cells))),
            Kind::Discard => {
                (Call::Reshape(file, Change::Discard(bytes)), Some(Edit::Discard(cells)))
            }
            Kind::Delete => (Call::Reshape(file, Change::Delete), Some(Edit::Truncate(0))),
            Kind::Commit => (Call::Commit(file, 0..u64::MAX), None),
            Kind::CommitRange => (Call::Commit(file, bytes), None),
            Kind::Checkpoint => (Call::Checkpoint(random.delay() * 10), None),
        }
    }

    /// Whole blocks half of the time. A few ranges are empty, or end past the limit.
    fn cells(&self, random: &mut Random) -> Range<usize> {
        let start = random.below(self.grid.cells as u64) as usize;
        let most = random.pick(&[4, 4, 12, 24, 100]);
        let end = if random.one_in(40) { start } else { start + 1 + random.below(most) as usize };
        let (start, end) = match random.one_in(2) {
            true => (start - start % PER_BLOCK, end.next_multiple_of(PER_BLOCK)),
            false => (start, end),
        };
        start..end.min(self.grid.cells + usize::from(random.one_in(20)))
    }
}
