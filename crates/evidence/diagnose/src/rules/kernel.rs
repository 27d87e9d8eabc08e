//! The rules about the kernel's log, and what they share.

pub(super) mod device_errors;
pub(super) mod hung_task;
mod stack;
#[cfg(test)]
mod tests;

use std::time::Duration;

use unstall_timeline::{Event, Time, Timeline, What};

use crate::{Cause, Confidence, Evidence, Finding};

/// An error this close to a wait may well be its cause.
const NEAR: Duration = Duration::from_secs(600);

/// Whether an event is near any span of a finding, or cannot be told not to be.
fn is_near(event: &Event, spans: &[std::ops::Range<Time>]) -> bool {
    let near = |time| spans.iter().any(|span| (span.start - NEAR..span.end + NEAR).contains(&time));
    spans.is_empty() || event.time.is_none_or(near)
}

/// Writes to a failing device wait however small the backlog, so they do not accuse write-back.
pub(super) fn defer_to_device_errors(timeline: &Timeline, finding: &mut Finding) {
    let mut errors = timeline.events.iter().filter(|e| matches!(e.what, What::DeviceError { .. }));
    if let Some(error) = errors.find(|error| is_near(error, &finding.spans)) {
        let text = "The kernel also reported device errors, which can explain the wait.".into();
        finding.evidence.push(Evidence { text, origin: Some(error.origin) });
        finding.cause = Cause::None;
        finding.confidence = Confidence::Low;
        finding.advice.clear();
    }
}
