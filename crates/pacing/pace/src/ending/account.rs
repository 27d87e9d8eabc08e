//! What the job is known to have written, and whether all of that has been found. Pure.
//!
//! The kernel counts what a process dirties, but not where. A disk counts what it takes, but not
//! from whom. So a disk's count is believed only where other evidence puts the job on that disk.

use unstall_core::Bytes;

/// File systems charge their own bookkeeping to the writer, at up to this share of its data.
const BOOKKEEPING_SHARE: f64 = 0.05;
/// Reading files dirties this much, through their access times.
const READING_MAX: Bytes = Bytes::kib(64);
/// Renames and deletes dirty this much, and make no file system grow.
const NAMING_MAX: Bytes = Bytes::mib(1);

/// What the kernel and the drivers have counted. Without the kernel's counts, all but `seen` is zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    pub is_known: bool,
    pub dirtied: Bytes,
    /// Dirty data that the job deleted. It need not have been the job's own.
    pub cancelled: Bytes,
    /// What it passed to `write` and its like, whatever that went to.
    pub output: Bytes,
    /// What the drivers saw it write and keep.
    pub seen: Bytes,
    /// What everybody else dirtied meanwhile.
    pub dirtied_by_others: Bytes,
}

/// What the synced file systems show since the job started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traces {
    /// Taken by the disks that the job was seen writing to, if there are any.
    pub taken_by_own: Option<Bytes>,
    /// Taken by those, and by the disks that it was merely pointed at.
    pub taken_nearby: Bytes,
    /// How much all but its own have grown.
    pub growth_elsewhere: Bytes,
}

impl Account {
    /// Whether the job can have changed only names, attributes and mapped pages that were dirty.
    pub fn is_silent(self) -> bool {
        self.is_known && self.dirtied + self.output == Bytes::ZERO
    }

    /// Whether some of its data is in files that were never found.
    pub fn has_unseen(self) -> bool {
        self.dirtied - self.seen > self.dirtied.scale(BOOKKEEPING_SHARE)
    }

    /// Whether some of its data is likely to be on a file system that has not been synced.
    pub fn has_remainder(self, traces: Traces) -> bool {
        let possibly_found = self.seen.max(traces.taken_nearby) + traces.growth_elsewhere;
        self.exceeds(traces, self.surely_found(traces) + NAMING_MAX)
            || self.exceeds(traces, possibly_found + READING_MAX)
    }

    /// Whether none of it can be, so that an error there is somebody else's.
    pub fn is_all_found(self, traces: Traces) -> bool {
        !self.exceeds(traces, self.surely_found(traces) + READING_MAX)
    }

    fn surely_found(self, traces: Traces) -> Bytes {
        self.seen.max(traces.taken_by_own.unwrap_or_default())
            + (traces.growth_elsewhere - self.dirtied_by_others)
    }

    fn exceeds(self, traces: Traces, found: Bytes) -> bool {
        // With no trace of the job's own files, what it deleted may as well have been others'.
        let kept = self.dirtied - traces.taken_by_own.map_or(Bytes::ZERO, |_| self.cancelled);
        kept - found > kept.scale(BOOKKEEPING_SHARE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(dirtied: u64, seen: u64) -> Account {
        let [dirtied, seen] = [dirtied, seen].map(Bytes::kib);
        Account { is_known: true, dirtied, output: dirtied, seen, ..Account::default() }
    }

    fn traces(own: Option<u64>, nearby: u64, growth: u64) -> Traces {
        let [taken_nearby, growth_elsewhere] = [nearby, growth].map(Bytes::kib);
        Traces { taken_by_own: own.map(Bytes::kib), taken_nearby, growth_elsewhere }
    }

    #[test]
    fn data_is_found_by_a_driver_by_the_jobs_own_disk_or_by_growth() {
        assert!(!job(200_000, 195_000).has_remainder(Traces::default()));
        assert!(!job(200_000, 11_000).has_remainder(traces(Some(201_000), 201_000, 0)));
        assert!(!job(200_000, 0).has_remainder(traces(None, 0, 200_000)));
        assert!(job(200_000, 11_000).has_remainder(traces(Some(12_000), 12_000, 0)));
        assert!(job(600, 0).has_remainder(Traces::default()));
        assert!(!job(8, 0).has_remainder(Traces::default()), "access times");
    }

    #[test]
    fn a_neighbours_writes_do_not_pass_for_the_jobs() {
        let beside = Account { dirtied_by_others: Bytes::kib(48_000), ..job(40_000, 0) };
        assert!(beside.has_remainder(traces(None, 48_000, 48_000)));
        assert!(!beside.has_remainder(traces(None, 48_000, 88_000)));
    }

    #[test]
    fn a_small_write_beside_a_busy_disk_is_not_waited_for_but_may_own_an_error() {
        let (job, beside) = (job(256, 0), traces(None, 9000, 0));
        assert!(!job.has_remainder(beside) && !job.is_all_found(beside));
        assert!(job.is_all_found(traces(None, 9000, 256)));
    }

    #[test]
    fn deleting_others_data_does_not_cancel_the_jobs() {
        let deleting = Account { cancelled: Bytes::kib(10_000), ..job(10_000, 0) };
        assert!(deleting.has_remainder(Traces::default()));
        assert!(!deleting.has_remainder(traces(Some(0), 0, 0)), "its own temporary files");
    }
}
