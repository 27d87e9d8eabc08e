//! `vmstat`, of procps and of FreeBSD.

mod layout;

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_timeline::{Fraction, HostTick, System, Tick};

use self::layout::{Layout, Row, is_banner};
use crate::format::{Format, Kind, Line, Reader};
use crate::number::decimal;
use crate::sink::Sink;
use crate::stamp::Stamp;

pub const KIND: Kind = Kind {
    name: "vmstat",
    description: "vmstat, of Linux and FreeBSD, with or without its header",
    reader: Reader::Lines(|| Box::new(Vmstat::default())),
};

#[derive(Default)]
struct Vmstat {
    layout: Option<Layout>,
    /// Whether the headings are due.
    is_under_banner: bool,
    /// Whether the last line taken was the headings.
    is_under_header: bool,
    /// Whether a row has been read since vmstat was last started.
    is_running: bool,
    /// What the command line says: `-y`, and `-S`.
    omits_first: bool,
    unit: Option<Bytes>,
    /// The averages since boot, by which a later run's first row is known.
    since_boot: Option<[u64; 4]>,
    /// A time on a line of its own, for the next row.
    stamp: Option<Stamp>,
}

impl Format for Vmstat {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let text = line.text;
        if text.starts_with(|first: char| first.is_ascii_digit()) {
            return Row::parse(text).is_some_and(|row| self.row(&row, line, sink));
        }
        let translated = || self.is_under_banner.then(|| Layout::translated(text)).flatten();
        if let Some(layout) = Layout::parse(text).or_else(translated) {
            self.is_under_banner = false;
            (self.layout, self.is_under_header) = (Some(layout), true);
            return true;
        }
        if is_banner(text) {
            self.is_under_banner = true;
            return true;
        }
        self.is_under_header && self.layout.as_mut().is_some_and(|layout| layout.extend(text))
    }

    fn stamp(&mut self, stamp: Stamp, _: &mut Sink) {
        (self.stamp, self.is_running) = (Some(stamp), false);
    }

    fn command(&mut self, words: &[&str], sink: &mut Sink) {
        let Some(at) = words.iter().position(|word| *word == "vmstat") else { return };
        (self.is_running, self.omits_first, self.unit) = (false, false, None);
        let mut words = words[at + 1..].iter().copied();
        let mut interval = None;
        while let Some(word) = words.next() {
            let flags = word.strip_prefix('-').filter(|flags| !flags.starts_with('-'));
            let unit = flags.and_then(|flags| flags.split_once('S')).map(|split| split.1);
            self.omits_first |= word == "--no-first" || flags.is_some_and(|it| it.contains('y'));
            if let Some(unit) = unit.or(word.strip_prefix("--unit")) {
                let attached = Some(unit.trim_start_matches('=')).filter(|unit| !unit.is_empty());
                self.unit = match attached.or_else(|| words.next()) {
                    Some("k") => Some(Bytes(1000)),
                    Some("m") => Some(Bytes(1_000_000)),
                    Some("M") => Some(Bytes::mib(1)),
                    _ => Some(Bytes::kib(1)),
                };
            } else if word == "-c" {
                // FreeBSD's count.
                words.next();
            } else if let Some(seconds) = decimal(word.strip_prefix("-w").unwrap_or(word)) {
                interval = interval.or(Duration::try_from_secs_f64(seconds).ok());
            } else if !word.starts_with('-') {
                break;
            }
        }
        if let Some(interval) = interval {
            sink.set_interval(interval);
            self.unit.get_or_insert(Bytes::kib(1));
        }
    }
}

impl Vmstat {
    fn row(&mut self, row: &Row, line: &Line, sink: &mut Sink) -> bool {
        if self.layout.is_none() {
            self.layout = Layout::guess(row);
            if self.layout.is_some() {
                sink.note("The rows have no header, and were read as those of Linux's vmstat.");
            }
        }
        let Some(layout) = self.layout.as_ref().filter(|it| it.fits(row)) else { return false };
        let get = |name| layout.get(row, name);
        let averages = ["bi", "bo", "in", "cs"].map(|name| get(name).unwrap_or(0));
        let is_same = |known: [u64; 4]| {
            known[3] > 0 && known.iter().zip(averages).all(|(a, b)| a.abs_diff(b) <= a / 100)
        };
        let is_first = !self.is_running || self.since_boot.is_some_and(is_same);
        let blocked = get("b").map(|tasks| tasks.try_into().unwrap_or(u32::MAX));
        let mut host = HostTick { blocked, ..HostTick::default() };
        if self.is_under_header && is_first && !self.omits_first {
            self.since_boot = Some(averages);
            sink.note("The first row holds averages since boot, which were left out.");
        } else {
            let unit = sink.options.unit.or(self.unit);
            host = HostTick { blocked, ..rates(layout, row, unit, sink) };
        }
        sink.set_system(if layout.has("avm") { System::FreeBsd } else { System::Linux });
        let time = sink.next_time(layout.stamp(row).or(line.stamp).or(self.stamp.take()));
        sink.tick(Tick { time, host, ..Tick::default() });
        (self.is_under_banner, self.is_under_header, self.is_running) = (false, false, true);
        true
    }
}

/// FreeBSD's paging columns mix swap with mapped files, and its disks' mix reads with writes, so
/// neither is used.
fn rates(layout: &Layout, row: &Row, unit: Option<Bytes>, sink: &mut Sink) -> HostTick {
    let get = |name| layout.get(row, name);
    if unit.is_none() && (get("si") > Some(0) || get("so") > Some(0)) {
        sink.note("Swapping was taken to be in KiB; --unit sets that.");
    }
    let adds_up = layout.adds_up(row);
    if !adds_up {
        sink.disbelieve("sum of processor time");
    }
    let rate = |name, unit: Bytes| get(name).map(|count| Rate(count.saturating_mul(unit.0)));
    let share = |name| get(name).filter(|_| adds_up).map(|part| Fraction(part as f32 / 100.0));
    let unit = unit.unwrap_or(Bytes::kib(1));
    HostTick {
        reading: rate("bi", Bytes::kib(1)),
        writing: rate("bo", Bytes::kib(1)),
        swapping_in: rate("si", unit),
        swapping_out: rate("so", unit),
        user: share("us"),
        system: share("sy"),
        iowait: share("wa"),
        steal: share("st"),
        ..HostTick::default()
    }
}
