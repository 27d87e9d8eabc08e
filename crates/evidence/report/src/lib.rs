//! A diagnosis as terminal text, JSON, CSV or one HTML page. Pure.
//!
//! Any string in a timeline or a finding may come from outside, so each form makes it safe itself.

mod captures;
mod csv;
mod figures;
mod html;
mod json;
mod terminal;
mod waits;
#[doc(hidden)]
pub mod waits_json;
mod when;
mod words;

use std::collections::HashMap;
use std::io::{self, Write};

use unstall_diagnose::victims::{Waited, victims};
use unstall_diagnose::{Diagnosis, Figures, Verdict};
use unstall_text::Clock;
use unstall_timeline::Timeline;
use unstall_timeline::annex::Annex;

pub use html::{BenchArm, BenchPage};
pub use json::finding_json;
pub use terminal::{Layout, findings_text};

/// The evidence of an incident, and what was made of it.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    /// The evidence.
    pub timeline: &'a Timeline,
    /// The conclusions.
    pub diagnosis: &'a Diagnosis,
    /// The peaks and counts.
    pub figures: &'a Figures,
}

impl<'a> Report<'a> {
    /// The verdict, its grounds, the advice and what was read.
    pub fn text(&self, layout: Layout) -> String {
        self.with(&Annex::default()).text(layout)
    }

    /// The document that `explain --json` prints.
    pub fn json(&self) -> serde_json::Value {
        self.with(&Annex::default()).json()
    }

    /// Writes the timeline as CSV, ticks first.
    pub fn csv(&self, out: &mut impl Write) -> io::Result<()> {
        self.with(&Annex::default()).csv(out)
    }

    /// One self-contained page.
    pub fn html(&self) -> String {
        self.with(&Annex::default()).html()
    }

    /// The report of the evidence in `annex` too.
    #[doc(hidden)]
    pub fn with(self, annex: &'a Annex) -> FullReport<'a> {
        let Self { timeline, diagnosis, figures } = self;
        FullReport { timeline, diagnosis, figures, annex, victims: victims(timeline, annex) }
    }
}

/// A [`Report`], with the evidence that travels beside its timeline.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct FullReport<'a> {
    timeline: &'a Timeline,
    diagnosis: &'a Diagnosis,
    figures: &'a Figures,
    annex: &'a Annex,
    victims: Vec<Waited>,
}

impl FullReport<'_> {
    fn clock(&self) -> Clock {
        Clock::new(self.timeline.machine.utc_offset_s)
    }

    /// What stands out in evidence that decides nothing. Other verdicts have their findings.
    fn leads(&self) -> Vec<String> {
        match self.diagnosis.verdict {
            Verdict::Inconclusive => when::leads(self.timeline),
            _ => Vec::new(),
        }
    }
}

/// Each distinct note, and where it applies.
fn notes(timeline: &Timeline) -> Vec<(&str, String)> {
    let mut repeats = HashMap::<&str, usize>::new();
    let mut firsts = Vec::new();
    for note in &timeline.notes {
        repeats.entry(&note.text).and_modify(|more| *more += 1).or_insert_with(|| {
            firsts.push(note);
            0
        });
    }
    let places = firsts.into_iter().map(|note| {
        let place = words::cite(&timeline.inputs, note.origin).unwrap_or_default();
        match repeats[&*note.text] {
            0 => (&*note.text, place),
            more => (&*note.text, format!("{place} and {more} more")),
        }
    });
    places.collect()
}
