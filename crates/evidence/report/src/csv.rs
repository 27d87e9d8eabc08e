//! The timeline as one table: a row for the host and for each device in each tick, and for each event.

use std::io::{self, Write};
use std::time::Duration;

use csv::{Writer, WriterBuilder};
use unstall_text::printable;
use unstall_timeline::annex::{Pressure, Seen, SlowCall};
use unstall_timeline::{Clock, DeviceTick, Event, Fraction, HostTick, Origin, Tick, Time, What};

use crate::FullReport;

/// What a row is about. Cells that do not apply, or are not known, stay empty.
#[derive(Clone, Copy, Default)]
struct Subject<'a> {
    interval: Option<Duration>,
    host: Option<&'a HostTick>,
    device: Option<&'a DeviceTick>,
    event: Option<&'a What>,
    call: Option<&'a SlowCall>,
    pressure: Option<&'a Pressure>,
}

enum Cell {
    Whole(u64),
    Real(f32),
    Seconds(Duration),
    Text(String),
}

fn percent(part: Fraction) -> Cell {
    Cell::Real((part.0 * 1e4).round() / 100.0)
}

fn checkpoint(subject: Subject<'_>) -> Option<&unstall_timeline::Checkpoint> {
    if let What::Checkpoint(checkpoint) = subject.event? { Some(checkpoint) } else { None }
}

fn length(event: &What) -> Option<Duration> {
    match event {
        What::Checkpoint(checkpoint) => Some(checkpoint.total),
        What::CheckpointsTooFrequent(time) | What::SlowStatement(time) => Some(*time),
        What::HungTask(task) => task.blocked,
        _ => None,
    }
}

type Column = (&'static str, fn(Subject) -> Option<Cell>);

const COLUMNS: &[Column] = {
    use Cell::{Real, Seconds, Text, Whole};
    &[
        ("interval_s", |s| s.interval.map(Seconds)),
        ("backlog_bytes", |s| {
            let device = || Some(s.device?.backlog?.bytes);
            Some(Whole(s.host.map_or_else(device, HostTick::backlog)?.0))
        }),
        ("backlog_s", |s| s.device?.backlog_time().map(Seconds)),
        ("dirty_bytes", |s| Some(Whole(s.host?.dirty?.0))),
        ("writeback_bytes", |s| Some(Whole(s.host?.writeback?.0))),
        ("background_threshold_bytes", |s| Some(Whole(s.host?.background_threshold?.0))),
        ("limit_bytes", |s| Some(Whole(s.host.map_or_else(|| s.device?.limit, |h| h.limit)?.0))),
        ("available_bytes", |s| Some(Whole(s.host?.available?.0))),
        ("dirtying_bytes_per_s", |s| Some(Whole(s.host?.dirtying?.0))),
        ("cleaning_bytes_per_s", |s| Some(Whole(s.host?.cleaning?.0))),
        ("read_bytes_per_s", |s| {
            Some(Whole(s.host.map_or_else(|| s.device?.reading, |h| h.reading)?.0))
        }),
        ("write_bytes_per_s", |s| {
            Some(Whole(s.host.map_or_else(|| s.device?.writing, |h| h.writing)?.0))
        }),
        ("swap_in_bytes_per_s", |s| Some(Whole(s.host?.swapping_in?.0))),
        ("swap_out_bytes_per_s", |s| Some(Whole(s.host?.swapping_out?.0))),
        ("blocked_tasks", |s| Some(Whole(s.host?.blocked?.into()))),
        ("user_percent", |s| s.host?.user.map(percent)),
        ("system_percent", |s| s.host?.system.map(percent)),
        ("iowait_percent", |s| s.host?.iowait.map(percent)),
        ("steal_percent", |s| s.host?.steal.map(percent)),
        ("io_pressure_some_percent", |s| {
            s.pressure.map(|it| it.some).or_else(|| s.host?.io_pressure_some).map(percent)
        }),
        ("io_pressure_full_percent", |s| {
            s.pressure.map(|it| it.full).or_else(|| s.host?.io_pressure_full).map(percent)
        }),
        ("memory_pressure_some_percent", |s| s.host?.memory_pressure_some.map(percent)),
        ("reads_per_s", |s| s.device?.reads_per_s.map(Real)),
        ("writes_per_s", |s| s.device?.writes_per_s.map(Real)),
        ("flushes_per_s", |s| s.device?.flushes_per_s.map(Real)),
        ("read_latency_s", |s| s.device?.read_latency.map(Seconds)),
        ("write_latency_s", |s| s.device?.write_latency.map(Seconds)),
        ("flush_latency_s", |s| s.device?.flush_latency.map(Seconds)),
        ("queue_requests", |s| s.device?.queue.map(Real)),
        ("busy_percent", |s| s.device?.busy.map(percent)),
        ("duration_s", |s| s.call.map(|call| call.took).or_else(|| length(s.event?)).map(Seconds)),
        ("checkpoint_write_s", |s| Some(Seconds(checkpoint(s)?.write))),
        ("checkpoint_sync_s", |s| Some(Seconds(checkpoint(s)?.sync))),
        ("checkpoint_buffers", |s| Some(Whole(checkpoint(s)?.buffers))),
        ("call", |s| Some(Text(s.call?.call.name().into()))),
        ("call_is_lower_bound", |s| Some(Whole(s.call?.is_lower_bound.into()))),
        ("call_pid", |s| {
            Some(s.call?.process.pid).filter(|pid| *pid != 0).map(|pid| Whole(pid.into()))
        }),
        ("call_device", |s| s.call?.device.as_deref().map(text).map(Text)),
        ("call_file", |s| s.call?.file.as_deref().map(text).map(Text)),
    ]
};

impl FullReport<'_> {
    /// Writes the timeline as CSV, ticks first.
    pub fn csv(&self, out: &mut impl Write) -> io::Result<()> {
        // The writer quotes a cell that has its comment character. A semicolon needs that, for the
        // spreadsheets that split at it.
        let out = &mut WriterBuilder::new().comment(Some(b';')).from_writer(out);
        let names = ["time", "elapsed_s", "file", "line", "format", "kind", "name"];
        write(out, names.into_iter().chain(COLUMNS.iter().map(|column| column.0)))?;
        let inputs = &self.timeline.inputs;
        let files: Vec<_> = inputs.iter().map(|input| text(crate::words::file(input))).collect();
        let mut starts = vec![None; inputs.len()];
        let mut place = |time: Option<Time>, origin: Origin| {
            let at = origin.input as usize;
            let input = inputs.get(at)?;
            let moment = time.and_then(|time| match input.clock {
                Clock::Full => Some(self.clock().rfc3339(time.0)),
                Clock::TimeOfDay => Some(self.clock().time(time.0)),
                Clock::None => None,
            });
            let elapsed = time.map(|time| time.since(*starts[at].get_or_insert(time)));
            let elapsed = elapsed.map(|time| time.as_secs_f64().to_string()).unwrap_or_default();
            let (file, line) = (files[at].clone(), origin.line.to_string());
            Some([moment.unwrap_or_default(), elapsed, file, line, input.format.into()])
        };
        for tick in &self.timeline.ticks {
            if let Some(place) = place(Some(tick.time), tick.origin) {
                tick_rows(out, &place, tick)?;
            }
        }
        for event in &self.timeline.events {
            if let Some(place) = place(event.time, event.origin) {
                event_row(out, &place, event)?;
            }
        }
        for sighting in &self.annex.sightings {
            if let Some(place) = place(sighting.time, sighting.origin) {
                sighting_row(out, &place, &sighting.seen)?;
            }
        }
        out.flush()
    }
}

