//! PostgreSQL's log, from 8.3 on, however it was written and wherever it was sent.
//!
//! Only figures are kept. A message counts only where the server itself put it, at the start of a
//! record, so SQL text that quotes one is never taken for it.

mod json;
mod message;
mod record;

use std::io::{BufRead, Read};
use std::time::Duration;

use unstall_timeline::{Time, Trigger, What};

use self::record::Record;
use crate::format::{Format, HEAD, Kind, Line, Reader};
use crate::sink::Sink;
use crate::{Options, Problem};

/// Pastes, short logs and syslog, any of which may hold other things too.
pub const LINES: Kind = Kind {
    name: "postgresql",
    description: "PostgreSQL logs: stderr, syslog, csvlog, jsonlog, RDS, Cloud SQL, Azure",
    reader: Reader::Lines(|| Box::new(Log::default())),
};

/// A long log that holds nothing else, which need not be tidied line by line.
pub const STREAM: Kind =
    Kind { name: "postgresql", description: "", reader: Reader::Stream { detect, read } };

/// The most slow statements that are kept of one log.
const STATEMENTS_MAX: usize = 100_000;
/// No message of interest is longer.
const MESSAGE_MAX: usize = 1024;
/// How far the time between a checkpoint's two lines may be from its stated total.
const SLACK: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Log {
    /// The indentation of the record that the next line could continue.
    indent: Option<usize>,
    /// Whether a quoted field of csvlog is open.
    is_quoted: bool,
    started: Option<(Option<Time>, Trigger)>,
    ending: Option<Ending>,
    statements: usize,
    json: json::Reader,
}

/// A checkpoint's last message, which may go on in later lines.
struct Ending {
    text: String,
    time: Option<Time>,
    line: u64,
    /// The last line that belongs to it.
    last_line: u64,
    /// Syslog's name for the message.
    key: Option<String>,
}

fn detect(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    let is_record = |line: &str| {
        !line.starts_with([' ', '>'])
            && (record::csv(line).is_some()
                || record::stderr(line).is_some_and(|record| record.is_exact)
                || json::is_record(line))
    };
    let is_shared = |line: &str| line.contains("kernel: ") || record::is_syslog(line);
    let lines = || text.lines().filter(|line| !line.starts_with('\t'));
    let is_csv = lines().next().is_some_and(|line| record::csv(line).is_some());
    head.len() >= HEAD
        && !head.contains(&0x1b)
        && (is_csv
            || !lines().any(is_shared)
                && lines().filter(|line| is_record(line)).count() * 10 > lines().count() * 9)
}

fn read(source: &mut dyn BufRead, sink: &mut Sink) -> Result<(), Problem> {
    let (mut log, mut bytes) = (Log::default(), Vec::new());
    sink.line = 0;
    loop {
        bytes.clear();
        if source.take(Options::LINE_MAX.0 + 1).read_until(b'\n', &mut bytes)? == 0 {
            log.finish(sink);
            return Ok(());
        }
        sink.line += 1;
        let line = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
        if line.len() as u64 > Options::LINE_MAX.0 {
            return Err(Problem::LongLine(sink.line));
        }
        let is_read = match std::str::from_utf8(line.trim_ascii_end()) {
            Ok(line) => line.is_empty() || log.take(line, sink),
            Err(_) => log.take(String::from_utf8_lossy(line).trim_end(), sink),
        };
        if !is_read {
            sink.input().skipped_lines += 1;
        }
    }
}

impl Format for Log {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        self.take(line.full, sink)
    }

    fn finish(&mut self, sink: &mut Sink) {
        self.flush(sink);
    }
}

