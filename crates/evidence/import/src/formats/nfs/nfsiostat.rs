//! `nfsiostat`. It prints averages, which are scaled back up to sums.
//!
//! A mount's first report covers all the time since it was mounted, however long that is.

use std::collections::HashMap;
use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_timeline::{NfsCalls, NfsMount, System, Tick};

use crate::format::{Format, Kind, Line, Reader};
use crate::number::decimal;
use crate::sink::Sink;
use crate::stamp::Stamp;

pub const KIND: Kind = Kind {
    name: "nfsiostat",
    description: "nfsiostat",
    reader: Reader::Lines(|| Box::new(Reports::default())),
};

/// Rates have three decimals, so over this time each is a whole count.
const TOTAL_SCALE: Duration = Duration::from_secs(1000);
const TITLES: &str = "ops/s rpc bklog kB/s kB/op retrans avg RTT exe queue (ms) errors";

#[derive(Default)]
struct Reports {
    /// The round so far; its last device is the mount whose lines these are.
    tick: Tick,
    time: Option<Stamp>,
    /// A time on a line of its own, for the next round.
    stamp: Option<Stamp>,
    /// The latest round that each mount point was in.
    seen: HashMap<String, u64>,
    rounds: u64,
    /// The call whose row comes next, and how many figures that has.
    expected: Option<(String, usize)>,
}

impl Format for Reports {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        if let Some(point) = heading(line.text) {
            self.begin(point, line, sink);
            return true;
        }
        !self.tick.devices.is_empty() && (self.titles(line.text) || self.row(line.text, sink))
    }

    fn stamp(&mut self, stamp: Stamp, sink: &mut Sink) {
        self.finish(sink);
        self.stamp = Some(stamp);
    }

    fn command(&mut self, words: &[&str], sink: &mut Sink) {
        let ["nfsiostat", arguments @ ..] = words else { return };
        self.finish(sink);
        self.seen.clear();
        if let Some(seconds) = arguments.iter().find_map(|word| word.parse::<u32>().ok()) {
            sink.set_interval(Duration::from_secs(seconds.into()));
        }
    }

    fn finish(&mut self, sink: &mut Sink) {
        let mut tick = std::mem::take(&mut self.tick);
        (self.rounds, self.expected) = (self.rounds + 1, None);
        tick.devices.retain(|it| it.nfs.as_ref().is_some_and(|nfs| nfs.kinds().next().is_some()));
        if !tick.devices.is_empty() {
            tick.time = sink.next_time(self.time);
            sink.tick(tick);
            sink.set_system(System::Linux);
        }
    }
}

/// The mount point in `server:/export mounted on /mnt:`.
fn heading(text: &str) -> Option<&str> {
    let mut words = text.strip_suffix(':')?.split_ascii_whitespace();
    match std::array::from_fn(|_| words.next()) {
        [Some(source), Some("mounted"), Some("on"), point, None] if source.contains(':') => point,
        _ => None,
    }
}

impl Reports {
    fn begin(&mut self, point: &str, line: &Line, sink: &mut Sink) {
        if self.seen.get(point) == Some(&self.rounds) {
            self.finish(sink);
        }
        if self.tick.devices.is_empty() {
            (self.tick.origin.line, self.time) = (line.number, line.stamp.or(self.stamp.take()));
        }
        let is_total = self.seen.insert(point.to_owned(), self.rounds).is_none();
        let calls = NfsMount { is_total, is_scaled: true, ..NfsMount::default() };
        self.tick.devices.push(super::device(point, calls));
        self.expected = None;
    }

    fn titles(&mut self, text: &str) -> bool {
        let (name, titles) = text.split_once(':').unwrap_or(("", text));
        let mut words = titles.split_ascii_whitespace();
        let is_whole = match words.clone().next_back() {
            Some("bklog") => name.is_empty(),
            Some("(ms)" | "errors") => !name.is_empty() && titles.contains("exe"),
            _ => false,
        };
        // The rest of a line of titles that was wrapped after its `avg exe (ms)`.
        let is_rest = name.is_empty() && self.expected.is_some() && !titles.contains("ops/s");
        if !(is_whole || is_rest) || !words.all(|word| TITLES.split(' ').any(|it| it == word)) {
            return false;
        }
        let extra =
            usize::from(titles.contains("queue")) + 2 * usize::from(titles.contains("errors"));
        match &mut self.expected {
            Some((_, count)) if is_rest => *count += extra,
            expected => {
                *expected = Some((name.to_owned(), if name.is_empty() { 2 } else { 7 + extra }))
            }
        }
        true
    }

    fn row(&mut self, text: &str, sink: &mut Sink) -> bool {
        let Some((name, count)) = &self.expected else { return false };
        let figure = |word: &str| decimal(word.trim_matches(['(', ')', '%']));
        let figures: Option<Vec<_>> = text.split_ascii_whitespace().map(figure).collect();
        let Some(figures) = figures.filter(|figures| figures.len() == *count) else { return false };
        let Some(device) = self.tick.devices.last_mut() else { return false };
        let nfs = device.nfs.get_or_insert_default();
        let time = if nfs.is_total { TOTAL_SCALE } else { sink.interval() };
        let calls = scaled(&figures, time);
        let rate = Some(Rate((figures[1] * 1024.0) as u64)).filter(|_| !nfs.is_total);
        match name.as_str() {
            "read" => (nfs.read, device.reading) = (calls, calls.and(rate)),
            "write" => (nfs.write, device.writing) = (calls, calls.and(rate)),
            "getattr" | "access" => {
                nfs.light = nfs.light.into_iter().chain(calls).reduce(|a, b| a + b);
            }
            _ => {}
        }
        if calls.is_none() && !name.is_empty() {
            sink.disbelieve("figure of NFS calls");
        }
        self.expected = None;
        true
    }
}

/// The calls that a row stands for over `time`.
fn scaled(figures: &[f64], time: Duration) -> Option<NfsCalls> {
    let [per_s, _, kib, _, percent, round_trip, total, rest @ ..] = figures else { return None };
    let count = (per_s * time.as_secs_f64()).round().max(f64::from(*per_s > 0.0));
    let sum = |ms: &f64| Duration::try_from_secs_f64(ms * count / 1000.0).ok();
    (*per_s >= 0.0).then_some(NfsCalls {
        count: count as u64,
        retransmissions: (count * percent / 100.0).round() as u64,
        bytes: Bytes((kib * 1024.0 * count) as u64),
        // Errors come as a count and a percentage, so the queue makes an odd number.
        queued: rest
            .first()
            .filter(|_| rest.len() % 2 == 1)
            .filter(|ms| *ms <= total)
            .and_then(sum),
        round_trip: sum(round_trip)?,
        total: sum(total)?,
    })
}
