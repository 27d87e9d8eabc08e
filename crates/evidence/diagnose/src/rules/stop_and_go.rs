//! `nfs-stop-and-go`: a capture shows a client that writes, then stands still for a COMMIT.
//!
//! The server takes WRITEs into memory while its disk idles, and writes them at the COMMIT while the
//! network idles, so the two times add up. A pause between replies to WRITE is a stop if COMMITs were
//! outstanding for most of it. A client that had nothing to write is thus not blamed on the server.
//!
//! Failing that, `nfs-long-commit` is a COMMIT that took seconds, and `nfs-no-stops` says what was
//! seen. `nfs-v4-capture` points to the counters for the version that is not decoded.

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::time::Duration;

use unstall_text::duration;
use unstall_timeline::{Capture, CommitWait, Time, Timeline};

use crate::phrases::percent;
use crate::{Cause, Confidence, Finding, Severity};

const STOPS_MIN: usize = 2;
/// The part of the writing time that must be spent stopped for a COMMIT.
const STOPPED_MIN: f64 = 0.15;
const STOP_CRITICAL: Duration = Duration::from_secs(1);
const COMMIT_LONG: Duration = Duration::from_secs(2);
/// A pause this long that is no stop lies between two jobs.
const IDLE_MIN: Duration = Duration::from_secs(5);

pub(crate) fn rule(timeline: &Timeline) -> Vec<Finding> {
    let captures = timeline.captures.iter();
    let v3 = captures.clone().filter_map(|capture| {
        stop_and_go(capture).or_else(|| long_commit(capture)).or_else(|| no_stops(capture))
    });
    v3.chain(captures.max_by_key(|capture| capture.v4_calls).and_then(version_4)).collect()
}

fn length(span: &Range<Time>) -> Duration {
    span.end.since(span.start)
}

fn total<'a>(spans: impl IntoIterator<Item = &'a Range<Time>>) -> Duration {
    spans.into_iter().map(length).fold(Duration::ZERO, Duration::saturating_add)
}

fn route(capture: &Capture) -> String {
    format!("from {} to {}", capture.client, capture.server)
}

/// When any COMMIT was outstanding, in order.
fn committing(capture: &Capture) -> Vec<Range<Time>> {
    let mut spans: Vec<Range<Time>> = Vec::new();
    for CommitWait { span, .. } in &capture.commits {
        match spans.last_mut() {
            Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
            _ => spans.push(span.clone()),
        }
    }
    spans
}

/// How much of `pause` is within `spans`, which are in order and apart.
fn overlap(pause: &Range<Time>, spans: &[Range<Time>]) -> Duration {
    let from = spans.partition_point(|span| span.end <= pause.start);
    let near = spans[from..].iter().take_while(|span| span.start < pause.end);
    near.map(|span| span.end.min(pause.end).since(span.start.max(pause.start))).sum()
}

fn stop_and_go(capture: &Capture) -> Option<Finding> {
    let committing = committing(capture);
    let (stops, others): (Vec<_>, Vec<_>) =
        capture.pauses.iter().partition(|pause| overlap(pause, &committing) > length(pause) / 2);
    let idle = total(others.into_iter().filter(|pause| length(pause) >= IDLE_MIN));
    let writing = capture.progress.last()?.0.since(capture.progress.first()?.0);
    let (writing, stopped) = (writing.saturating_sub(idle), total(stops.iter().copied()));
    let waited: Duration = stops.iter().map(|stop| overlap(stop, &committing)).sum();
    let part = waited.div_duration_f64(writing);
    if stops.len() < STOPS_MIN || part < STOPPED_MIN {
        return None;
    }
    let longest = stops.iter().copied().map(length).max()?;
    let severity = if longest >= STOP_CRITICAL { Severity::Critical } else { Severity::Warning };
    // The WRITEs that the capture lacks may have filled the pauses.
    let is_patchy = capture.stray_replies > capture.procedure("WRITE").replies / 10;
    let confidence = if is_patchy { Confidence::Medium } else { Confidence::High };
    let summary = format!(
        "NFS writes {} stop and go: {} of the time is spent waiting for COMMIT",
        route(capture),
        percent(part),
    );
    let text = format!(
        "In {} of writing there were {} stops of up to {}. They took {}, and a COMMIT was \
         outstanding for {} of that.",
        duration(writing),
        stops.len(),
        duration(longest),
        duration(stopped),
        duration(waited),
    );
    let mut finding =
        Finding::stating("nfs-stop-and-go", (severity, Cause::WriteBack, confidence), summary)
            .citing(None, text);
    if let Some(written) = capture.written
        && let Some(overall) = written.per(writing)
        && let Some(going) = written.per(writing.saturating_sub(stopped))
    {
        let text = format!("{written} went at {going} between the stops, and {overall} overall.");
        finding = finding.citing(None, text);
    }
    finding.spans = stops.into_iter().cloned().collect();
    Some(with_cure(finding, longest_commit(capture)?))
}

