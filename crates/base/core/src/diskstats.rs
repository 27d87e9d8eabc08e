//! The columns of a block device's `stat` file, which also follow its name in /proc/diskstats.

use std::time::Duration;

use crate::Bytes;

/// The kernel counts in these, whatever the size of the device's own sectors.
const SECTOR_BYTES: u64 = 512;
const COLUMNS_MAX: usize = 17;
/// How many columns kernels have printed. Discards came with Linux 4.18, and flushes with 5.5.
const COLUMN_COUNTS: [usize; 3] = [11, 15, COLUMNS_MAX];

/// One device's counters since boot. A column that is missing, or is not a number, is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DiskStats {
    /// Finished reads.
    pub reads: Option<u64>,
    /// Their data.
    pub read: Option<Bytes>,
    /// Their time, summed.
    pub read_time: Option<Duration>,
    /// Finished writes.
    pub writes: Option<u64>,
    /// Their data.
    pub written: Option<Bytes>,
    /// Their time, summed.
    pub write_time: Option<Duration>,
    /// Level: requests that have not finished.
    pub in_flight: Option<u64>,
    /// Time with any request in flight.
    pub busy: Option<Duration>,
    /// That time, weighted by their number.
    pub weighted: Option<Duration>,
    /// Finished cache flushes.
    pub flushes: Option<u64>,
    /// Their time, summed.
    pub flush_time: Option<Duration>,
}

impl DiskStats {
    /// From the kernel's own text. Columns that a later kernel adds are passed over.
    pub fn parse<'a>(mut words: impl Iterator<Item = &'a str>) -> Self {
        Self::of(std::array::from_fn(|_| words.next()?.parse().ok()))
    }

    /// From text that may be anything: `None` unless it is exactly what some kernel prints.
    pub fn parse_exact<'a>(words: impl Iterator<Item = &'a str>) -> Option<Self> {
        let (mut columns, mut count) = ([None; COLUMNS_MAX], 0);
        for word in words {
            *columns.get_mut(count)? = Some(word.parse().ok()?);
            count += 1;
        }
        COLUMN_COUNTS.contains(&count).then(|| Self::of(columns))
    }

    /// Those left out count merged requests and discards.
    fn of(columns: [Option<u64>; COLUMNS_MAX]) -> Self {
        let size = |at: usize| columns[at].map(|count| Bytes(count.saturating_mul(SECTOR_BYTES)));
        let time = |at: usize| columns[at].map(Duration::from_millis);
        Self {
            reads: columns[0],
            read: size(2),
            read_time: time(3),
            writes: columns[4],
            written: size(6),
            write_time: time(7),
            in_flight: columns[8],
            busy: time(9),
            weighted: time(10),
            flushes: columns[15],
            flush_time: time(16),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18";

    #[test]
    fn each_column_has_its_name_and_unit() {
        let stats = DiskStats::parse(LINE.split(' '));
        assert_eq!(
            [stats.reads, stats.writes, stats.in_flight, stats.flushes],
            [1, 5, 9, 16].map(Some)
        );
        assert_eq!([stats.read, stats.written], [3, 7].map(|sectors| Some(Bytes(sectors * 512))));
        assert_eq!(
            [stats.read_time, stats.write_time, stats.busy, stats.weighted, stats.flush_time],
            [4, 8, 10, 11, 17].map(|ms| Some(Duration::from_millis(ms)))
        );
    }

    #[test]
    fn only_what_a_kernel_prints_is_exact() {
        let exact = |count| DiskStats::parse_exact(LINE.split(' ').take(count));
        assert_eq!(Vec::from_iter((0..=18).filter(|&count| exact(count).is_some())), [11, 15, 17]);
        assert_eq!(exact(15).unwrap().flushes, None);
        assert_eq!(DiskStats::parse_exact("1 x 3 4 5 6 7 8 9 10 11".split(' ')), None);
    }
}
