//! iostat's text: a report is a table of processors and any number of tables of devices.

use unstall_core::parse_duration;
use unstall_timeline::Tick;

use super::columns::Header;
use super::first::{First, Remarks};
use super::report::{Report, emit, overflow};
use crate::format::{Format, Kind, Line, Reader};
use crate::sink::Sink;
use crate::stamp::Stamp;

pub const KIND: Kind = Kind {
    name: "iostat",
    description: "iostat, as text or JSON",
    reader: Reader::Lines(|| Box::<Iostat>::default()),
};

#[derive(Default)]
struct Iostat {
    /// Those of the open report. When one comes again, a new report has begun.
    headers: Vec<Header>,
    is_in_table: bool,
    report: Option<Report>,
    /// The latest line that was only a time.
    stamp: Option<Stamp>,
    /// Whether the open report is the first after a banner.
    is_first: bool,
    /// Whether the command had `-y`.
    omits_boot: bool,
    /// A long name, which old versions put on a line of its own.
    name: Option<String>,
    first: First,
    ticks: Vec<Tick>,
}

/// A report has this many tables at most.
const TABLES_MAX: usize = 8;

/// What is said of the report that follows the banner.
pub const FIRST: Remarks = Remarks {
    left_out: "iostat's first report is taken for the average since boot, and left out.",
    kept: "iostat's only report is the average since boot, and may not show the stall. \
           Its waits and busy time may be too low, since their counters wrap.",
};

impl Iostat {
    fn close(&mut self, sink: &mut Sink) {
        self.headers.clear();
        self.is_in_table = false;
        let Some(report) = self.report.take() else { return };
        if std::mem::take(&mut self.is_first) {
            self.first.hold(report.finish(), &FIRST, sink);
        } else {
            self.ticks.push(report.finish());
            overflow(&mut self.ticks).into_iter().for_each(|ticks| emit(ticks, sink));
        }
    }

    fn header(&mut self, words: &[&str], sink: &mut Sink) -> bool {
        let is_cpu = words.first() == Some(&"avg-cpu:") && words.last() == Some(&"%idle");
        let header = Header::new(&words[usize::from(is_cpu)..]);
        // A wrapped header lacks its end, and sar's has DEV.
        let is_whole = match words {
            [.., "Device"] | ["Device" | "Device:", .., "%util"] => true,
            ["Device" | "Device:", .., last] => {
                ["_wrtn", "_dscd", "_w+d", "req-sz"].iter().any(|end| last.ends_with(end))
                    && !(last.ends_with("req-sz") && words.len() > 7)
            }
            _ => is_cpu,
        };
        if !is_whole
            || !(is_cpu || words.iter().all(|word| is_heading(word)))
            || !(header.is_useful() || words.contains(&"d/s"))
        {
            return false;
        }
        if is_cpu || self.headers.contains(&header) || self.headers.len() == TABLES_MAX {
            self.close(sink);
        }
        self.headers.push(header);
        self.is_in_table = true;
        true
    }
}

/// Whether iostat has such a column. A wrapped header that is joined wrongly has others.
fn is_heading(word: &str) -> bool {
    const PLAIN: &str = "Device Device: tps %util svctm avgrq-sz avgqu-sz aqu-sz";
    const DIRECTED: &str = "/s rqm/s sec/s kB/s MB/s GB/s areq-sz await _await rqm";
    let undirected = word.trim_start_matches('%').strip_prefix(['r', 'w', 'd', 'f']);
    let total = word.trim_end_matches("/s").split_once('_');
    PLAIN.split(' ').any(|name| name == word)
        || DIRECTED.split(' ').any(|name| name == word || Some(name) == undirected) && word != "/s"
        || total.is_some_and(|(unit, kind)| {
            ["Blk", "kB", "MB", "GB"].contains(&unit)
                && ["read", "wrtn", "dscd", "w+d"].contains(&kind)
        })
}

impl Format for Iostat {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        if super::banner(line.text, sink).is_some() {
            self.close(sink);
            self.is_first = !std::mem::take(&mut self.omits_boot);
            // sar's reader needs it too, and claims it.
            return false;
        }
        if !self.is_in_table && !line.text.contains("Device") && !line.text.contains("avg-cpu") {
            return false;
        }
        let name = self.name.take();
        let mut words: Vec<_> = line.text.split_whitespace().collect();
        if self.header(&words, sink) {
            return true;
        }
        let Some(header) = self.headers.last().filter(|_| self.is_in_table) else { return false };
        let row = header.row(&words).or_else(|| {
            words.insert(0, name.as_deref()?);
            header.row(&words)
        });
        let Some(row) = row else {
            self.name = (words.len() == 1).then(|| line.text.into());
            return false;
        };
        self.is_in_table = header.has_devices();
        let report = self.report.get_or_insert_with(|| {
            let (mut report, stamp) = (Report::default(), self.stamp.take().or(line.stamp));
            report.tick.time = sink.next_time(stamp);
            report
        });
        report.add(&row, sink);
        true
    }

    fn stamp(&mut self, stamp: Stamp, _sink: &mut Sink) {
        self.stamp = Some(stamp);
    }

    fn command(&mut self, words: &[&str], sink: &mut Sink) {
        self.close(sink);
        let ["iostat", arguments @ ..] = words else { return };
        let is_y =
            |word: &&str| word.starts_with('-') && !word.starts_with("--") && word.contains('y');
        self.omits_boot = arguments.iter().any(is_y);
        let seconds = arguments.iter().find(|word| word.parse::<u32>().is_ok());
        if let Some(interval) = seconds.and_then(|it| parse_duration(&format!("{it}s")).ok()) {
            sink.set_interval(interval);
        }
    }

    fn finish(&mut self, sink: &mut Sink) {
        self.close(sink);
        emit(self.first.unless(std::mem::take(&mut self.ticks), &FIRST, sink), sink);
    }
}