fn longest_commit(capture: &Capture) -> Option<&CommitWait> {
    capture.commits.iter().rev().max_by_key(|commit| commit.length())
}

fn with_cure(finding: Finding, longest: &CommitWait) -> Finding {
    let (wait, unstable) = (duration(longest.length()), longest.unstable);
    let text = match unstable.0 {
        0 => format!("The longest COMMIT took {wait}."),
        _ => format!("The longest COMMIT took {wait}, after {unstable} of unstable WRITEs."),
    };
    finding
        .citing(longest.origin, text)
        .advising("Next time", "unstall run -- COMMAND")
        .advising("Server", "sudo unstall tune EXPORTED_FOLDER --apply --persist")
}

fn long_commit(capture: &Capture) -> Option<Finding> {
    let longest = longest_commit(capture).filter(|commit| commit.length() >= COMMIT_LONG)?;
    let summary = format!("A COMMIT {} waited {}", route(capture), duration(longest.length()));
    // The server is flushing, but the capture cannot show whose data, or who waited.
    let weight = (Severity::Warning, Cause::WriteBack, Confidence::Medium);
    let mut finding = with_cure(Finding::stating("nfs-long-commit", weight, summary), longest);
    let long = capture.commits.iter().filter(|commit| commit.length() >= COMMIT_LONG);
    finding.spans = long.map(|commit| commit.span.clone()).collect();
    Some(finding.repeated())
}

fn no_stops(capture: &Capture) -> Option<Finding> {
    let (writes, commits) = (capture.procedure("WRITE"), capture.procedure("COMMIT"));
    if writes.replies == 0 {
        return None;
    }
    let summary = format!("NFS writes {} show no stop and go for COMMIT", route(capture));
    let write = duration(writes.wait_max);
    let text = match commits.replies {
        0 => format!("The longest WRITE took {write}, and no COMMIT was answered."),
        _ => format!(
            "The longest WRITE took {write}, and the longest COMMIT {}.",
            duration(commits.wait_max)
        ),
    };
    let weight = (Severity::Info, Cause::None, Confidence::Medium);
    Some(Finding::stating("nfs-no-stops", weight, summary).citing(capture.origin, text))
}

fn version_4(capture: &Capture) -> Option<Finding> {
    // A mount tries version 4 before it settles for 3.
    let v3_calls: u64 = capture.procedures.values().map(|procedure| procedure.calls).sum();
    if capture.v4_calls <= v3_calls / 10 {
        return None;
    }
    let summary = format!("The traffic {} is NFSv4, which is not decoded", route(capture));
    let text = "The client's own counters time its WRITEs and COMMITs, in any version.";
    let weight = (Severity::Info, Cause::None, Confidence::High);
    let counters = "while sleep 1; do date; cat /proc/self/mountstats; done > mountstats.txt";
    let finding = Finding::stating("nfs-v4-capture", weight, summary);
    Some(finding.citing(capture.origin, text.into()).advising("Client", counters))
}