impl Log {
    fn take(&mut self, line: &str, sink: &mut Sink) -> bool {
        let text = line.trim_ascii_start();
        let indent = line.len() - text.len();
        let is_deeper = self.indent.is_some_and(|above| indent > above);
        // The rest of a record, which may be SQL text that quotes a log in any form.
        if is_deeper && line[..indent].ends_with('\t') && !self.is_quoted {
            self.rejoin(text, sink.line);
            return true;
        }
        let csv =
            record::csv(text).or_else(|| record::resaved_csv(text).filter(|_| !self.is_quoted));
        if csv.is_some() || self.is_quoted {
            let is_odd = memchr::memchr_iter(b'"', text.as_bytes()).count() % 2 == 1;
            self.is_quoted = is_odd != (self.is_quoted && csv.is_none());
            if let Some(record) = csv {
                self.record(&record, sink);
            }
            return true;
        }
        if let Some(entry) = self.json.read(text) {
            match entry.record() {
                Some(record) => self.record(&record, sink),
                None => sink.input().records += u64::from(entry.is_whole),
            }
            if entry.service.is_some() {
                sink.database().service = entry.service;
            }
            return true;
        }
        if self.rejoin(text, sink.line) {
            return true;
        }
        let record = record::stderr(text);
        if let Some((key, 2.., rest)) = record::part(record.as_ref().map_or(text, |r| r.prefix)) {
            let rest = &text[rest..];
            if let Some(ending) = self.ending.as_mut().filter(|e| e.key.as_deref() == Some(key)) {
                ending.extend(rest, sink.line);
            }
            return true;
        }
        let Some(record) = record else {
            self.indent = self.indent.filter(|_| is_deeper);
            return false;
        };
        // SQL text whose tabs have become spaces.
        if is_deeper && indent >= self.indent.unwrap_or(0) + 4 {
            return true;
        }
        let is_cut = message::is_cut_short(record.message) && record::part(record.prefix).is_none();
        if is_cut || !record.is_exact && !message::is_known(record.message) {
            return false;
        }
        self.indent = Some(indent);
        self.record(&record, sink);
        true
    }

    /// Takes in the rest of a checkpoint's message that a mail program has wrapped.
    fn rejoin(&mut self, text: &str, line: u64) -> bool {
        let ending = self.ending.as_mut().filter(|ending| ending.last_line + 1 == line);
        let ending = ending.filter(|ending| message::continues(&ending.text, text));
        ending.map(|ending| ending.extend(text, line)).is_some()
    }

    fn record(&mut self, record: &Record, sink: &mut Sink) {
        let text = if record.is_log { message::without_code(record.message) } else { "" };
        let time = |sink: &mut Sink| {
            if let Some(service) = record.service() {
                sink.database().service = Some(service);
            }
            record.stamp().map(|stamp| sink.time(stamp))
        };
        if let Some(took) = message::slow_statement(text) {
            self.statements += 1;
            if self.statements <= STATEMENTS_MAX {
                let time = time(sink);
                return sink.event(time, What::SlowStatement(took));
            }
            sink.note("Only the first 100,000 slow statements are kept.");
        } else if let Some(gap) = message::too_frequent(text) {
            let time = time(sink);
            return sink.event(time, What::CheckpointsTooFrequent(gap));
        } else if let Some(trigger) = message::start(text) {
            self.flush(sink);
            self.started = Some((time(sink), trigger));
        } else if message::is_end(text) {
            self.flush(sink);
            let key = record::part(record.prefix).map(|(key, ..)| key.to_owned());
            let text = text[..text.floor_char_boundary(MESSAGE_MAX)].to_owned();
            let (time, line) = (time(sink), sink.line);
            self.ending = Some(Ending { text, time, line, last_line: line, key });
            return;
        }
        sink.input().records += 1;
    }

    fn flush(&mut self, sink: &mut Sink) {
        let Some(ending) = self.ending.take() else { return };
        let here = std::mem::replace(&mut sink.line, ending.line);
        let started = self.started.take();
        if let Some(mut checkpoint) = message::end(&ending.text) {
            let fits = |(start, _): &(Option<Time>, Trigger)| {
                let took = start.zip(ending.time).map(|(start, end)| end.since(start));
                took.is_none_or(|took| took.abs_diff(checkpoint.total) <= SLACK)
            };
            checkpoint.trigger = checkpoint.trigger.or(started.filter(fits).map(|start| start.1));
            message::narrow_version(&ending.text, sink.database());
            sink.event(ending.time, What::Checkpoint(checkpoint));
        } else {
            sink.input().skipped_lines += 1;
            sink.note("A checkpoint's message is cut off or impossible, and was left out.");
        }
        sink.line = here;
    }
}

impl Ending {
    fn extend(&mut self, more: &str, line: u64) {
        if self.text.len() + more.len() < MESSAGE_MAX {
            self.text.push(' ');
            self.text.push_str(more.trim());
            self.last_line = line;
        }
    }
}
