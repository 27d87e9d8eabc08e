//! Offers the lines of a text to the formats, and keeps account of those that nobody wants.

use std::borrow::Cow;
use std::io::{BufRead, Read};

use unstall_timeline::Origin;
use unstall_timeline::annex::{Seen, Sighting};

use crate::format::{Format, Line, Reader};
use crate::formats::ALL;
use crate::margin::Margin;
use crate::sink::{Rows, Sink, Slot, Store};
use crate::stamp::Stamp;
use crate::{Options, Problem, tidy, unread};

/// A wrapped line is put together from at most this many pieces before its last.
const PIECES_MAX: usize = 3;
/// Nothing wraps lines at more columns than this, and no command of interest is longer.
pub const WIDTH_MAX: usize = 300;
/// After this many unclaimed lines in a row the text is not a wrapped table, and joining stops.
const PATIENCE: u64 = 200;

/// Reads one text into `store`.
pub fn read(path: &str, source: &mut dyn BufRead, store: &mut Store) -> Result<(), Problem> {
    let formats = ALL.iter().filter_map(|kind| match kind.reader {
        Reader::Lines(new) => Some((new(), Slot::new(kind.name))),
        Reader::Stream { .. } => None,
    });
    let all = formats.collect();
    let mut formats =
        Formats { path, store, all, latest: 0, skipped: 0, unread: None, is_warned: false };
    let (mut bytes, mut spare, mut pieces) = (Vec::new(), String::new(), Pieces::default());
    let (mut number, mut margin) = (0, Margin::default());
    while Read::take(&mut *source, Options::LINE_MAX.0 + 1).read_until(b'\n', &mut bytes)? > 0 {
        if bytes.len() as u64 > Options::LINE_MAX.0 && !bytes.ends_with(b"\n") {
            return Err(Problem::LongLine(number + 1));
        }
        // Checking first is faster than `from_utf8_lossy` alone, with the same result.
        let text =
            str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Cow::from);
        let text = text.trim_end_matches(['\n', '\r']);
        // A lone carriage return ends a line too, but is counted only in a file that has no others.
        let is_only_line = number == 0 && !bytes.ends_with(b"\n");
        for (at, raw) in text.split('\r').enumerate() {
            number += u64::from(at == 0 || is_only_line);
            formats.take(
                &tidy::split(number, tidy::clean(margin.strip(raw), &mut spare)),
                &mut pieces,
            );
        }
        bytes.clear();
        if formats.store.rows.is_past_limit() {
            return Err(Problem::Invalid(format!(
                "line {number} is past the limit of {} million lines of counters; \
                give the days around the stall",
                Rows::MAX / 1_000_000
            )));
        }
    }
    formats.tell(number, |format, sink| format.finish(sink));
    formats.settle();
    formats.store.unread = formats.unread;
    Ok(())
}

/// The latest lines that nobody claimed. The buffers are reused.
#[derive(Default)]
struct Pieces {
    lines: [(u64, String); PIECES_MAX],
    /// How many lines in a row have gone unclaimed.
    run: u64,
    joined: String,
}

impl Pieces {
    fn keep(&mut self, line: &Line) {
        self.run += 1;
        self.lines.rotate_left(1);
        let (number, text) = &mut self.lines[PIECES_MAX - 1];
        *number = line.number;
        text.clear();
        text.push_str(if line.full.len() <= WIDTH_MAX { line.full } else { "" });
    }

    /// The latest `count` pieces and `last`, as one line.
    fn join(&mut self, count: usize, glue: &str, last: &str) -> Line<'_> {
        let pieces = &self.lines[PIECES_MAX - count..];
        self.joined.clear();
        self.joined.extend(pieces.iter().flat_map(|piece| [&piece.1, glue]).chain([last]));
        tidy::split(pieces[0].0, &self.joined)
    }
}

struct Formats<'a, 'o> {
    path: &'a str,
    store: &'a mut Store<'o>,
    all: Vec<(Box<dyn Format>, Slot)>,
    /// Who claimed a line last.
    latest: usize,
    /// Unclaimed lines that no input has been charged with yet.
    skipped: u64,
    /// The first of those that speaks of a wait.
    unread: Option<u64>,
    /// Whether such a line has been reported. One is enough.
    is_warned: bool,
}

impl Formats<'_, '_> {
    fn take(&mut self, line: &Line, pieces: &mut Pieces) {
        if line.full.is_empty() {
            return self.tell(line.number, |format, sink| format.blank(sink));
        }
        // Root's prompt looks like a comment, which a format might claim.
        let is_claimed = (line.text.starts_with('#') && self.command(line))
            || (!line.text.is_empty() && self.offer(line))
            || self.offer_joined(line, pieces)
            || self.stamp(line)
            || self.command(line);
        if is_claimed {
            pieces.run = 0;
            self.settle();
        } else {
            self.skipped += 1;
            if !self.is_warned && self.unread.is_none() && unread::tells_of_wait(line.full) {
                self.unread = Some(line.number);
            }
            pieces.keep(line);
        }
    }

    fn offer(&mut self, line: &Line) -> bool {
        let (latest, count) = (self.latest, self.all.len());
        let order = (latest..count).take(1).chain((0..count).filter(|at| *at != latest));
        for at in order {
            let (format, slot) = &mut self.all[at];
            if format.line(line, &mut self.store.sink(self.path, slot, line.number)) {
                self.latest = at;
                return true;
            }
        }
        false
    }

    /// Mail wraps between words, and a terminal anywhere.
    fn offer_joined(&mut self, line: &Line, pieces: &mut Pieces) -> bool {
        if pieces.run > PATIENCE || line.full.len() > WIDTH_MAX {
            return false;
        }
        for count in 1..=PIECES_MAX.min(pieces.run as usize) {
            if [" ", ""].iter().any(|glue| self.offer(&pieces.join(count, glue, line.full))) {
                self.skipped = self.skipped.saturating_sub(count as u64);
                self.unread.take_if(|line| *line >= pieces.lines[PIECES_MAX - count].0);
                return true;
            }
        }
        false
    }

    fn stamp(&mut self, line: &Line) -> bool {
        let alone: Option<Stamp> = line.stamp.filter(|_| line.text.is_empty());
        let Some(stamp) = alone.or_else(|| tidy::separator(line.text)) else { return false };
        self.tell(line.number, |format, sink| format.stamp(stamp, sink));
        true
    }

    fn command(&mut self, line: &Line) -> bool {
        let text = Some(line.text).filter(|text| text.len() <= WIDTH_MAX);
        let Some(words) = text.and_then(tidy::command) else { return false };
        self.tell(line.number, |format, sink| format.command(&words, sink));
        true
    }

    fn tell(&mut self, number: u64, what: impl Fn(&mut dyn Format, &mut Sink)) {
        for (format, slot) in &mut self.all {
            what(format.as_mut(), &mut self.store.sink(self.path, slot, number));
        }
    }

    /// Charges the skipped lines to the input that they stand next to.
    fn settle(&mut self) {
        if self.skipped == 0 {
            return;
        }
        let mut slots = self.all.get(self.latest).into_iter().chain(&self.all);
        if let Some(input) = slots.find_map(|(_, slot)| slot.input) {
            self.store.timeline.inputs[input].skipped_lines += std::mem::take(&mut self.skipped);
            if let Some(line) = self.unread.take() {
                let origin = Origin { input: input as u32, line };
                self.store.sightings.push(Sighting { time: None, origin, seen: Seen::Unread });
                self.is_warned = true;
            }
        }
    }
}
