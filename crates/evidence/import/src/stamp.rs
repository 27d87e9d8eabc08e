//! The one parser of dates and times.
//!
//! The calendar is jiff's. The text is scanned here, because every line is tried: this takes 6 to
//! 31 ns for all forms together, and jiff's `strptime` 109 to 154 ns for each form. Nor does jiff
//! read a zone's abbreviation.

use std::str::FromStr;

use jiff::civil;

/// Milliseconds in a day.
pub const DAY: i64 = 86_400_000;

/// Stands in for a year that is not known. It is a leap year, so that every date is in it.
pub const SOME_YEAR: i64 = 2000;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// Minutes from UTC, for the names that mean one thing.
#[rustfmt::skip]
const ZONES: &[(&str, i32)] = &[
    ("UTC", 0), ("GMT", 0), ("Z", 0), ("WET", 0), ("WEST", 60), ("BST", 60), ("CET", 60),
    ("CEST", 120), ("MET", 60), ("MEST", 120), ("EET", 120), ("EEST", 180), ("MSK", 180),
    ("SAST", 120), ("WAT", 60), ("EAT", 180), ("PKT", 300), ("WIB", 420), ("HKT", 480),
    ("SGT", 480), ("AWST", 480), ("JST", 540), ("KST", 540), ("ACST", 570), ("ACDT", 630),
    ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780), ("BRT", -180), ("EST", -300),
    ("EDT", -240), ("CDT", -300), ("MST", -420), ("MDT", -360), ("PST", -480), ("PDT", -420),
    ("AKST", -540), ("AKDT", -480), ("HST", -600),
];
const AMBIGUOUS_ZONES: [&str; 3] = ["CST", "IST", "AST"];

/// A day as it was written. Parses from `2024-03-01`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    pub(crate) year: Option<u16>,
    pub(crate) month: u8,
    pub(crate) day: u8,
    /// Whether it was written with slashes, where either of month and day may come first.
    pub(crate) is_slashed: bool,
}

impl Date {
    fn new(year: Option<u32>, month: u32, day: u32) -> Option<Self> {
        let year = year.map(u16::try_from).transpose().ok()?;
        let tried = year.map_or(SOME_YEAR, i64::from).try_into().ok().filter(|it| *it >= 1900)?;
        civil::Date::new(tried, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        Some(Self { year, month: month as u8, day: day as u8, is_slashed: false })
    }

    /// Days since 1970, taking it to be in `year` if it names none. In a year that has no
    /// 29 February, that is 1 March.
    pub(crate) fn days(self, year: i64) -> i64 {
        const EPOCH: civil::Date = civil::date(1970, 1, 1);
        let year = self.year.map_or(year, i64::from).clamp(0, civil::Date::MAX.year().into());
        let first = civil::Date::new(year as i16, self.month as i8, 1).unwrap_or(EPOCH);
        first.duration_since(EPOCH).as_hours() / 24 + i64::from(self.day) - 1
    }
}

impl FromStr for Date {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match date(text) {
            Some((date, "")) if date.year.is_some() && !date.is_slashed => Ok(date),
            _ => Err("expected a date such as 2024-03-01"),
        }
    }
}

/// A moment as it was written. [`Sink::time`](crate::sink::Sink::time) supplies what it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Its day.
    pub date: Option<Date>,
    /// Milliseconds since midnight.
    pub of_day: i64,
    /// Local time minus UTC, in seconds.
    pub offset: Option<i32>,
}

impl Stamp {
    /// From milliseconds since 1970.
    pub fn from_epoch(ms: i64) -> Self {
        Self { date: Date::new(Some(1970), 1, 1), of_day: ms, offset: Some(0) }
    }

    /// Whether it is a count since 1970, which says nothing of the machine's zone.
    pub fn is_epoch(self) -> bool {
        self.of_day > 2 * DAY
    }
}

