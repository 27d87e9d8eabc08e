//! What a rule says.

use std::ops::Range;

use unstall_timeline::{Origin, Time};

/// One conclusion, with its grounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The rule's name, which never changes.
    pub id: &'static str,
    /// How bad it is.
    pub severity: Severity,
    /// What it says about the incident.
    pub cause: Cause,
    /// How sure that is.
    pub confidence: Confidence,
    /// One line, with the figures that matter.
    pub summary: String,
    /// The arithmetic, and where its figures were read.
    pub evidence: Vec<Evidence>,
    /// What to do, best first.
    pub advice: Vec<Advice>,
    /// When it happened.
    pub spans: Vec<Range<Time>>,
    /// The device that it is about.
    pub device: Option<String>,
}

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Worth knowing.
    Info,
    /// It hurts, or will.
    Warning,
    /// Programs stood still.
    Critical,
}

/// What a finding says about an incident.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Write-back made somebody wait.
    WriteBack,
    /// Something else did.
    Other,
    /// Nothing either way: a setting, a risk or a harmless oddity.
    None,
}

/// How sure a conclusion is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    /// It fits, and so would other explanations.
    Low,
    /// It is the likeliest explanation.
    Medium,
    /// The evidence shows it.
    High,
}

/// One step of an argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    /// A sentence.
    pub text: String,
    /// Where it can be checked.
    pub origin: Option<Origin>,
}

/// Something to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    /// A word or two, such as `Next time`, `For good` or `To confirm`.
    pub label: &'static str,
    /// A command that is safe to paste, or a sentence.
    pub text: String,
}

/// The likeliest reading of an incident.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Write-back stalled the machine.
    WriteBack,
    /// Something else is wrong.
    OtherCause,
    /// The evidence would show a stall, and shows none.
    Healthy,
    /// The evidence cannot tell.
    Inconclusive,
}

/// All that the rules make of a timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    /// The likeliest reading.
    pub verdict: Verdict,
    /// How sure it is.
    pub confidence: Confidence,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// What to capture next; never empty unless the verdict is sure.
    pub capture: Vec<Advice>,
}
