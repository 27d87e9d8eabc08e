//! `checkpoint-sync`: the fsyncs that close a checkpoint took seconds.
//!
//! A checkpoint hands its buffers to the kernel slowly, and then waits for whatever the kernel has
//! not yet written. A slow volume gives the same log line, so the rule is sure only if another
//! input shows a backlog at that time, and it blames the device if one shows that there was none.

use std::ops::Range;
use std::time::Duration;

use unstall_core::Bytes;
use unstall_text::duration;
use unstall_timeline::{Checkpoint, Clock, Event, Origin, Phase, Time, Timeline, What};

use super::owner::{self, Owner};
use super::server::Server;
use super::{checkpoints, cure, latest, written};
use crate::{Advice, Cause, Confidence, Evidence, Finding, Severity};

pub(crate) const ID: &str = "checkpoint-sync";
const SYNC_MIN: Duration = Duration::from_secs(2);
/// Thousands of quick fsyncs add up to seconds too, and keep nobody waiting.
const LONGEST_MIN: Duration = Duration::from_secs(1);
const SYNC_CRITICAL: Duration = Duration::from_secs(10);
/// A backlog that can explain a sync of seconds.
const BACKLOG_LARGE: Bytes = Bytes::mib(64);
/// One that cannot, on a device in good order.
pub(super) const BACKLOG_SMALL: Bytes = Bytes::mib(8);
/// Logs may give whole seconds.
const SLACK: Duration = Duration::from_secs(2);
/// A sighting of a sync this long before its statistics is of another checkpoint.
const STALE: Duration = Duration::from_secs(30);

pub(crate) fn is_spike(checkpoint: &Checkpoint) -> bool {
    checkpoint.sync >= SYNC_MIN && checkpoint.longest.is_none_or(|one| one >= LONGEST_MIN)
}

pub(crate) fn rule(timeline: &Timeline) -> Vec<Finding> {
    let server = Server { timeline };
    let found = in_log(timeline)
        .or_else(|| in_ticks(timeline))
        .or_else(|| Some((in_counters(timeline)?, None)));
    let Some((mut finding, worst)) = found else { return Vec::new() };
    let owner = worst.and_then(|phase| look_into(server, &phase, &mut finding));
    if let Some(service) = server.service() {
        let text = format!(
            "On {service} a slow sync may be the volume's quota of IOPS or throughput, \
            which the log cannot tell from a backlog."
        );
        finding.evidence.push(Evidence { text, origin: None });
        if finding.confidence == Confidence::Medium {
            finding.confidence = Confidence::Low;
        }
    }
    if finding.cause == Cause::WriteBack {
        finding.advice = cure::advice(server, owner.as_ref(), finding.confidence);
    }
    super::super::kernel::defer_to_device_errors(timeline, &mut finding);
    vec![finding]
}

fn finding(summary: String, evidence: Vec<Evidence>, sync: Duration) -> Finding {
    Finding {
        id: ID,
        severity: if sync >= SYNC_CRITICAL { Severity::Critical } else { Severity::Warning },
        cause: Cause::WriteBack,
        confidence: Confidence::Medium,
        summary,
        evidence,
        advice: Vec::new(),
        spans: Vec::new(),
        device: None,
    }
}

/// With the worst sync phase, if its time is known.
fn in_log(timeline: &Timeline) -> Option<(Finding, Option<Range<Time>>)> {
    let spikes: Vec<_> = checkpoints(timeline).filter(|(_, one)| is_spike(one)).collect();
    let &(event, worst) = spikes.iter().max_by_key(|(_, one)| one.sync)?;
    let name = if worst.is_restartpoint { "restartpoint" } else { "checkpoint" };
    let summary = summary(name, spikes.len(), checkpoints(timeline).count(), worst.sync);
    let sync = duration(worst.sync);
    let mut text = format!(
        "It wrote {} buffers of 8 KiB = {} in {}, then synced for {sync}",
        worst.buffers,
        written(worst),
        duration(worst.write),
    );
    if let Some((files, longest)) = worst.files.zip(worst.longest) {
        text += &format!("; the slowest file of {files} took {}", duration(longest));
    }
    let first = Evidence { text: text + ".", origin: Some(event.origin) };
    let mut finding = finding(summary, vec![first], worst.sync);
    finding.spans = spikes.iter().filter_map(|(event, one)| sync_phase(event, one)).collect();
    Some((finding, sync_phase(event, worst)))
}