/// The stamp that `text` starts with, and what follows it.
///
/// It is a time of day on either clock, with or without a date and a zone: ISO 8601, `03/01/24`,
/// `01.03.2024`, syslog's `Mar  1`, or what `date` prints.
pub fn parse(text: &str) -> Option<(Stamp, &str)> {
    let (mut date, rest) = match date(text) {
        Some((date, rest)) => (Some(date), blanks(rest.strip_prefix(['T', '_']).unwrap_or(rest))),
        None => (None, text),
    };
    let (of_day, mut rest) = time_of_day(rest, date.is_some())?;
    let mut offset = None;
    let spaced = rest.strip_prefix(' ').filter(|_| date.is_some());
    if let Some(found) = zone(spaced.unwrap_or(rest)) {
        (offset, rest) = found;
    }
    if let Some(date) = date.as_mut().filter(|date| date.year.is_none())
        && WEEKDAYS.iter().any(|day| text.starts_with(day))
        && let Some((year @ 1970..=2200, after)) = digits(blanks(rest), 4, 4)
    {
        (date.year, rest) = (Some(year as u16), after);
    }
    ends_word(rest).then_some((Stamp { date, of_day, offset }, rest))
}

/// The stamp that `text` starts with, if its date is too terse to be looked for in any text:
/// `240301` of old MySQL and of CockroachDB, `01-03` of dstat, or `Mar-01` of dool.
pub fn terse(text: &str) -> Option<(Stamp, &str)> {
    let (day, rest) = text.split_once(' ')?;
    let date = match day.split_once('-') {
        Some((first, second)) => match (1..).zip(MONTHS).find(|(_, name)| *name == first) {
            Some((month, _)) => Date::new(None, month, second.parse().ok()?),
            None => Date::new(None, second.parse().ok()?, first.parse().ok()?),
        },
        None => {
            let (all, _) = digits(day, 6, 6).filter(|(_, rest)| rest.is_empty())?;
            Date::new(Some(2000 + all / 10_000), all / 100 % 100, all % 100)
        }
    }?;
    let (of_day, rest) = time_of_day(blanks(rest), false)?;
    Some((Stamp { date: Some(date), of_day, offset: None }, rest))
}

/// The seconds since 1970 that `text` starts with, if they fall between 2001 and 2065.
pub fn epoch(text: &str) -> Option<(Stamp, &str)> {
    let (whole, rest) = text.split_at_checked(10)?;
    let seconds = whole.parse().ok().filter(|s| (1_000_000_000..3_000_000_000_i64).contains(s))?;
    let (ms, rest) = milliseconds(rest);
    ends_word(rest).then_some((Stamp::from_epoch(seconds * 1000 + ms), rest))
}

/// The date that `text` starts with, and what follows it.
pub fn date(text: &str) -> Option<(Date, &str)> {
    if !text.as_bytes().first()?.is_ascii_digit() {
        return named_date(text);
    }
    let (first, rest) = digits(text, 1, 4)?;
    if matches!(rest.as_bytes(), [b' ', b'A'..=b'S', ..]) {
        return named_date(text);
    }
    let is_year_first = text.len() - rest.len() == 4;
    let mark = rest.chars().next().filter(|mark| matches!(mark, '-' | '/' | '.'))?;
    let (second, rest) = digits(&rest[1..], 1, 2)?;
    let rest = rest.strip_prefix(mark)?;
    if is_year_first {
        let (day, rest) = digits(rest, 1, 2)?;
        return Some((Date::new(Some(first), second, day)?, rest));
    }
    let (year, rest) = digits(rest, 4, 4).or_else(|| {
        digits(rest, 2, 2).map(|(year, rest)| (year + if year < 70 { 2000 } else { 1900 }, rest))
    })?;
    let day_first = Date::new(Some(year), second, first);
    if mark != '/' {
        return Some((day_first?, rest));
    }
    let date = Date::new(Some(year), first, second).or(day_first)?;
    Some((Date { is_slashed: true, ..date }, rest))
}