fn tick_rows(out: &mut Writer<impl Write>, place: &[String], tick: &Tick) -> io::Result<()> {
    let interval = Some(tick.interval).filter(|interval| !interval.is_zero());
    let subject = Subject { interval, ..Subject::default() };
    if tick.host != HostTick::default() {
        row(out, place, "host", "", Subject { host: Some(&tick.host), ..subject })?;
    }
    for device in &tick.devices {
        let subject = Subject { device: Some(device), ..subject };
        row(out, place, "device", &device.name, subject)?;
    }
    Ok(())
}

fn event_row(out: &mut Writer<impl Write>, place: &[String], event: &Event) -> io::Result<()> {
    let (kind, name) = match &event.what {
        What::Checkpoint(checkpoint) if checkpoint.is_restartpoint => ("restartpoint", ""),
        What::Checkpoint(_) => ("checkpoint", ""),
        What::CheckpointsTooFrequent(_) => ("checkpoints-too-frequent", ""),
        What::SlowStatement(_) => ("slow-statement", ""),
        What::HungTask(task) => ("hung-task", &*task.name),
        What::DeviceError { device } => ("device-error", device.as_deref().unwrap_or_default()),
        _ => return Ok(()),
    };
    let subject = Subject { event: Some(&event.what), ..Subject::default() };
    row(out, place, kind, name, subject)
}

fn sighting_row(out: &mut Writer<impl Write>, place: &[String], seen: &Seen) -> io::Result<()> {
    let none = Subject::default();
    let (kind, name, subject) = match seen {
        Seen::Slow(call) => ("slow-call", &call.process.name, Subject { call: Some(call), ..none }),
        Seen::Pressure(it) => (
            "cgroup",
            &it.unit,
            Subject { pressure: Some(it), interval: Some(it.interval), ..none },
        ),
        _ => return Ok(()),
    };
    row(out, place, kind, name, subject)
}

fn row(
    out: &mut Writer<impl Write>,
    place: &[String],
    kind: &str,
    name: &str,
    subject: Subject,
) -> io::Result<()> {
    let cells = COLUMNS.iter().map(|(_, cell)| match cell(subject) {
        Some(Cell::Whole(number)) => number.to_string(),
        Some(Cell::Real(number)) if number.is_finite() => number.to_string(),
        Some(Cell::Seconds(time)) => (time.as_micros() as f64 / 1e6).to_string(),
        Some(Cell::Text(text)) => text,
        Some(Cell::Real(_)) | None => String::new(),
    });
    write(out, place.iter().cloned().chain([kind.into(), text(name)]).chain(cells))
}

/// An error of the output keeps its kind, so that the caller can tell a closed pipe.
fn write(out: &mut Writer<impl Write>, cells: impl Iterator<Item: AsRef<[u8]>>) -> io::Result<()> {
    out.write_record(cells).map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    })
}

/// A cell that no spreadsheet takes for a formula, even one that splits at semicolons.
fn text(outside: &str) -> String {
    let defuse = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    printable(outside).split(';').map(defuse).collect::<Vec<_>>().join(";")
}
