//! Whether the host's counters give any reason to look at its processes.

use std::collections::HashMap;
use std::sync::Arc;

use unstall_core::Bytes;
use unstall_timeline::raw::Sample;

/// Less is left to add up until a later sample.
const DIRTIED_MIN: Bytes = Bytes::kib(256);
/// Waits for a network or for a lock are not among the kernel's count of blocked tasks.
const WRITEBACK_MIN: Bytes = Bytes::mib(1);

/// The counters as they were when the processes were last looked at.
#[derive(Debug, Default)]
pub struct Leads {
    dirtied: Option<Bytes>,
    written: Option<Bytes>,
    accepted: HashMap<Arc<str>, Bytes>,
}

impl Leads {
    pub fn has_writers(&self, sample: &Sample) -> bool {
        let grew = |now: Option<Bytes>, then| {
            now.zip(then).is_none_or(|(now, then)| now - then >= DIRTIED_MIN)
        };
        grew(sample.host.dirtied, self.dirtied) || grew(sample.host.written, self.written)
    }

    pub fn has_waiters(sample: &Sample) -> bool {
        sample.host.blocked != Some(0) || sample.host.writeback >= Some(WRITEBACK_MIN)
    }

    /// Notes that the processes are looked at now. Returns the device that has taken at least three
    /// quarters of what was dirtied since the last time, if the kernel says so.
    pub fn follow(&mut self, sample: &Sample) -> Option<Arc<str>> {
        let accepted = sample.devices.iter().filter_map(|device| {
            Some((device.name.clone(), device.backing.map(|b| b.dirty + b.writeback + b.cleaned)?))
        });
        let earlier = std::mem::replace(&mut self.accepted, accepted.collect());
        (self.dirtied, self.written) = (sample.host.dirtied, sample.host.written);
        let gains = || {
            self.accepted.iter().filter_map(|(name, &now)| Some((now - *earlier.get(name)?, name)))
        };
        let total: Bytes = gains().map(|(gain, _)| gain).sum();
        let (most, name) = gains().max()?;
        (most >= DIRTIED_MIN && most >= total.scale(0.75)).then(|| name.clone())
    }
}