/// From a server that was watched. Its statistics have the sum of the files' syncs alone.
fn in_ticks(timeline: &Timeline) -> Option<(Finding, Option<Range<Time>>)> {
    let (mut syncs, mut last_seen) = (Vec::new(), None);
    for tick in &timeline.ticks {
        let Some(database) = &tick.database else { continue };
        if let Some(sync) = database.synced_for {
            // The statistics arrive only once old WAL has been cleared away too.
            let seen = last_seen.take().filter(|seen| tick.time.since(*seen) < sync + STALE);
            let end = seen.unwrap_or(tick.time);
            syncs.push((sync, end - sync..end, tick.origin));
        } else if database.phase == Some(Phase::Syncing) {
            last_seen = Some(tick.time);
        }
    }
    let all = syncs.len();
    syncs.retain(|(sync, ..)| *sync >= SYNC_MIN);
    let (sync, worst, origin) = syncs.iter().max_by_key(|(sync, ..)| *sync)?.clone();
    let text = format!("The server counted {} of syncing for one checkpoint.", duration(sync));
    let evidence = vec![Evidence { text, origin: Some(origin) }];
    let mut finding = finding(summary("checkpoint", syncs.len(), all, sync), evidence, sync);
    finding.spans = syncs.into_iter().map(|(_, phase, _)| phase).collect();
    Some((finding, Some(worst)))
}

fn summary(name: &str, spikes: usize, all: usize, worst: Duration) -> String {
    let sync = duration(worst);
    match all {
        1 => format!("A PostgreSQL {name} waited {sync} in fsync"),
        _ => format!("{spikes} of {all} PostgreSQL {name}s stalled in fsync, for up to {sync}"),
    }
}

/// Adds what the other inputs show of the sync `phase`.
fn look_into(server: Server, phase: &Range<Time>, finding: &mut Finding) -> Option<Owner> {
    finding.evidence.extend(victims(server.timeline, phase));
    weigh_backlog(server, phase, finding);
    let (owner, evidence) =
        owner::find(server, phase).filter(|_| finding.cause == Cause::WriteBack)?;
    finding.evidence.push(evidence);
    Some(owner)
}

/// The line is logged at the end, after old WAL has been cleared away.
fn sync_phase(event: &Event, checkpoint: &Checkpoint) -> Option<Range<Time>> {
    let start =
        event.time? - checkpoint.total.saturating_sub(checkpoint.write).max(checkpoint.sync);
    Some(start..start + checkpoint.sync)
}

fn victims(timeline: &Timeline, phase: &Range<Time>) -> Option<Evidence> {
    let slow = timeline.events.iter().filter_map(|event| match (event.time, &event.what) {
        (Some(end), &What::SlowStatement(took))
            if end >= phase.start && end <= phase.end + SLACK =>
        {
            Some((took, event.origin))
        }
        _ => None,
    });
    let (longest, origin) = slow.clone().max()?;
    let (count, longest) = (slow.count(), duration(longest));
    let text = format!("Slow statements that ended meanwhile: {count}, of up to {longest}.");
    Some(Evidence { text, origin: Some(origin) })
}

fn weigh_backlog(server: Server, phase: &Range<Time>, finding: &mut Finding) {
    let timeline = server.timeline;
    let is_timed = |origin: Origin| {
        timeline.inputs.get(origin.input as usize).is_none_or(|input| input.clock != Clock::None)
    };
    let during = timeline.ticks.iter().filter(|tick| {
        tick.time >= phase.start - SLACK && tick.time <= phase.end && is_timed(tick.origin)
    });
    let levels = during.filter_map(|tick| Some((owner::backlog(server, tick)?, tick)));
    let Some((peak, tick)) = levels.clone().max_by_key(|(backlog, _)| *backlog) else { return };
    let sync = phase.end.since(phase.start);
    let mut text = format!("The kernel's backlog was then up to {peak}");
    let saw_start = levels.clone().any(|(_, tick)| {
        tick.time <= phase.start + SLACK && tick.host.dirty.and(tick.host.writeback).is_some()
    });
    if peak >= BACKLOG_LARGE {
        if let Some(rate) = peak.per(sync) {
            text += &format!(": {peak} in {} is {rate}", duration(sync));
        }
        finding.confidence = Confidence::High;
    } else if peak < BACKLOG_SMALL && saw_start {
        text += ", too little to explain the wait: the device itself was slow";
        finding.cause = Cause::Other;
        let text = "Look at the device's latency, its quota and its other users: iostat -xt 1";
        finding.advice.push(Advice { label: "To confirm", text: text.into() });
    }
    finding.evidence.push(Evidence { text: text + ".", origin: Some(tick.origin) });
}

fn in_counters(timeline: &Timeline) -> Option<Finding> {
    let (event, (total, count)) =
        latest(timeline, |c| Some((c.sync_time?, c.timed?.checked_add(c.requested?)?)))?;
    let mean = total.checked_div(count.try_into().ok()?).filter(|mean| *mean >= SYNC_MIN)?;
    let summary = format!("PostgreSQL checkpoints wait {} in fsync on average", duration(mean));
    let text =
        format!("{} of syncing / {count} checkpoints = {}.", duration(total), duration(mean));
    let evidence = vec![Evidence { text, origin: Some(event.origin) }];
    Some(Finding { confidence: Confidence::Low, ..finding(summary, evidence, mean) })
}
