//! What psql prints of `pg_stat_bgwriter` and `pg_stat_checkpointer`.

use std::time::Duration;

use unstall_postgres::Counts;
use unstall_timeline::{DatabaseCounters, What};

use crate::format::{Format, Kind, Line, Reader};
use crate::number::decimal;
use crate::sink::Sink;
use crate::stamp::{self, Stamp};

/// Aligned, expanded, unaligned, CSV, or without labels.
pub const KIND: Kind = Kind {
    name: "psql",
    description: "psql output of pg_stat_bgwriter and pg_stat_checkpointer",
    reader: Reader::Lines(|| Box::new(Psql::default())),
};

/// The counters of `pg_stat_bgwriter` from 9.2 to 16.
const BGWRITER: &str = "checkpoints_timed checkpoints_req checkpoint_write_time \
    checkpoint_sync_time buffers_checkpoint buffers_clean maxwritten_clean buffers_backend \
    buffers_backend_fsync buffers_alloc";
const BGWRITER_9_1: &str = "checkpoints_timed checkpoints_req buffers_checkpoint buffers_clean \
    maxwritten_clean buffers_backend buffers_backend_fsync buffers_alloc";
const BGWRITER_17: &str = "buffers_clean maxwritten_clean buffers_alloc";
const CHECKPOINTER_17: &str = "num_timed num_requested restartpoints_timed restartpoints_req \
    restartpoints_done write_time sync_time buffers_written";
const CHECKPOINTER_18: &str = "num_timed num_requested num_done restartpoints_timed \
    restartpoints_req restartpoints_done write_time sync_time buffers_written slru_written";

#[derive(Default)]
struct Psql {
    /// The columns of the table that is being read.
    header: Vec<String>,
    /// The line that the current reading starts on, if there is one.
    start: Option<u64>,
    counters: DatabaseCounters,
    counts: Counts,
    stamp: Option<Stamp>,
    /// Whether the last query seen was of `pg_stat_checkpointer`.
    is_checkpointer: Option<bool>,
}

/// Whether only these views have such a column.
fn is_telling(name: &str) -> bool {
    BGWRITER.split(' ').chain(["num_timed", "num_requested"]).any(|known| known == name)
}

fn is_time(name: &str) -> bool {
    matches!(name, "now" | "sample" | "current_timestamp" | "clock_timestamp")
}

fn whole_stamp(cell: &str) -> Option<Stamp> {
    stamp::parse(cell).filter(|(stamp, rest)| stamp.date.is_some() && rest.is_empty()).map(|s| s.0)
}

impl Format for Psql {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let text = line.full.trim();
        self.notice_query(text);
        if text.contains("[ RECORD ") {
            self.finish(sink);
            self.start = Some(line.number);
            return true;
        }
        let is_rule = text.chars().all(|c| "-+─┼".contains(c));
        if !self.header.is_empty() && (is_rule || text.starts_with('(') && text.contains(" row")) {
            return true;
        }
        let marks: &[char] = if text.contains(['|', '│']) { &['|', '│'] } else { &[','] };
        if !text.contains(marks) {
            return false;
        }
        let inner = text.strip_prefix(marks).and_then(|rest| rest.strip_suffix(marks));
        let cells: Vec<_> = match marks {
            [','] => crate::cells::cells(inner.unwrap_or(text)).collect(),
            _ => inner.unwrap_or(text).split(marks).map(str::trim).collect(),
        };
        let is_name = |cell: &&str| {
            cell.starts_with(|c: char| c.is_ascii_lowercase()) && !cell.contains([' ', '='])
        };
        if cells.iter().all(is_name) && cells.iter().any(|cell| is_telling(cell)) {
            self.finish(sink);
            self.header = cells.into_iter().map(Into::into).collect();
            return true;
        }
        if let [name, value] = cells[..]
            && is_name(&name)
            && (self.start.is_some() || is_telling(name) || is_time(name))
        {
            self.start.get_or_insert(line.number);
            self.set(name, value, sink);
            return true;
        }
        self.row(&cells, line.number, sink)
    }

    fn blank(&mut self, sink: &mut Sink) {
        self.finish(sink);
    }

    fn command(&mut self, words: &[&str], sink: &mut Sink) {
        self.finish(sink);
        self.header.clear();
        words.iter().for_each(|word| self.notice_query(word));
    }

    fn finish(&mut self, sink: &mut Sink) {
        let (mut counters, stamp) = (std::mem::take(&mut self.counters), self.stamp.take());
        (counters.timed, counters.requested) = std::mem::take(&mut self.counts).performed();
        if let Some(start) = self.start.take().filter(|_| counters != DatabaseCounters::default()) {
            let time = stamp.map(|stamp| sink.time(stamp));
            sink.at(start, |sink| sink.event(time, What::DatabaseCounters(counters)));
        }
    }
}

