//! The logs of servers that say when a sync, or something that waits for one, was slow.
//!
//! A line may have been through syslog, a container runtime or a log viewer, each with a prefix and
//! escapes of its own. So a message is found by its words, and its time is looked for before them.
//! Only figures and the names of files are kept.

pub mod cockroach;
pub mod etcd;
pub mod mysql;
mod prefix;
pub mod redis;
mod spread;
mod wrapped;
pub mod zookeeper;

use std::time::Duration;

use unstall_timeline::annex::{Call, Seen, SlowCall};
use unstall_timeline::{Process, Time};

use self::spread::Spread;
use self::wrapped::Wrapped;
use crate::format::{Format, Line};
use crate::sink::Sink;
use crate::tidy;

/// The most calls that are followed at once while they last.
const ONGOING_MAX: usize = 256;
/// Two reports are of one call if they agree this well on when it began.
const SLACK: Duration = Duration::from_secs(2);
/// No call is believed to take longer.
const TOOK_MAX: Duration = Duration::from_secs(7 * 24 * 3600);

/// Words that only one message has, and how to read it from the whole line and what follows them.
type Message = (&'static str, fn(&str, &str) -> Option<Slow>);

/// What is particular to one program's log.
struct Program {
    /// As people know it.
    name: &'static str,
    /// What syslog calls it.
    tags: &'static [&'static str],
    /// Whether a line that starts so is laid out as the program's are.
    layout: fn(&str) -> Layout,
    /// Takes from a line what it says of the process.
    identify: fn(&str, &mut Process),
    /// The first that fits counts, so those that quote a client's text come first.
    messages: &'static [Message],
}

/// How well a line fits a program's log.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Foreign,
    /// Others write such lines too, so it counts only once the program has shown itself.
    Shared,
    Own,
}

impl Layout {
    fn new(is_own: bool, is_shared: bool) -> Self {
        match (is_own, is_shared) {
            (true, _) => Self::Own,
            (false, true) => Self::Shared,
            (false, false) => Self::Foreign,
        }
    }
}

/// What a message says.
struct Slow {
    call: SlowCall,
    /// What tells it from other calls, if it is reported again and again until it ends.
    key: Option<String>,
}

impl Slow {
    fn ended(call: Call, took: Duration) -> Option<Self> {
        Some(Self { call: SlowCall { call, took, ..SlowCall::default() }, key: None })
    }

    fn at_least(call: Call, took: Duration) -> Option<Self> {
        let call = SlowCall { call, took, is_lower_bound: true, ..SlowCall::default() };
        Some(Self { call, key: None })
    }

    fn ongoing(call: Call, took: Duration, key: &str) -> Option<Self> {
        Some(Self { key: Some(prefix::head(key).into()), ..Self::at_least(call, took)? })
    }
}

/// The duration that `text` starts with, written as `241.00 seconds`.
fn seconds(text: &str) -> Option<Duration> {
    let (count, rest) = crate::number::leading(text.trim_start())?;
    Duration::try_from_secs_f64(count).ok().filter(|_| rest.trim_start().starts_with("sec"))
}

/// A slow call, and where it was last reported.
struct Report {
    slow: Slow,
    time: Option<Time>,
    line: u64,
}

impl Report {
    fn is_continued_by(&self, later: &Self) -> bool {
        let longer = later.slow.call.took.checked_sub(self.slow.call.took);
        let passed = self.time.zip(later.time).map(|(then, now)| now.since(then));
        self.slow.key == later.slow.key
            && longer.is_some_and(|longer| passed.is_none_or(|it| it.abs_diff(longer) <= SLACK))
    }

    fn emit(self, sink: &mut Sink) {
        sink.at(self.line, |sink| sink.sighting(self.time, Seen::Slow(self.slow.call)));
    }
}

struct Log {
    program: &'static Program,
    /// `None` until the program has shown itself.
    process: Option<Process>,
    /// The latest ordinary line, which may be the start of a wrapped message.
    wrapped: Wrapped,
    spread: Spread,
    ongoing: Vec<Report>,
}

