//! The shape of one cache.

use std::io;
use std::iter::repeat_n;
use std::time::Duration;

use unstall_core::{BacklogLaw, Bytes};

use crate::engine::Lane;

const BLOCKS_MIN: u64 = 16;
const SIZE_MAX: Bytes = Bytes::mib(1 << 20);
const IN_FLIGHT_MAX: usize = 64;
/// The age to which a rewritten block may be kept from flash: that at which Linux writes a page out.
const REPRIEVE_AGE: Duration = Duration::from_secs(30);
const REPRIEVES_MAX: u32 = 5;

#[derive(Clone, Debug)]
pub struct Config {
    pub size: Bytes,
    pub block: Bytes,
    pub backlog: Duration,
    pub erase_block: Option<Bytes>,
    pub writes_in_flight: usize,
    /// Of one file.
    pub syncs_in_flight: usize,
    pub bounds_commit_time: bool,
    /// Files that may await a sync. At half of this, they are synced in the background.
    pub sync_requests_max: usize,
    pub len_max: u64,
    pub may_lose_writes: bool,
    /// Only the benchmark sets this.
    pub without: &'static [Mechanism],
}

/// What the benchmark can take away, to show what it is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    BacklogByTime,
    SmoothPause,
    BulkRing,
    Clusters,
    HotBlocks,
    SortedWrites,
}

impl Config {
    pub fn new(size: Bytes) -> Self {
        Self {
            size,
            block: Bytes::kib(4),
            backlog: BacklogLaw::TARGET,
            erase_block: None,
            writes_in_flight: 1,
            syncs_in_flight: 1,
            bounds_commit_time: false,
            sync_requests_max: ((size.0 >> 16) as usize).max(1024),
            len_max: i64::MAX.unsigned_abs(),
            may_lose_writes: false,
            without: &[],
        }
    }

    pub fn has(&self, mechanism: Mechanism) -> bool {
        !self.without.contains(&mechanism)
    }

    pub fn blocks(&self) -> usize {
        (self.size.0 / self.block.0) as usize
    }

    /// The age at which data is written out however small the backlog is. It is past the four
    /// backlogs that rewritten data may reach.
    pub fn expiry(&self) -> Duration {
        self.backlog.saturating_mul(5)
    }

    /// How many times in a row a block that is being rewritten may be left out of its file's expiry.
    /// On flash, each such block costs a whole erase and breaks the order of a copy.
    pub fn reprieves(&self) -> u32 {
        let periods = REPRIEVE_AGE.div_duration_f64(self.expiry()) as u32;
        self.erase_block.map_or(0, |_| periods.saturating_sub(1).min(REPRIEVES_MAX))
    }

    /// What a rewritten block counts for in the backlog, as it may never need writing.
    pub fn hot_weight(&self) -> f64 {
        if self.bounds_commit_time { 0.75 } else { 0.25 }
    }

    /// Several writes at once could not keep to the order of erase blocks.
    pub fn flushers(&self) -> usize {
        if self.erase_block.is_some() { 1 } else { self.writes_in_flight }
    }

    /// The lane of each background thread.
    pub fn lanes(&self) -> impl Iterator<Item = Lane> + use<> {
        repeat_n(Lane::Flusher, self.flushers()).chain(repeat_n(Lane::Syncer, self.syncs_in_flight))
    }

    pub fn check(&self) -> io::Result<()> {
        let Self { size, block, .. } = *self;
        let fault = if !block.0.is_power_of_two() || !(512..=65536).contains(&block.0) {
            format!("the block size must be a power of two from 512 to 65536, not {}", block.0)
        } else if !(Bytes(block.0 * BLOCKS_MIN)..=SIZE_MAX).contains(&size) {
            format!(
                "the cache must hold from {} to {SIZE_MAX}, not {size}",
                Bytes(block.0 * BLOCKS_MIN)
            )
        } else if self.backlog.is_zero() {
            "the backlog must be longer than zero".to_owned()
        } else if self.erase_block.is_some_and(|erase| erase.0 == 0 || erase.0 % block.0 != 0) {
            format!("the erase block must be a multiple of the block size, {block}")
        } else if !(1..=IN_FLIGHT_MAX).contains(&self.writes_in_flight) {
            format!("from 1 to {IN_FLIGHT_MAX} writes can be in flight")
        } else if !(1..=IN_FLIGHT_MAX).contains(&self.syncs_in_flight) {
            format!("from 1 to {IN_FLIGHT_MAX} syncs can be in flight")
        } else {
            return Ok(());
        };
        Err(io::Error::new(io::ErrorKind::InvalidInput, fault))
    }
}