impl Psql {
    fn notice_query(&mut self, text: &str) {
        if text.contains("pg_stat_checkpointer") {
            self.is_checkpointer = Some(true);
        } else if text.contains("pg_stat_bgwriter") {
            self.is_checkpointer = Some(false);
        }
    }

    fn row(&mut self, cells: &[&str], line: u64, sink: &mut Sink) -> bool {
        let fits = |(name, cell): (&String, &&str)| !is_telling(name) || decimal(cell).is_some();
        let names = if cells.len() == self.header.len() && self.header.iter().zip(cells).all(fits) {
            self.header.clone()
        } else {
            let Some(names) = self.guess_names(cells, sink) else { return false };
            names
        };
        self.finish(sink);
        self.start = Some(line);
        names.iter().zip(cells).for_each(|(name, cell)| self.set(name, cell, sink));
        self.finish(sink);
        true
    }

    /// A row without labels is perhaps a time, then counters, then the time of their reset.
    fn guess_names(&self, cells: &[&str], sink: &mut Sink) -> Option<Vec<String>> {
        let (reset, cells) = cells.split_last()?;
        whole_stamp(reset)?;
        let now = whole_stamp(cells.first()?).map(|_| "now");
        let counters = &cells[usize::from(now.is_some())..];
        if !counters.iter().all(|cell| decimal(cell).is_some()) {
            return None;
        }
        let names = match (self.is_checkpointer, counters.len()) {
            (Some(true), 8) => CHECKPOINTER_17,
            (Some(true), 10) => CHECKPOINTER_18,
            (Some(false), 3) => BGWRITER_17,
            (Some(false), 8) => BGWRITER_9_1,
            (Some(false), 10) => BGWRITER,
            // From 18 the checkpointer has ten counters too, of which the third is num_done.
            (None, 10)
                if decimal(counters[2]) > Some(decimal(counters[0])? + decimal(counters[1])?) =>
            {
                sink.note("A row without labels was taken for pg_stat_bgwriter.");
                BGWRITER
            }
            _ => return None,
        };
        Some(now.into_iter().chain(names.split(' ')).map(Into::into).collect())
    }

    fn set(&mut self, name: &str, value: &str, sink: &mut Sink) {
        if is_time(name) {
            self.stamp = whole_stamp(value);
        }
        let Some(figure) = decimal(value).filter(|figure| (0.0..1e18).contains(figure)) else {
            return;
        };
        let (count, time) = (Some(figure as u64), Some(Duration::from_millis(figure as u64)));
        let (all, counts) = (&mut self.counters, &mut self.counts);
        match name {
            "checkpoints_timed" | "num_timed" => counts.timed = count,
            "checkpoints_req" | "num_requested" => counts.requested = count,
            "num_done" => counts.done = count,
            "restartpoints_timed" => counts.restartpoints_timed = count,
            "restartpoints_done" => counts.restartpoints_done = count,
            "checkpoint_write_time" => all.write_time = time,
            "checkpoint_sync_time" => all.sync_time = time,
            // Other views have columns of these names.
            "write_time" if counts.timed.is_some() => all.write_time = time,
            "sync_time" if counts.timed.is_some() => all.sync_time = time,
            "buffers_checkpoint" | "buffers_written" => all.by_checkpoints = count,
            "buffers_clean" => all.by_background_writer = count,
            "maxwritten_clean" => all.background_writer_stops = count,
            "buffers_backend" => all.by_backends = count,
            "buffers_backend_fsync" => all.backend_syncs = count,
            _ => {}
        }
        let database = sink.database();
        match name {
            "num_timed" => database.version_min = database.version_min.max(Some((17, 0))),
            "checkpoint_sync_time" => database.version_min = database.version_min.max(Some((9, 2))),
            "checkpoints_timed" => database.version_max = database.version_max.or(Some((16, 0))),
            _ => {}
        }
        database.version_max =
            database.version_max.filter(|max| Some(*max) >= database.version_min);
    }
}
