//! A job's program, and its part of the page cache.

use std::time::Duration;

use unstall_control::{Backlog, Holds, Limit, Urgency};
use unstall_core::Bytes;

use super::Job;

pub struct Writer {
    pub job: Job,
    /// How much of its file has been written by the program, sent to the disk, and finished there.
    accepted: Bytes,
    sent: Bytes,
    retired: Bytes,
    /// The position up to which the shim lets it write.
    gate: Bytes,
    /// The time up to which its writing is accounted for.
    clock: Duration,
}

impl Writer {
    pub fn new(job: Job) -> Self {
        let (accepted, sent, retired, gate) = Default::default();
        Self { job, accepted, sent, retired, gate, clock: job.start }
    }

    pub fn unwritten(&self) -> Bytes {
        self.accepted - self.retired
    }

    pub fn is_finished(&self) -> bool {
        self.retired == self.job.size
    }

    /// Catches up with `now`. If the kernel hold `was_on` meanwhile, only one write got through.
    pub fn write_until(&mut self, now: Duration, was_on: bool) {
        let Job { block, speed, size, holds, .. } = self.job;
        let wanted = speed.over(now.saturating_sub(self.clock)).0 / block.0;
        // The shim looks at its gate before a write, so one may reach past it.
        let gated = (self.gate + block - self.accepted).0 / block.0;
        let room = [was_on.then_some(1), (holds != Holds::Kernel).then_some(gated)];
        let writes = room.into_iter().flatten().fold(wanted, u64::min);
        let bytes = Bytes(writes * block.0);
        self.accepted = (self.accepted + bytes).min(size);
        self.clock = if writes < wanted { now } else { self.clock + speed.time_for(bytes) };
    }

    pub fn keep_to(&mut self, limit: Limit) {
        self.gate = self.accepted + limit.allowed - limit.backlog;
    }

    pub fn backlog(&self) -> Backlog {
        let has_ended = self.accepted == self.job.size;
        Backlog {
            queued: self.accepted - self.sent,
            in_flight: self.sent - self.retired,
            has_open_file: !has_ended,
            holds: self.job.holds,
            urgency: if has_ended { Urgency::Draining } else { Urgency::None },
            ..Backlog::default()
        }
    }

    /// Sends at least `wanted` if there is that much, in whole folios. Returns where, and how much.
    pub fn send(&mut self, wanted: Bytes) -> (u64, Bytes) {
        let start = self.sent;
        self.sent = Bytes((start + wanted).0.next_multiple_of(self.job.block.0)).min(self.accepted);
        (start.0, self.sent - start)
    }

    pub fn retire(&mut self, bytes: Bytes) {
        self.retired += bytes;
    }
}
