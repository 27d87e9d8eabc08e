//! Any number of samples, reduced to the extremes of each column so that no peak is lost.

use std::fmt::Write;

use super::axis::{Axis, COLUMNS};

/// The height of a chart, in the units of its paths.
pub const HEIGHT: f64 = 200.0;

#[derive(Clone, Copy, Debug)]
struct Column {
    first: f64,
    low: f64,
    high: f64,
    last: f64,
    /// Whether a line leads here from the previous sample.
    is_joined: bool,
}

/// One quantity over time.
#[derive(Clone, Debug)]
pub struct Trace {
    columns: Vec<Option<Column>>,
}

impl Default for Trace {
    fn default() -> Self {
        Self { columns: vec![None; COLUMNS + 1] }
    }
}

impl Trace {
    /// Adds a sample, with a line from the previous one if `is_joined`.
    pub fn add(&mut self, axis: &Axis, moment: i64, value: f64, is_joined: bool) {
        if !value.is_finite() || value < 0.0 {
            return;
        }
        let new = Column { first: value, low: value, high: value, last: value, is_joined };
        let column = self.columns[axis.column(moment)].get_or_insert(new);
        (column.low, column.high) = (column.low.min(value), column.high.max(value));
        column.last = value;
    }

    /// The highest sample.
    pub fn peak(&self) -> Option<f64> {
        self.peak_in(0, COLUMNS + 1)
    }

    /// The highest in `count` columns from `first`.
    pub fn peak_in(&self, first: usize, count: usize) -> Option<f64> {
        self.columns.iter().skip(first).take(count).flatten().map(|c| c.high).reduce(f64::max)
    }

    /// An SVG path through the samples. One that stands alone is a dot.
    pub fn line(&self, top: f64) -> String {
        let mut path = String::new();
        let mut level = None;
        for (x, column) in self.filled() {
            let [first, low, high, last] =
                [column.first, column.low, column.high, column.last].map(|value| y(value, top));
            let _ = match level {
                Some(level) if column.is_joined && level == first => write!(path, "H{x}"),
                Some(_) if column.is_joined => write!(path, "L{x} {first}"),
                _ => write!(path, "M{x} {first}h0"),
            };
            let mut at = first;
            for next in if first <= last { [high, low, last] } else { [low, high, last] } {
                if next != at {
                    let _ = write!(path, "V{next}");
                    at = next;
                }
            }
            level = Some(last);
        }
        path
    }

    /// An SVG path of a stem from the floor to each column's peak.
    pub fn stems(&self, top: f64) -> String {
        self.filled().map(|(x, column)| format!("M{x} {HEIGHT}V{}", y(column.high, top))).collect()
    }

    fn filled(&self) -> impl Iterator<Item = (usize, Column)> {
        self.columns.iter().enumerate().filter_map(|(x, column)| Some((x, (*column)?)))
    }
}

fn y(value: f64, top: f64) -> u32 {
    (HEIGHT * (1.0 - value / top)).round() as u32
}

#[cfg(test)]
mod tests {
    use super::super::axis::Dial;
    use super::*;

    #[test]
    fn one_peak_and_one_dip_among_a_million_samples_are_drawn() {
        let axis = Axis { range: 0..1_000_000, dial: Dial::Since(0) };
        let mut trace = Trace::default();
        for moment in 0..1_000_000 {
            let value = match moment {
                250_001 => 10.0,
                750_001 => 0.0,
                _ => 5.0,
            };
            trace.add(&axis, moment, value, true);
        }
        let path = trace.line(10.0);
        assert!(path.contains("H150V0V100H151") && path.contains("H450V200V100H451"), "{path}");
        assert!(path.len() < 5 * COLUMNS);
    }

    #[test]
    fn a_gap_is_not_bridged() {
        let axis = Axis { range: 0..600, dial: Dial::Since(0) };
        let mut trace = Trace::default();
        for (moment, value, is_joined) in [(0, 1.0, true), (10, 2.0, true), (500, 2.0, false)] {
            trace.add(&axis, moment, value, is_joined);
        }
        assert_eq!(trace.line(2.0), "M0 100h0L10 0M500 0h0");
    }
}