impl Log {
    fn open(program: &'static Program) -> Box<dyn Format> {
        let (process, wrapped, spread, ongoing) = Default::default();
        Box::new(Self { program, process, wrapped, spread, ongoing })
    }

    /// Takes `text` for the program's, and returns who wrote it.
    fn author(&mut self, text: &str, pid: Option<u32>) -> &Process {
        let named = || Process { name: self.program.name.into(), ..Process::default() };
        let process = self.process.get_or_insert_with(named);
        (self.program.identify)(prefix::head(text), process);
        process.pid = pid.unwrap_or(process.pid);
        process
    }

    /// Reports the slow call in `text`, if it has one.
    fn slow(&mut self, text: &str, line: u64, sink: &mut Sink) -> bool {
        let found = self.program.messages.iter().find_map(|(words, read)| {
            // Asking whether is much faster than asking where.
            let (before, rest) = text.contains(words).then(|| text.split_once(words))??;
            Some((before, read(text, rest)?))
        });
        let Some((before, mut slow)) = found else { return false };
        if slow.call.took > TOOK_MAX {
            sink.disbelieve("duration");
            return true;
        }
        let tag = prefix::tag(&tidy::split(line, text), self.program.tags);
        slow.call.process = self.author(text, tag.flatten()).clone();
        let time = prefix::stamp(before, text).map(|stamp| sink.time(stamp));
        self.follow(Report { slow, time, line }, sink);
        true
    }

    /// Keeps only the last report of a call that goes on, so that it counts once.
    fn follow(&mut self, report: Report, sink: &mut Sink) {
        if report.slow.key.is_none() {
            return report.emit(sink);
        }
        if let Some(earlier) = self.ongoing.iter_mut().find(|it| it.is_continued_by(&report)) {
            *earlier = report;
            sink.input().records += 1;
            return;
        }
        sink.input();
        if self.ongoing.len() == ONGOING_MAX {
            self.ongoing.remove(0).emit(sink);
        }
        self.ongoing.push(report);
    }

    /// Takes `line` if it is part of an entry of the program's that `jq` has spread over many lines.
    fn gather(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let Some(entry) = self.spread.push(line) else { return false };
        if (self.program.layout)(prefix::head(entry)) != Layout::Own {
            return false;
        }
        if let Some((first, entry)) = self.spread.take_if_closed()
            && !self.slow(&entry, first, sink)
        {
            self.author(&entry, None);
            sink.ordinary(&entry);
        }
        true
    }

    /// Reads `line` as the rest of the lines before it.
    fn rejoin(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let mut wrapped = std::mem::take(&mut self.wrapped);
        wrapped.push(line.full);
        let is_slow = wrapped.texts.iter().any(|text| self.slow(text, wrapped.first, sink));
        if !is_slow {
            self.author(&wrapped.texts[0], None);
            self.wrapped = wrapped;
        }
        is_slow
    }
}

impl Format for Log {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        if self.gather(line, sink) {
            return true;
        }
        let text = line.full;
        let tag = prefix::tag(line, self.program.tags);
        let layout = tag.map_or_else(|| (self.program.layout)(prefix::head(text)), |_| Layout::Own);
        let goes_on = layout != Layout::Own && self.wrapped.awaits(line) && !prefix::is_dated(text);
        if (goes_on && self.rejoin(line, sink)) || self.slow(text, line.number, sink) {
            self.wrapped = Wrapped::default();
            return true;
        }
        if layout == Layout::Foreign || (layout == Layout::Shared && self.process.is_none()) {
            return false;
        }
        self.author(text, tag.flatten());
        sink.ordinary(text);
        if !goes_on {
            self.wrapped.begin(line);
        }
        true
    }

    fn blank(&mut self, sink: &mut Sink) {
        self.wrapped.skip(sink.line);
    }

    fn finish(&mut self, sink: &mut Sink) {
        self.ongoing.drain(..).for_each(|report| report.emit(sink));
    }
}
