//! The small, regular disk users that feel a stall.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::mpsc::Receiver;
use std::sync::mpsc::RecvTimeoutError::{Disconnected, Timeout};
use std::time::{Duration, Instant};
use std::{panic, thread};

use rustix::fs::{Advice, OFlags, fadvise};
use unstall_core::Bytes;

use crate::noise::Noise;
use crate::waits::Schedule;
use crate::workload::Source;

const BLOCK: usize = 4096;
/// The file that the reader picks blocks from.
pub(crate) const READ_FILE: Bytes = Bytes::mib(8);

/// What a neighbour does, 20 times a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Neighbour {
    /// Append 4 KiB and call fdatasync, like a database
    Commit,
    /// Append 4 KiB without syncing, like a log
    Append,
    /// Read 4 KiB from the disk, past the page cache
    Read,
}

impl Neighbour {
    /// The name on the command line and in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Commit => "commit",
            Self::Append => "append",
            Self::Read => "read",
        }
    }
}

/// A neighbour with its file open.
pub(crate) struct Resident {
    pub(crate) kind: Neighbour,
    file: File,
    source: Source,
    /// Whether `file` bypasses the page cache. If not, it is evicted before each read.
    direct: bool,
}

impl Resident {
    pub(crate) fn create(kind: Neighbour, folder: &Path) -> io::Result<Self> {
        let path = folder.join(kind.name());
        let file = File::create_new(&path)?;
        let mut resident = Self { kind, file, source: Source::new(), direct: false };
        if kind == Neighbour::Read {
            resident.source.append(&resident.file, READ_FILE.0)?;
            resident.file.sync_all()?;
            // Without read-ahead, an evicted block costs one small request, as a direct one does.
            fadvise(&resident.file, 0, None, Advice::Random)?;
            fadvise(&resident.file, 0, None, Advice::DontNeed)?;
            let flags = OFlags::DIRECT.bits() as i32;
            let direct = File::options().read(true).custom_flags(flags).open(&path);
            if let Some(file) = direct.ok().filter(|file| read_block(file).is_ok()) {
                (resident.file, resident.direct) = (file, true);
            }
        }
        Ok(resident)
    }

    /// How many random reads `readers` threads finish in a second, each asking again at once.
    /// Unknown unless the reads go past the page cache.
    pub(crate) fn reads_per_s(&self, readers: usize, length: Duration) -> io::Result<Option<f64>> {
        if !self.direct {
            return Ok(None);
        }
        let (file, start) = (&self.file, Instant::now());
        let read = || {
            let mut count = 0;
            while count == 0 || start.elapsed() < length {
                read_block(file)?;
                count += 1_u64;
            }
            io::Result::Ok(count)
        };
        let count: io::Result<u64> = thread::scope(|scope| {
            let threads: Vec<_> = (0..readers).map(|_| scope.spawn(read)).collect();
            let results = threads.into_iter().map(|thread| thread.join());
            results.map(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause))).sum()
        });
        Ok(Some(count? as f64 / start.elapsed().as_secs_f64()))
    }

    /// Keeps to the schedule until `stop` gives the end time or is dropped, then serves whatever
    /// was still due.
    pub(crate) fn run(&mut self, start: Instant, stop: &Receiver<Instant>) -> io::Result<Schedule> {
        let mut schedule = Schedule::default();
        loop {
            let pause = schedule.next_due().saturating_sub(start.elapsed());
            let (due_by, last) = match stop.recv_timeout(pause) {
                Ok(end) => (end.saturating_duration_since(start), true),
                Err(Disconnected) => (start.elapsed(), true),
                Err(Timeout) => (start.elapsed(), false),
            };
            if schedule.next_due() <= due_by {
                self.operate()?;
                schedule.serve(due_by, start.elapsed());
            }
            if last {
                return Ok(schedule);
            }
        }
    }

    fn operate(&mut self) -> io::Result<()> {
        match self.kind {
            Neighbour::Commit => {
                self.source.append(&self.file, BLOCK as u64)?;
                self.file.sync_data()
            }
            Neighbour::Append => self.source.append(&self.file, BLOCK as u64),
            Neighbour::Read => {
                if !self.direct {
                    fadvise(&self.file, 0, None, Advice::DontNeed)?;
                }
                read_block(&self.file)
            }
        }
    }
}

fn read_block(file: &File) -> io::Result<()> {
    #[repr(align(4096))]
    struct Aligned([u8; BLOCK]);
    let offset = Noise::new().below(READ_FILE.0 / BLOCK as u64) * BLOCK as u64;
    file.read_exact_at(&mut Aligned([0; BLOCK]).0, offset)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;
    use std::{env, fs};

    use super::*;

    fn bytes_read_from_disk() -> u64 {
        let text = fs::read_to_string("/proc/thread-self/io").unwrap();
        text.lines().find_map(|line| line.strip_prefix("read_bytes: ")).unwrap().parse().unwrap()
    }

    #[test]
    fn every_read_reaches_the_disk_with_or_without_direct_io() {
        // Beside the test binary, because the temporary folder may be in memory.
        let folder = tempfile::tempdir_in(env::current_exe().unwrap().parent().unwrap()).unwrap();
        if !unstall_testing::can_run(crate::Target::open(folder.path())) {
            return;
        }
        let mut reader = Resident::create(Neighbour::Read, folder.path()).unwrap();
        for cached in [false, true] {
            if cached {
                let path = folder.path().join("read");
                fs::read(&path).unwrap();
                (reader.file, reader.direct) = (File::open(path).unwrap(), false);
            }
            let before = bytes_read_from_disk();
            (0..20).for_each(|_| reader.operate().unwrap());
            assert!(bytes_read_from_disk() - before >= 20 * BLOCK as u64, "cached: {cached}");
        }
    }

    #[test]
    fn operations_still_due_at_the_end_are_served() {
        let folder = tempfile::tempdir().unwrap();
        let mut committer = Resident::create(Neighbour::Commit, folder.path()).unwrap();
        let (end, stop) = mpsc::channel();
        let start = Instant::now();
        end.send(start + Duration::from_millis(120)).unwrap();
        let (waits, _) = committer.run(start, &stop).unwrap().figures(|_| false).unwrap();
        assert_eq!(waits.count, 3);
        assert_eq!(committer.file.metadata().unwrap().len(), BLOCK as u64);
    }
}
