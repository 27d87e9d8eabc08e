//! The few numbers that sum a timeline up.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_timeline::{DeviceTick, Fraction, Tick, Timeline, What};

use crate::rules::nfs::{self, NfsFigures};

/// Each is present only if some input shows it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    /// The most that was dirty, without what was under write-back.
    pub dirty_max: Option<Bytes>,
    /// The most that was under write-back.
    pub writeback_max: Option<Bytes>,
    /// The longest backlog of any device, as time of its work.
    pub backlog_time_max: Option<Duration>,
    /// The fastest writing: the host's or, where an input has only devices, the fastest one's.
    pub writing_max: Option<Rate>,
    /// The same for reading.
    pub reading_max: Option<Rate>,
    /// The most tasks that waited for I/O at once.
    pub blocked_max: Option<u32>,
    /// The largest part of the processors' time spent waiting for I/O.
    pub iowait_max: Option<Fraction>,
    /// Finished checkpoints and restartpoints.
    pub checkpoints: Option<u64>,
    /// Their longest sync phase.
    pub checkpoint_sync_max: Option<Duration>,
    /// Reports of hung tasks.
    pub hung_tasks: Option<u64>,
    /// From captures of NFS, or its counters.
    pub nfs: NfsFigures,
}

/// Sums `timeline` up.
pub fn figures(timeline: &Timeline) -> Figures {
    let mut all = Figures { nfs: nfs::figures(timeline), ..Figures::default() };
    for tick in &timeline.ticks {
        let host = &tick.host;
        all.dirty_max = all.dirty_max.max(host.dirty);
        all.writeback_max = all.writeback_max.max(host.writeback);
        all.backlog_time_max = all.backlog_time_max.max(most(tick, DeviceTick::backlog_time));
        all.writing_max = all.writing_max.max(host.writing.or_else(|| most(tick, |d| d.writing)));
        all.reading_max = all.reading_max.max(host.reading.or_else(|| most(tick, |d| d.reading)));
        all.blocked_max = all.blocked_max.max(host.blocked);
        if host.iowait > all.iowait_max {
            all.iowait_max = host.iowait;
        }
    }
    for event in &timeline.events {
        match &event.what {
            What::Checkpoint(checkpoint) => {
                *all.checkpoints.get_or_insert(0) += 1;
                all.checkpoint_sync_max = all.checkpoint_sync_max.max(Some(checkpoint.sync));
            }
            What::HungTask(_) => *all.hung_tasks.get_or_insert(0) += 1,
            _ => {}
        }
    }
    all
}

fn most<T: Ord>(tick: &Tick, of: impl Fn(&DeviceTick) -> Option<T>) -> Option<T> {
    tick.devices.iter().filter_map(of).max()
}
