//! `hung-task-write-back` and `hung-task-other`: the kernel found a task blocked for minutes.
//!
//! The message is the same whatever the cause, and is often answered by lowering the dirty limits.
//! Only the stack says whether that can help.

use unstall_text::{duration, printable};
use unstall_timeline::{Event, HungTask, Timeline, What};

use super::defer_to_device_errors;
use super::stack::{self, Kind};
use crate::{Advice, Cause, Confidence, Evidence, Finding, Severity};

/// The most kinds of wait that are cited.
const CITED_MAX: usize = 3;

struct Report<'a> {
    event: &'a Event,
    task: &'a HungTask,
    kind: Kind,
    phrase: &'static str,
    frame: Option<&'a str>,
}

pub(crate) fn rule(timeline: &Timeline) -> Vec<Finding> {
    let reports = timeline.events.iter().filter_map(|event| {
        let What::HungTask(task) = &event.what else { return None };
        let unknown = (Kind::Unclear, "something that its trace does not show", None);
        let sign = stack::read(&task.frames).map(|(kind, what, frame)| (kind, what, Some(frame)));
        let (kind, phrase, frame) = sign.unwrap_or(unknown);
        Some(Report { event, task, kind, phrase, frame })
    });
    let (ours, mut others): (Vec<_>, Vec<_>) = reports.partition(|r| r.kind == Kind::WriteBack);
    others.sort_by_key(|report| report.kind != Kind::Other);
    let mut findings = Vec::new();
    if let Some(mut finding) = describe("hung-task-write-back", &ours) {
        finding.cause = Cause::WriteBack;
        finding.advice = vec![
            advice("For good", "sudo unstall tune PATH --apply --persist"),
            advice(
                "To confirm",
                "Run `unstall record` under the same load: a device that has \
                stopped leaves the same trace as one that is far behind.",
            ),
        ];
        defer_to_device_errors(timeline, &mut finding);
        findings.push(finding);
    }
    if let Some(mut finding) = describe("hung-task-other", &others) {
        if others.iter().any(|report| report.kind == Kind::Other) {
            // Beside tasks that wait for write-back, a starved read is one more of its victims.
            finding.cause = if ours.is_empty() { Cause::Other } else { Cause::None };
            let text = "Look into what the trace names. It shows no wait for dirty data.";
            finding.advice.push(advice("Next", text));
        } else {
            finding.confidence = Confidence::Low;
        }
        let text = "While it hangs, log every blocked task: echo w | sudo tee /proc/sysrq-trigger";
        finding.advice.push(advice("To confirm", text));
        findings.push(finding);
    }
    findings
}

fn advice(label: &'static str, text: &str) -> Advice {
    Advice { label, text: text.into() }
}

fn describe(id: &'static str, reports: &[Report]) -> Option<Finding> {
    let first = reports.first()?;
    let time = first.task.blocked.map(|time| format!(" for over {}", duration(time)));
    let (name, time) = (printable(&first.task.name), time.unwrap_or_default());
    let mut summary = format!("{name} hung{time}, waiting for {}", first.phrase);
    if reports.len() > 1 {
        summary += &format!(" (1 of {} reports)", reports.len());
    }
    let mut cited: Vec<&Report> = Vec::new();
    for report in reports {
        if cited.len() < CITED_MAX && cited.iter().all(|other| other.phrase != report.phrase) {
            cited.push(report);
        }
    }
    let evidence = cited.iter().map(|report| {
        let place = report.frame.map(|frame| format!(", in {}", printable(frame)));
        let (name, place) = (printable(&report.task.name), place.unwrap_or_default());
        let text = format!("{name} waits for {}{place}.", report.phrase);
        Evidence { text, origin: Some(report.event.origin) }
    });
    let spans = reports.iter().filter_map(|r| Some(r.event.time? - r.task.blocked?..r.event.time?));
    Some(Finding {
        id,
        severity: Severity::Critical,
        cause: Cause::None,
        confidence: Confidence::Medium,
        summary,
        evidence: evidence.collect(),
        advice: Vec::new(),
        spans: spans.collect(),
        device: None,
    })
}
