//! The wording that every form of a report shares.

use unstall_diagnose::{Advice, Confidence, Severity, Verdict};
use unstall_timeline::{Input, Origin};

pub fn verdict_id(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::WriteBack => "write-back",
        Verdict::OtherCause => "other-cause",
        Verdict::Healthy => "healthy",
        Verdict::Inconclusive => "inconclusive",
    }
}

pub fn headline(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::WriteBack => "Write-back is the cause",
        Verdict::OtherCause => "The cause is not write-back",
        Verdict::Healthy => "No stall in this evidence",
        Verdict::Inconclusive => "Cannot tell from this evidence",
    }
}

pub fn confidence(confidence: Confidence) -> &'static str {
    match confidence {
        Confidence::Low => "low",
        Confidence::Medium => "medium",
        Confidence::High => "high",
    }
}

pub fn severity(severity: Severity) -> &'static str {
    match severity {
        Severity::Info => "info",
        Severity::Warning => "warning",
        Severity::Critical => "critical",
    }
}

pub fn file(input: &Input) -> &str {
    if input.path == "-" { "stdin" } else { &input.path }
}

fn short_name(input: &Input) -> &str {
    file(input).rsplit('/').next().unwrap_or_default()
}

/// Such as `vmstat.txt:12`, with folders only where they tell files apart.
///
/// A recording has samples instead of lines, and a capture has packets.
pub fn cite(inputs: &[Input], origin: Origin) -> Option<String> {
    let input = inputs.get(origin.input as usize)?;
    let name = short_name(input);
    let is_ambiguous = inputs.iter().any(|i| i.path != input.path && short_name(i) == name);
    let name = if is_ambiguous { file(input) } else { name };
    Some(match (origin.line, input.format) {
        (0, _) => name.to_owned(),
        (sample, "recording") => format!("{name}, sample {sample}"),
        (packet, "pcap") => format!("{name}, packet {packet}"),
        (line, _) => format!("{name}:{line}"),
    })
}

/// Whether advice is to be pasted rather than read.
pub fn is_command(advice: &Advice) -> bool {
    let mut letters = advice.text.chars();
    let is_capitalised = letters.next().is_some_and(char::is_uppercase)
        && letters.next().is_some_and(|second| !second.is_uppercase());
    let has_full_stop = advice.text.ends_with('.') && !advice.text.ends_with("...");
    !is_capitalised && !has_full_stop
}
