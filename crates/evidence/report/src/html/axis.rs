//! The two axes of a chart, and the round figures that mark them.

use std::ops::Range;
use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_text::{Clock, duration};

/// A chart has this many columns, however many samples it shows.
pub const COLUMNS: usize = 600;

const DAY_S: i64 = 86_400;
const STEPS_S: [i64; 17] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
const MARKS_MAX: i64 = 6;

/// How moments are named.
#[derive(Clone, Copy, Debug)]
pub enum Dial {
    /// By date and time, this many seconds ahead of UTC.
    Calendar(i32),
    /// By time of day alone.
    TimeOfDay(i32),
    /// By their distance from this one.
    Since(i64),
}

/// Time, in milliseconds.
#[derive(Clone, Debug)]
pub struct Axis {
    pub range: Range<i64>,
    pub dial: Dial,
}

impl Axis {
    /// From 0 at the left to 1 at the right.
    pub fn place(&self, moment: i64) -> f64 {
        let part = moment.saturating_sub(self.range.start) as f64 / length(&self.range) as f64;
        part.clamp(0.0, 1.0)
    }

    pub fn column(&self, moment: i64) -> usize {
        (self.place(moment) * COLUMNS as f64).round() as usize
    }

    pub fn moment(&self, column: usize) -> i64 {
        let offset = length(&self.range) as f64 * column as f64 / COLUMNS as f64;
        self.range.start.saturating_add(offset as i64)
    }

    pub fn name(&self, moment: i64) -> String {
        match self.dial {
            Dial::Calendar(offset) => clock(offset).date_time(moment),
            Dial::TimeOfDay(offset) => clock(offset).time(moment),
            Dial::Since(start) => elapsed(moment.saturating_sub(start) / 1000),
        }
    }

    /// Round moments, and their labels.
    pub fn marks(&self) -> Vec<(i64, String)> {
        let least = length(&self.range) / 1000 / MARKS_MAX + 1;
        let step = STEPS_S.into_iter().find(|step| *step >= least);
        let step = step.unwrap_or((least / DAY_S + 1) * DAY_S);
        let zero = match self.dial {
            Dial::Calendar(offset) | Dial::TimeOfDay(offset) => -1000 * i64::from(offset),
            Dial::Since(start) => start,
        };
        let step_ms = step * 1000;
        let lead = zero.saturating_sub(self.range.start).rem_euclid(step_ms);
        let moments = std::iter::successors(self.range.start.checked_add(lead), |moment| {
            moment.checked_add(step_ms)
        });
        let label = |moment: i64| match self.dial {
            Dial::Calendar(offset) if step >= DAY_S => clock(offset).date(moment),
            Dial::Calendar(offset) | Dial::TimeOfDay(offset) if step >= 60 => {
                clock(offset).time(moment)[..5].to_owned()
            }
            Dial::Calendar(offset) | Dial::TimeOfDay(offset) => clock(offset).time(moment),
            Dial::Since(_) => self.name(moment),
        };
        moments.take_while(|moment| *moment <= self.range.end).map(|m| (m, label(m))).collect()
    }
}

/// At least 1, so that it can divide.
pub fn length(range: &Range<i64>) -> i64 {
    range.end.saturating_sub(range.start).max(1)
}

fn clock(offset: i32) -> Clock {
    Clock::new(Some(offset))
}

fn elapsed(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 if seconds % 60 == 0 => format!("{} min", seconds / 60),
        60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ if seconds % 3600 == 0 => format!("{} h", seconds / 3600),
        _ => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}

/// What a chart's height measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    BytesPerSecond,
    Seconds,
    /// From 0 to 1.
    Fraction,
    Count,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            _ if value == 0.0 => "0".into(),
            Self::Bytes => Bytes(value as u64).to_string(),
            Self::BytesPerSecond => Rate(value as u64).to_string(),
            Self::Seconds => duration(Duration::try_from_secs_f64(value).unwrap_or(Duration::MAX)),
            Self::Fraction => format!("{:.0}%", value * 100.0),
            Self::Count => format!("{value:.0}"),
        }
    }

    /// A round top for a chart that reaches `peak`, whose half is round too.
    pub fn ceiling(self, peak: f64) -> f64 {
        let (least, unit) = match self {
            Self::Bytes | Self::BytesPerSecond => {
                (2048.0, 1024_f64.powf(peak.max(2048.0).log(1024.0).floor()))
            }
            Self::Seconds => (0.001, if peak > 60.0 { 60.0 } else { 1.0 }),
            Self::Fraction => return peak.max(1.0),
            Self::Count => (2.0, 1.0),
        };
        let value = peak.max(least) / unit;
        let decade = 10_f64.powf(value.log10().floor());
        let fits = |top: &f64| *top >= value && (self != Self::Count || top % 2.0 == 0.0);
        let tops = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0].map(|digit| digit * decade);
        tops.into_iter().find(fits).unwrap_or(value) * unit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_round_on_the_local_clock() {
        let dial = Dial::Calendar(19_800);
        let marks = Axis { range: 0..4 * 3_600_000, dial }.marks();
        let labels: Vec<_> = marks.iter().map(|mark| &*mark.1).collect();
        assert_eq!(labels, ["06:00", "07:00", "08:00", "09:00"]);
        assert!(Axis { range: i64::MIN..i64::MAX, dial }.marks().len() < 20);
    }

    #[test]
    fn tops_are_round_in_their_unit() {
        let top = |unit: Unit, peak| unit.show(unit.ceiling(peak));
        assert_eq!(top(Unit::Bytes, 350e6), "400 MiB");
        assert_eq!(top(Unit::Count, 3.0), "4");
        assert_eq!(top(Unit::Seconds, 200.0), "4 min 00 s");
    }
}
