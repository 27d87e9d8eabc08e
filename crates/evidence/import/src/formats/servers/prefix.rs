//! What stands around a message: times, syslog's tag, and the fields of JSON or logfmt. Pure.

use crate::format::Line;
use crate::stamp::{self, DAY, Stamp};

/// Prefixes are not looked for beyond this.
const HEAD_MAX: usize = 512;

/// As much of `text` as its prefixes can take up.
pub fn head(text: &str) -> &str {
    &text[..text.floor_char_boundary(HEAD_MAX)]
}

/// `text` from each place on where a word or a value starts.
fn starts(text: &str) -> impl Iterator<Item = &str> {
    let marks = text.bytes().enumerate().filter(|(_, byte)| b" \t[\"=|>:,-".contains(byte));
    [text].into_iter().chain(marks.map(|(at, _)| &text[at + 1..]))
}

/// What follows `"name":` or `name=`, from its value on. The quotes may be escaped or doubled.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.match_indices(name).find_map(|(at, _)| {
        let (before, rest) = (&text[..at], text[at + name.len()..].trim_start_matches('\\'));
        let json = rest.strip_prefix("\":").or(rest.strip_prefix("\"\":"));
        let json = json.filter(|_| before.ends_with('"'));
        let logfmt = rest.strip_prefix('=').filter(|_| before.is_empty() || before.ends_with(' '));
        Some(json.or(logfmt)?.trim_start_matches([' ', '\\', '"']))
    })
}

/// The whole number that `text` starts with, and what follows it.
pub fn id(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, rest))
}

/// `Some` for a line of syslog from one of `names`, with the process's id if it is given.
pub fn tag(line: &Line, names: &[&str]) -> Option<Option<u32>> {
    let mut words = line.stamp.map(|_| line.text.split_ascii_whitespace())?;
    words.next().filter(|host| !host.ends_with(':'))?;
    let tag = words.next()?.strip_suffix(':')?;
    let (name, pid) = tag.split_once('[').unwrap_or((tag, ""));
    names.contains(&name).then(|| id(pid).map(|found| found.0))
}

/// CockroachDB's `W240301 14:02:11.123456`. It is in UTC, whatever the machine's zone.
pub fn crdb_stamp(text: &str) -> Option<(Stamp, &str)> {
    let day = text.strip_prefix(['I', 'W', 'E', 'F']);
    let (stamp, rest) = stamp::terse(day.filter(|day| day.as_bytes().get(6) == Some(&b' '))?)?;
    // With the option `timezone`, hours, minutes and seconds from UTC follow.
    let zone = rest.get(..5).filter(|_| rest.starts_with(['+', '-'])).and_then(stamp::zone);
    match zone {
        Some((offset, _)) => Some((Stamp { offset, ..stamp }, rest)),
        None => Some((Stamp::from_epoch(stamp.date?.days(0) * DAY + stamp.of_day), rest)),
    }
}

/// Seconds since 1970 or, as Valkey may give it, milliseconds.
pub fn epoch(text: &str) -> Option<(Stamp, &str)> {
    stamp::epoch(text).or_else(|| {
        let (seconds, _) = stamp::epoch(text.get(..10)?)?;
        let (ms, rest) = id(&text[10..]).filter(|(_, rest)| rest.len() + 13 == text.len())?;
        Some((Stamp::from_epoch(seconds.of_day + i64::from(ms)), rest))
    })
}

/// The first stamp in `text`, and what follows it.
fn next_stamp(text: &str) -> Option<(Stamp, &str)> {
    starts(text).find_map(|word| {
        let terse = || stamp::terse(word).filter(|_| word.as_bytes().get(6) == Some(&b' '));
        // A number alone is a time only at the start, or before Valkey's mark of a notice.
        let count = || epoch(word).filter(|(_, rest)| word == text || rest.starts_with(" * "));
        stamp::parse(word).or_else(|| crdb_stamp(word)).or_else(terse).or_else(count)
    })
}

/// Whether a line has a date and a time, as only the start of an entry has.
pub fn is_dated(line: &str) -> bool {
    next_stamp(head(line)).is_some_and(|(stamp, _)| stamp.date.is_some())
}

/// The time of `line`, whose message follows `before`.
///
/// Both the program and whoever passed the line on may have stamped it. The stamp that says most
/// is taken, and of two that say as much the program's, which is the second.
pub fn stamp(before: &str, line: &str) -> Option<Stamp> {
    let first = next_stamp(head(before));
    let second = first.and_then(|(_, rest)| next_stamp(head(rest)));
    let named = ["time", "t", "timestamp", "ts"].into_iter().filter_map(|name| {
        let value = field(line, name)?;
        stamp::parse(value).or_else(|| epoch(value)).map(|found| found.0)
    });
    let all = first.into_iter().chain(second).map(|found| found.0).chain(named);
    all.max_by_key(|it| (it.offset.is_some(), it.date.map(|date| date.year.is_some())))
}
