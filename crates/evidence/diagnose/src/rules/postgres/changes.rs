//! The settings that should change, each with its grounds. A value is proposed only if the present
//! one is known, so advice that was followed is not given again.

use std::time::Duration;

use unstall_core::Bytes;
use unstall_text::duration;

use super::latest;
use super::load::{Writes, wal_rate};
use super::server::{Change, Server, Value, spell};
use crate::Evidence;
use crate::phrases::percent;

/// The default of `checkpoint_timeout`.
const TIMEOUT: Duration = Duration::from_secs(300);
const TARGET: f64 = 0.9;
/// Room for a load above the one that was seen.
const HEADROOM: f64 = 1.5;
const GIB: Bytes = Bytes::mib(1024);
/// Less than this from backends makes no backlog to speak of.
const EVICTED_MIN: Bytes = Bytes::mib(64);
/// Backends always write some pages: those that extend a table, and those of bulk loads.
const EVICTED_PART: f64 = 0.25;
/// The most that every version takes for `bgwriter_lru_maxpages`.
const ROUND_MAX: f64 = 1000.0;
/// Short of this, a stop of the background writer is chance.
const STOPS_MIN: u64 = 20;

/// Changes, and why.
#[derive(Default)]
pub(super) struct Proposal {
    pub changes: Vec<Change>,
    pub evidence: Vec<Evidence>,
}

impl Proposal {
    fn new(change: Change, text: String) -> Self {
        Self { changes: vec![change], evidence: vec![Evidence { text, origin: None }] }
    }

    pub fn join(all: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        all.into_iter().flatten().reduce(|mut first, next| {
            first.changes.extend(next.changes);
            first.evidence.extend(next.evidence);
            first
        })
    }
}

/// What `max_wal_size` must be for the timer to start checkpoints, and the arithmetic.
///
/// WAL forces one at `max_wal_size / (1 + target)`; before 11, which kept the WAL of one more
/// checkpoint, at `max_wal_size / (2 + target)`.
pub(super) fn wal_needed(server: Server) -> Option<(Bytes, Evidence)> {
    let timeout = server.time("checkpoint_timeout").unwrap_or(TIMEOUT);
    let (rate, mut evidence) = wal_rate(server.timeline, timeout)?;
    let cycles = if server.is_at_least((11, 0)) == Some(false) { 2.0 } else { 1.0 } + TARGET;
    let needed = rate.over(timeout).scale(cycles);
    evidence.text += &format!("; {cycles} checkpoints of {} need {needed}.", duration(timeout));
    Some((needed, evidence))
}

/// With room to spare, in whole gibibytes.
pub(super) fn wal_allowance(needed: Bytes) -> Bytes {
    // The setting ends just short of 2 PiB.
    Bytes(needed.scale(HEADROOM).0.div_ceil(GIB.0).clamp(2, (1 << 21) - 1) * GIB.0)
}

pub(super) fn wal_size(server: Server) -> Option<Proposal> {
    let now = server.size("max_wal_size")?;
    let (needed, arithmetic) = wal_needed(server).filter(|(needed, _)| *needed > now)?;
    let change = server.resize("max_wal_size", wal_allowance(needed));
    let text = format!(
        "max_wal_size is {}. More needs that much room on the WAL's disk, and lengthens recovery \
        from a crash.",
        spell(now)
    );
    let mut proposal = Proposal::new(change, text);
    proposal.evidence.insert(0, arithmetic);
    Some(proposal)
}

pub(super) fn completion_target(server: Server) -> Option<Proposal> {
    let name = "checkpoint_completion_target";
    let now = server.number(name).filter(|now| *now < 0.8)?;
    let text = format!(
        "{name} is {now}, so a checkpoint's writes are packed into {} of the time until the next.",
        percent(now)
    );
    Some(Proposal::new(Change { name, value: Value::Word("0.9") }, text))
}

/// The two that are on by default.
pub(super) fn early_flushes(server: Server) -> Option<Proposal> {
    let defaults = [("checkpoint_flush_after", 256), ("bgwriter_flush_after", 512)];
    Proposal::join(defaults.map(|(name, kib)| {
        let now = server.size(name).filter(|now| *now == Bytes::ZERO);
        let text = format!("{name} is 0, so those writes wait in the kernel until the sync.");
        now.map(|_| Proposal::new(server.resize(name, Bytes::kib(kib)), text))
    }))
}

