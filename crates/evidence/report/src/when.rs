//! When a finding happened, and where to look if there is none.

use std::ops::Range;
use std::time::Duration;

use unstall_diagnose::Finding;
use unstall_text::duration;
use unstall_timeline::{Clock, Fraction, Input, Tick, Time, Timeline};

use crate::words;

/// Rows that average over longer than this are worth a warning.
const COARSE: Duration = Duration::from_secs(60);
/// Less waiting than this is no lead.
const IOWAIT_MIN: Fraction = Fraction(0.03);

/// The longest episode, unless the summary gives it or an input has no clock.
pub fn episode(timeline: &Timeline, finding: &Finding) -> Option<String> {
    let longest = finding.spans.iter().max_by_key(|span| span.end.since(span.start))?;
    if finding.summary.contains(&clock(timeline).time(longest.start.0)) {
        return None;
    }
    let origins = finding.evidence.iter().filter_map(|step| step.origin);
    let inputs: Vec<_> = origins.filter_map(|at| timeline.inputs.get(at.input as usize)).collect();
    let text = span(timeline, longest, &inputs)?;
    Some(match finding.spans.len() {
        1 => text,
        count => format!("{text}, the longest of {count}"),
    })
}

/// For evidence that decides nothing: whether it is too coarse, and its worst moment.
pub fn leads(timeline: &Timeline) -> Vec<String> {
    let intervals = timeline.ticks.iter().map(|tick| tick.interval).filter(|it| !it.is_zero());
    let mut intervals: Vec<_> = intervals.collect();
    intervals.sort_unstable();
    let usual = intervals.get(intervals.len() / 2).filter(|&&usual| usual > COARSE);
    let coarse = usual.map(|&usual| {
        format!("Its rows are averages over {}, which can hide a stall.", duration(usual))
    });
    let waits = timeline.ticks.iter().filter_map(|tick| Some((tick.host.iowait?, tick)));
    let worst =
        waits.filter(|(part, _)| *part >= IOWAIT_MIN).max_by(|a, b| a.0.0.total_cmp(&b.0.0));
    coarse.into_iter().chain(worst.and_then(|(part, tick)| peak(timeline, part, tick))).collect()
}

fn peak(timeline: &Timeline, iowait: Fraction, tick: &Tick) -> Option<String> {
    let input = timeline.inputs.get(tick.origin.input as usize)?;
    let time = span(timeline, &(tick.time - tick.interval..tick.time), &[input]);
    let time = time.map(|time| format!(", {time}")).unwrap_or_default();
    let source = words::cite(&timeline.inputs, tick.origin)?;
    Some(format!("The most iowait was {:.0}%{time}. [{source}]", iowait.0 * 100.0))
}

/// As exact as the worst clock among `inputs`.
fn span(timeline: &Timeline, span: &Range<Time>, inputs: &[&Input]) -> Option<String> {
    if inputs.is_empty() || inputs.iter().any(|input| input.clock == Clock::None) {
        return None;
    }
    let (clock, start, end) = (clock(timeline), span.start.0, span.end.0);
    let is_dated = inputs.iter().all(|input| input.clock == Clock::Full);
    let name = |time, with_date| if with_date { clock.date_time(time) } else { clock.time(time) };
    let mut text = name(start, is_dated);
    if clock.date_time(end) != clock.date_time(start) {
        text += &format!(" to {}", name(end, is_dated && clock.date(end) != clock.date(start)));
    }
    let offset = clock.offset();
    Some(format!("{text} {}", if offset == "+00:00" { "UTC" } else { &offset }))
}

fn clock(timeline: &Timeline) -> unstall_text::Clock {
    unstall_text::Clock::new(timeline.machine.utc_offset_s)
}
