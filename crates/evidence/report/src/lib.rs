//! A diagnosis as terminal text, JSON, CSV or one HTML page. Pure.
//!
//! Any string in a timeline or a finding may come from outside, so each form makes it safe itself.

mod captures;
mod csv;
mod figures;
mod html;
mod json;
mod terminal;
mod when;
mod words;

use std::collections::HashMap;

use unstall_diagnose::{Diagnosis, Figures};
use unstall_text::Clock;
use unstall_timeline::Timeline;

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

impl Report<'_> {
    fn clock(&self) -> Clock {
        Clock::new(self.timeline.machine.utc_offset_s)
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
