//! The counts of packet captures, for people and for programs.

use std::cmp::Reverse;

use serde_json::{Value, json};
use unstall_text::{count, duration};
use unstall_timeline::{Capture, Input, Procedure, Timeline};

/// Those that wrote most first.
pub fn ranked(timeline: &Timeline) -> Vec<&Capture> {
    let mut all: Vec<_> = timeline.captures.iter().collect();
    all.sort_by_key(|capture| Reverse(capture.written));
    all
}

/// The most frequent first.
pub fn procedures(capture: &Capture) -> Vec<(&'static str, Procedure)> {
    let mut all: Vec<_> = capture.procedures.iter().map(|(name, one)| (*name, *one)).collect();
    all.sort_by_key(|(_, procedure)| Reverse(procedure.calls));
    all
}

pub fn route(capture: &Capture) -> String {
    format!("{} to {}", capture.client, capture.server)
}

/// What was written, and what was odd.
pub fn totals(capture: &Capture) -> String {
    let calls = capture.procedures.values().map(|procedure| procedure.calls).sum();
    let replies: u64 = capture.procedures.values().map(|procedure| procedure.replies).sum();
    let some = |number: u64, text: String| (number > 0).then_some(text);
    let (repeated, strays) = (capture.repeated_calls, capture.stray_replies);
    let length = duration(capture.span.end.since(capture.span.start));
    let parts = [
        Some(match capture.written {
            Some(written) => format!("{written} written in {length}"),
            None => length,
        }),
        some(calls, count(calls, "NFSv3 call")),
        some(capture.v4_calls, count(capture.v4_calls, "NFSv4 call")),
        some(repeated, count(repeated, "retransmission")),
        some(
            calls.saturating_sub(replies),
            format!("{} unanswered", calls.saturating_sub(replies)),
        ),
        some(strays, format!("{} missing from the capture", count(strays, "call"))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// One line. Unless `is_full`, it names only the procedures that move data.
pub fn line(capture: &Capture, is_full: bool) -> String {
    let is_shown = |name| is_full || matches!(name, "WRITE" | "COMMIT" | "READ");
    let shown = procedures(capture).into_iter().filter(|(name, _)| is_shown(*name));
    let each = shown.map(|(name, one)| match one.wait_mean() {
        Some(mean) => {
            let (mean, most) = (duration(mean), duration(one.wait_max));
            format!("; {} {name} (mean {mean}, longest {most})", one.calls)
        }
        None => format!("; {} {name}", one.calls),
    });
    format!("{}: {}{}", route(capture), totals(capture), each.collect::<String>())
}

pub fn json(capture: &Capture, inputs: &[Input], clock: unstall_text::Clock) -> Value {
    let procedures = capture.procedures.iter().map(|(name, one)| {
        let mut object = json!({"calls": one.calls, "replies": one.replies});
        if let Some(mean) = one.wait_mean() {
            object["wait_s_mean"] = json!(mean.as_secs_f64());
            object["wait_s_max"] = json!(one.wait_max.as_secs_f64());
        }
        (*name, object)
    });
    let mut object = json!({
        "path": inputs.get(capture.origin.input as usize).map(|input| &input.path),
        "client": capture.client.to_string(),
        "server": capture.server.to_string(),
        "start": clock.rfc3339(capture.span.start.0),
        "end": clock.rfc3339(capture.span.end.0),
        "procedures": procedures.collect::<Value>(),
        "v4_calls": capture.v4_calls,
        "retransmitted_calls": capture.repeated_calls,
        "replies_without_call": capture.stray_replies,
    });
    if let Some(written) = capture.written {
        object["written_bytes"] = json!(written.0);
    }
    object
}