/// It shortens syncs, but a page that is changed again is then written again. So it is for a server
/// that has slow syncs, and cannot keep more pages in its buffers.
pub(super) fn backend_flush(server: Server) -> Option<Change> {
    let name = "backend_flush_after";
    (server.size(name)? == Bytes::ZERO).then(|| server.resize(name, Bytes::kib(512)))
}

/// A quarter of the memory that the server may use, and all of it.
fn usual_buffers(server: Server) -> Option<(Bytes, Bytes)> {
    let is_here = !server.is_remote() && server.info()?.is_local == Some(true);
    let memory = server.timeline.machine.memory.filter(|_| is_here)?;
    let memory = server.info()?.memory_limit.map_or(memory, |limit| limit.min(memory));
    let step = if memory >= Bytes::mib(16 * 1024) { GIB } else { Bytes::mib(128) };
    Some((Bytes((memory.0 / 4 / step.0).max(1) * step.0), memory))
}

/// To a quarter of the memory, if `is_wrong` holds for the present part of it.
pub(super) fn shared_buffers(server: Server, is_wrong: fn(f64) -> bool) -> Option<Proposal> {
    let (now, (usual, memory)) = (server.size("shared_buffers")?, usual_buffers(server)?);
    let text = format!(
        "shared_buffers is {} of {memory} of memory. A quarter is usual on a machine of its own; \
        take less if it is shared.",
        spell(now)
    );
    (is_wrong(now.0 as f64 / memory.0 as f64) && now != usual)
        .then(|| Proposal::new(server.resize("shared_buffers", usual), text))
}

/// Backends write pages themselves when they find no clean buffer.
pub(super) fn evictions(server: Server) -> Option<Proposal> {
    let writes = Writes::of(server.timeline)?;
    if writes.backends < EVICTED_MIN.max(writes.total().scale(EVICTED_PART)) {
        return None;
    }
    let mut proposal = Proposal::join([
        shared_buffers(server, |part| part < 0.125),
        background_writer(server, writes),
    ])?;
    let text = format!(
        "Backends wrote {}, the background writer {} and checkpoints {}.",
        writes.backends, writes.background, writes.checkpoints
    );
    proposal.evidence.insert(0, Evidence { text, origin: Some(writes.origin) });
    Some(proposal)
}

/// Lets it write the backends' part too, if it is off or was held back by its limit.
fn background_writer(server: Server, writes: Writes) -> Option<Proposal> {
    let name = "bgwriter_lru_maxpages";
    let now = server.number(name).filter(|now| *now < ROUND_MAX)?;
    let most = super::BUFFER.scale(now).per(server.time("bgwriter_delay")?)?;
    let stops = latest(server.timeline, |c| c.background_writer_stops).map(|(_, stops)| stops);
    let rates =
        server.timeline.ticks.iter().filter_map(|t| t.database.as_ref()?.by_background_writer);
    let seconds_at_limit = rates.filter(|rate| rate.0 >= most.0 / 5 * 4).count() as u64;
    if now > 0.0 && stops.unwrap_or(0).max(seconds_at_limit) < STOPS_MIN {
        return None;
    }
    let factor = (writes.background + writes.backends).0 as f64 / writes.background.0.max(1) as f64;
    let pages = ((now.max(1.0) * factor / 100.0).ceil() * 100.0).min(ROUND_MAX);
    let text = format!("{name} is {now}, which held the background writer to {most}.");
    Some(Proposal::new(Change { name, value: Value::Count(pages as u64) }, text))
}

pub(super) fn log_checkpoints(server: Server) -> Option<Proposal> {
    let name = "log_checkpoints";
    let text =
        format!("{name} is off. It costs two lines a checkpoint, and shows each sync's time.");
    server.is_off(name).then(|| Proposal::new(Change { name, value: Value::Word("on") }, text))
}

pub(super) fn durability(server: Server) -> Option<Proposal> {
    // These keep pages in a storage layer of their own, which neither setting protects.
    let services = ["Amazon Aurora", "AlloyDB", "Neon"];
    if server.service().is_some_and(|service| services.contains(&&*service)) {
        return None;
    }
    let risks = [
        ("fsync", "a crash of the machine can corrupt the database"),
        ("full_page_writes", "a crash can leave torn pages, unless the storage writes them whole"),
    ];
    Proposal::join(risks.map(|(name, risk)| {
        let change = Change { name, value: Value::Word("on") };
        server.is_off(name).then(|| Proposal::new(change, format!("{name} is off: {risk}.")))
    }))
}
