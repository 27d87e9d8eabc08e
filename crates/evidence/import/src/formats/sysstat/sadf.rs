//! `sadf -d`, with a header and semicolons, and `sadf -p`, with one value on each line.

use std::collections::BTreeMap;
use std::time::Duration;

use unstall_timeline::Time;

use super::columns::{Header, Row, column, value};
use super::report::{Report, emit};
use crate::cells::cells;
use crate::format::{Format, Kind, Line, Reader};
use crate::sink::Sink;
use crate::stamp::{self, Stamp};

pub const KIND: Kind =
    Kind { name: "sadf", description: "", reader: Reader::Lines(|| Box::<Sadf>::default()) };

#[derive(Default)]
pub struct Sadf {
    header: Header,
    reports: BTreeMap<Time, Report>,
}

/// The host, interval and time that every record starts with, and the rest of it.
fn prefix(text: &str) -> Option<(&str, i64, Stamp, &str)> {
    const MARKS: [char; 3] = [';', '\t', ' '];
    let (host, rest) = text.split_once(MARKS)?;
    let (interval, rest) = rest.trim_start().split_once(MARKS)?;
    let (interval, rest) = (interval.parse().ok()?, rest.trim_start());
    let (mut stamp, rest) = stamp::parse(rest).or_else(|| stamp::epoch(rest))?;
    if let (Some(date), Some(0), false) = (stamp.date, stamp.offset, stamp.is_epoch()) {
        // sadf prints UTC whatever the machine's zone is.
        stamp = Stamp::from_epoch(date.days(0) * stamp::DAY + stamp.of_day);
    }
    Some((host, interval, stamp, rest))
}

fn single(text: &str) -> Option<Row<'_>> {
    let words: Vec<_> = text.split_whitespace().collect();
    let [item, name, word] = words[..] else { return None };
    value(word, 1.0)
        .filter(|_| name.starts_with(|first: char| first.is_alphabetic() || first == '%'))?;
    let is_processor = item.strip_prefix("cpu").is_some_and(|rest| rest.parse::<u32>().is_ok());
    let column = column(name).filter(|_| !is_processor);
    let values = column.and_then(|(field, factor)| Some((field, value(word, factor)?)));
    let device = Some(item).filter(|item| !matches!(*item, "-" | "all"));
    Some(Row { device, values: values.into_iter().collect() })
}

/// A line of `sadf -d` as it was before a spreadsheet saved it.
fn as_printed(text: &str) -> String {
    cells(text).collect::<Vec<_>>().join(";").trim_end_matches(';').into()
}

impl Format for Sadf {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        if line.text.trim_start_matches('"').starts_with("# hostname") {
            return self.take(&as_printed(line.text), sink);
        }
        self.take(line.text, sink)
            || self.header != Header::default() && self.take(&as_printed(line.text), sink)
    }

    fn finish(&mut self, sink: &mut Sink) {
        emit(std::mem::take(&mut self.reports).into_values().map(Report::finish).collect(), sink);
    }
}

impl Sadf {
    fn take(&mut self, text: &str, sink: &mut Sink) -> bool {
        if let Some(names) = text.strip_prefix("# hostname;interval;timestamp;") {
            if names.contains("[...]") {
                sink.note("The layout of sadf -h is not read; leave that flag out.");
            }
            self.header = Header::new(&names.split(';').collect::<Vec<_>>());
            return true;
        }
        let Some((host, interval, stamp, rest)) = prefix(text) else { return false };
        if interval == -1 {
            if rest.contains("LINUX-RESTART") {
                sink.note("The machine restarted here.");
            }
            return true;
        }
        let row = match rest.strip_prefix(';') {
            Some(_) if !self.header.is_useful() => return self.header != Header::default(),
            Some(cells) => self.header.row(&cells.split(';').collect::<Vec<_>>()),
            None => single(rest),
        };
        let Some(row) = row else { return false };
        if !row.values.is_empty() {
            if self.reports.is_empty() {
                super::describe(Some(host), None, None, sink);
            }
            let time = sink.time(stamp);
            let report = self.reports.entry(time).or_default();
            report.tick.time = time;
            report.tick.interval = Duration::from_secs(interval.clamp(0, u32::MAX.into()) as u64);
            report.add(&row, sink);
        }
        true
    }
}