/// `Mar  1`, `01 Mar`, `Fri Mar  1`, `Fri 01 Mar 2024` or `Fri, 1 Mar 2024`.
fn named_date(text: &str) -> Option<(Date, &str)> {
    let weekday = WEEKDAYS.iter().find_map(|day| text.strip_prefix(day));
    let text = weekday.map_or(text, |rest| blanks(rest.strip_prefix(',').unwrap_or(rest)));
    let month = |text: &str| (1..).zip(MONTHS).find(|(_, name)| text.starts_with(name));
    let (month, day, rest) = if let Some((month, _)) = month(text) {
        let (day, rest) = digits(blanks(&text[3..]), 1, 2)?;
        (month, day, rest)
    } else {
        let (day, rest) = digits(text, 1, 2)?;
        let rest = blanks(rest);
        (month(rest)?.0, day, &rest[3..])
    };
    let (year, rest) = digits(blanks(rest), 4, 4).map_or((None, rest), |(y, rest)| (Some(y), rest));
    Some((Date::new(year, month, day)?, rest))
}

fn time_of_day(text: &str, is_dated: bool) -> Option<(i64, &str)> {
    let (mut hour, rest) = digits(text, 1, 2)?;
    // Some locales write 14.02.11, which alone could as well be a date.
    let mark = if is_dated && rest.starts_with('.') { '.' } else { ':' };
    let (minute, rest) = digits(rest.strip_prefix(mark)?, 2, 2)?;
    let (second, rest) = digits(rest.strip_prefix(mark)?, 2, 2)?;
    let (ms, mut rest) = milliseconds(rest);
    if let Some((half, after)) = blanks(rest).split_at_checked(2)
        && let Some(half) = ["AM", "PM"].iter().position(|name| name.eq_ignore_ascii_case(half))
        && ends_word(after)
        && hour <= 12
    {
        (hour, rest) = (hour % 12 + 12 * half as u32, after);
    }
    let seconds = i64::from(hour * 3600 + minute * 60 + second);
    (hour < 24 && minute < 60 && second <= 60).then_some((seconds * 1000 + ms, rest))
}

/// The zone that `text` starts with, and what follows it. A name such as CST has no one offset.
pub fn zone(text: &str) -> Option<(Option<i32>, &str)> {
    let signed = text.strip_prefix("UTC").filter(|rest| rest.starts_with(['+', '-']));
    if let Some(number) = signed.unwrap_or(text).strip_prefix(['+', '-']) {
        let (hours, minutes, rest) = match digits(number, 4, 4) {
            Some((both, rest)) => (both / 100, both % 100, rest),
            None => {
                let (hours, rest) = digits(number, 1, 2)?;
                let minutes = rest.strip_prefix(':').and_then(|rest| digits(rest, 2, 2));
                minutes.map_or((hours, 0, rest), |(minutes, rest)| (hours, minutes, rest))
            }
        };
        let sign = if signed.unwrap_or(text).starts_with('-') { -60 } else { 60 };
        let is_valid = hours <= 14 && minutes % 15 == 0 && minutes < 60 && ends_word(rest);
        return is_valid.then_some((Some(sign * (hours * 60 + minutes) as i32), rest));
    }
    let (name, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_uppercase).count());
    if name.is_empty() || !ends_word(rest) {
        return None;
    }
    let offset = ZONES.iter().find(|zone| zone.0 == name).map(|zone| zone.1 * 60);
    (offset.is_some() || AMBIGUOUS_ZONES.contains(&name)).then_some((offset, rest))
}

fn milliseconds(text: &str) -> (i64, &str) {
    let Some(part) = text.strip_prefix(['.', ',']) else { return (0, text) };
    match part.bytes().take_while(u8::is_ascii_digit).count() {
        0 => (0, text),
        length => {
            let padded = part[..length].bytes().chain(*b"00").take(3);
            (padded.fold(0, |sum, byte| sum * 10 + i64::from(byte - b'0')), &part[length..])
        }
    }
}

/// A whole run of `min` to `max` digits.
fn digits(text: &str, min: usize, max: usize) -> Option<(u32, &str)> {
    let length = text.bytes().take(max + 1).take_while(u8::is_ascii_digit).count();
    let (run, rest) = text.split_at(length);
    let value = run.bytes().fold(0, |sum, byte| sum * 10 + u32::from(byte - b'0'));
    (min..=max).contains(&length).then_some((value, rest))
}

fn blanks(text: &str) -> &str {
    text.trim_ascii_start()
}

fn ends_word(rest: &str) -> bool {
    !rest.as_bytes().first().is_some_and(u8::is_ascii_alphanumeric)
}
