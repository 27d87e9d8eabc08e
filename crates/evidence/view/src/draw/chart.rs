//! The host's backlog over time, against the kernel's three thresholds.

use std::ops::RangeInclusive;

use ratatui_core::style::Color;
use ratatui_core::text::{Line, Span};
use unstall_core::Bytes;
use unstall_timeline::HostTick;

use super::style::*;
use crate::{Moment, View};

/// The width of the labels on the right.
const LABELS: usize = 21;
/// An idle machine's few pages should not fill the picture.
const SCALE_MIN: Bytes = Bytes::mib(32);

#[derive(Clone, Copy, Default)]
struct Column {
    backlog: Bytes,
    writeback: Bytes,
    is_stalled: bool,
}

pub fn columns(room: usize) -> usize {
    if room >= 2 * LABELS { room - LABELS } else { room }
}

/// A legend, `height - 2` rows of bars and the time axis.
pub fn lines(view: &View, moment: &Moment, room: usize, height: usize) -> Vec<Line<'static>> {
    let rows = height.saturating_sub(2).max(1);
    let buckets = view.buckets(view.edge, columns(room));
    let columns: Vec<_> = buckets.iter().map(|bucket| column(view, bucket)).collect();
    let peak = columns.iter().enumerate().max_by_key(|(_, column)| column.writeback);
    let peak = peak.map(|(at, column)| (at, column.writeback)).filter(|(_, bytes)| bytes.0 > 0);
    let highest = columns.iter().map(|column| column.backlog).max().unwrap_or_default();

    // The limit runs through the middle of the top row, unless that would flatten the backlog.
    let host = &moment.tick.host;
    let limit = host.limit.filter(|limit| highest >= limit.scale(0.1) || *limit <= SCALE_MIN);
    let middle = limit.unwrap_or(SCALE_MIN).max(highest);
    let row_size = (middle.0 as f64 / (rows as f64 - 0.5)).max(1.0);
    let levels = levels(host, middle, row_size, rows);

    let mut lines = vec![legend(view, host, peak.map(|(_, bytes)| bytes), room)];
    for (row, (is_ruled, label)) in levels.into_iter().enumerate().rev() {
        let eighths = |bytes: Bytes| {
            let all = (bytes.0 as f64 / row_size * 8.0).round() as usize;
            all.max(usize::from(bytes.0 > 0)).saturating_sub(row * 8).min(8)
        };
        let mut line = Line::default();
        for (at, column) in columns.iter().enumerate() {
            let colour = if peak.is_some_and(|peak| peak.0 == at) { PEAK } else { WRITEBACK };
            let is_cursor = view.cursor != view.edge && buckets[at].contains(&view.cursor);
            line.push_span(match (eighths(column.backlog), eighths(column.writeback)) {
                (0, _) if is_cursor => span("│", PLAIN),
                (0, _) => span(if is_ruled { "┄" } else { " " }, FAINT),
                (all, sent) => bar(all, sent, colour, view.has_colour),
            });
        }
        line.spans.extend(label);
        lines.push(line);
    }
    lines.push(axis(view, moment, &buckets, &columns, peak.map(|(at, _)| at)));
    lines
}

fn column(view: &View, bucket: &RangeInclusive<u64>) -> Column {
    view.history.range(bucket.clone()).fold(Column::default(), |column, moment| Column {
        backlog: column.backlog.max(moment.tick.host.backlog().unwrap_or_default()),
        writeback: column.writeback.max(moment.tick.host.writeback.unwrap_or_default()),
        is_stalled: column.is_stalled || moment.open.iter().any(|s| s.end == moment.tick.time),
    })
}

/// A cell that is `all` eighths full, the lowest `sent` of them with Writeback.
fn bar(all: usize, sent: usize, colour: Color, has_colour: bool) -> Span<'static> {
    match (all, sent) {
        (8, 1..8) if has_colour => span(BARS[sent], PLAIN.fg(colour).bg(DIRTY)),
        (8, ..4) if !has_colour => span("░", PLAIN),
        _ => span(BARS[all], PLAIN.fg(if sent * 2 > all { colour } else { DIRTY })),
    }
}

/// For each row from the bottom: whether a threshold runs through it, and its label.
fn levels(
    host: &HostTick,
    middle: Bytes,
    row_size: f64,
    rows: usize,
) -> Vec<(bool, Vec<Span<'static>>)> {
    let thresholds = [
        ("limit", host.limit),
        ("throttle", host.throttle_threshold()),
        ("background", host.background_threshold),
    ];
    let label = |sign: &str, title: &str, bytes: Bytes| {
        vec![span(format!("{sign}{bytes:>8} "), PLAIN), span(title, FAINT)]
    };
    let mut levels = vec![(false, Vec::new()); rows];
    let mut free = rows;
    let mut is_scaled = false;
    for (title, bytes) in thresholds {
        let Some(bytes) = bytes.filter(|_| free > 0) else { continue };
        let row = (bytes.0 as f64 / row_size) as usize;
        if let Some((is_ruled, _)) = levels.get_mut(row) {
            (*is_ruled, is_scaled) = (true, true);
        }
        free = row.min(free - 1);
        levels[free].1 = label(if row > free { " ↑" } else { "  " }, title, bytes);
    }
    if !is_scaled && free > 0 {
        let height = middle.scale((free as f64 - 0.5) / (rows as f64 - 0.5));
        levels[free - 1].1 = label("  ", "", height);
    }
    levels
}

fn legend(view: &View, host: &HostTick, peak: Option<Bytes>, room: usize) -> Line<'static> {
    let entry = |sign: &str, colour, text| vec![span(sign, PLAIN.fg(colour)), span(text, PLAIN)];
    let dirty = if view.has_colour { "█" } else { "░" };
    let mut parts = vec![
        vec![span("── ", FAINT), span("Backlog  ", STRONG)],
        entry(dirty, DIRTY, format!(" Dirty {}  ", known(host.dirty))),
        entry("█", WRITEBACK, format!(" Writeback {} ", known(host.writeback))),
    ];
    parts.extend(peak.map(|bytes| entry(" ▲", PEAK, format!(" peak {bytes} "))));
    spread(fitting(parts, room), "─", Line::default(), room)
}

fn axis(
    view: &View,
    moment: &Moment,
    buckets: &[RangeInclusive<u64>],
    columns: &[Column],
    peak: Option<usize>,
) -> Line<'static> {
    let mut line = Line::default();
    for (at, (column, bucket)) in columns.iter().zip(buckets).enumerate() {
        line.push_span(if view.is_paused && bucket.contains(&view.cursor) {
            span("◆", STRONG)
        } else if peak == Some(at) {
            span("▲", PLAIN.fg(PEAK))
        } else if column.is_stalled {
            span("━", ALARM)
        } else {
            span("─", FAINT)
        });
    }
    let mut shown = buckets.iter().flat_map(|bucket| view.history.range(bucket.clone()));
    let start = shown.next().unwrap_or(moment).tick.time;
    let end = view.history.get(view.edge.min(view.history.last())).unwrap_or(moment).tick.time;
    let text = format!("  {} to {}", seconds(end.since(start)), moment.clock().time(end.0));
    let is_short = width(&text) <= LABELS;
    line.push_span(span(
        if is_short { text } else { format!("  {}", seconds(end.since(start))) },
        FAINT,
    ));
    line
}
