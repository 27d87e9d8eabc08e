//! Undoes what terminals, mail and web pages do to a line. Pure.

use crate::format::Line;
use crate::stamp::{self, Stamp};

/// Those whose command lines tell how to read their output, or that a new output starts.
const PROGRAMS: &[&str] = &[
    "cat",
    "dmesg",
    "dool",
    "dstat",
    "egrep",
    "for",
    "grep",
    "head",
    "iostat",
    "iotop",
    "journalctl",
    "nfsiostat",
    "pidstat",
    "psql",
    "sadf",
    "sar",
    "sysctl",
    "tail",
    "top",
    "vmstat",
    "watch",
    "while",
    "zpool",
];

/// No label before a line is longer.
const LABEL_MAX: usize = 256;

/// `raw` without quoting, a label, control sequences or odd blanks. It is copied to `spare` only if
/// need be.
pub fn clean<'a>(raw: &'a str, spare: &'a mut String) -> &'a str {
    let is_plain = raw.bytes().fold(true, |all, byte| all & matches!(byte, b'\t' | b' '..=b'~'));
    let mut text = if is_plain { raw } else { scrub(raw, spare) };
    while let Some(rest) = text.trim_ascii_start().strip_prefix('>') {
        text = rest.strip_prefix(' ').unwrap_or(rest);
    }
    without_label(text).unwrap_or(text).trim_ascii_end()
}

/// A line of a log without what grep, pdsh, `docker compose` or `kubectl --prefix` put before it.
///
/// A label goes only where a date or the kernel's uptime follows. Elsewhere it may be what names a
/// value, or tell the tables of two hosts apart.
fn without_label(text: &str) -> Option<&str> {
    // With a quote or an equals sign it is no name, but a field whose value may be SQL text.
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-:[]".contains(byte);
    let (first, rest) = text.split_at(text.bytes().take(LABEL_MAX).take_while(is_name).count());
    // In capitals it is a severity, which SQL text may follow too.
    if !first.bytes().any(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) {
        return None;
    }
    let is_set_off = first.ends_with(':') || first.starts_with("[pod/");
    let is_service = first.starts_with(char::is_alphabetic);
    let piped = || rest.trim_ascii_start().strip_prefix("| ").filter(|_| is_service);
    let spaced = rest.strip_prefix(' ').filter(|_| is_set_off).or_else(piped);
    let marks = memchr::memchr2_iter(b':', b'-', first.as_bytes());
    let found = marks.map(|at| &text[at + 1..]).chain(spaced).find(|rest| starts_entry(rest));
    found.filter(|_| !starts_entry(text))
}

/// Whether `text` is a message after a date and a time, or after `[ 5000.123456]`.
fn starts_entry(text: &str) -> bool {
    let inner = text.strip_prefix('[');
    let uptime = inner.and_then(|inner| inner.trim_ascii_start().split_once('.'));
    let is_uptime = uptime.is_some_and(|(seconds, rest)| {
        seconds.parse::<u32>().is_ok() && rest.as_bytes().get(6) == Some(&b']')
    });
    is_uptime
        || stamp::parse(inner.unwrap_or(text)).is_some_and(|(stamp, rest)| {
            stamp.date.is_some() && !rest.trim_matches([' ', '|']).is_empty()
        })
}

fn scrub<'a>(raw: &str, spare: &'a mut String) -> &'a str {
    spare.clear();
    let mut letters = raw.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\x1b' => drop(match letters.next() {
                Some('[') => letters.find(|end| ('@'..='~').contains(end)),
                Some(']') => letters.find(|end| matches!(end, '\x07' | '\\')),
                Some('(') => letters.next(),
                _ => None,
            }),
            '\t' => spare.push('\t'),
            '\u{feff}' | '\u{200b}' => {}
            _ if letter.is_control() => {}
            _ if letter.is_whitespace() => spare.push(' '),
            _ => spare.push(letter),
        }
    }
    spare
}

/// Splits off the stamp that a clean line starts with, bare or in brackets.
pub fn split(number: u64, full: &str) -> Line<'_> {
    let text = full.trim_ascii_start();
    let inner = text.strip_prefix('[');
    let start = inner.unwrap_or(text);
    let epoch = || stamp::epoch(start).filter(|(_, rest)| !rest.starts_with([';', ',']));
    let Some((stamp, rest)) = stamp::parse(start).or_else(epoch) else {
        return Line { number, full, stamp: None, text };
    };
    let rest = rest.strip_prefix(']').filter(|_| inner.is_some()).unwrap_or(rest);
    let rest = rest.strip_prefix(": ").or(rest.strip_prefix(" | ")).unwrap_or(rest);
    Line { number, full, stamp: Some(stamp), text: rest.trim_ascii_start() }
}

/// The time of a line that only separates rounds of a loop: `TS 1700000000`, `=== 14:02:11 ===`,
/// `zzz ***Fri Mar 1 14:02:11 UTC 2024`, or `date` in another language, whose day is not read.
pub fn separator(text: &str) -> Option<Stamp> {
    let is_rule = |letter| matches!(letter, '=' | '-' | '*' | '#' | ' ');
    if let Some(rest) = text.strip_prefix("TS ") {
        return stamp::epoch(rest).map(|found| found.0);
    }
    let bare = text.strip_prefix("zzz").unwrap_or(text).trim_matches(is_rule);
    if let Some((stamp, "")) = stamp::parse(bare).or_else(|| stamp::epoch(bare)) {
        return Some(stamp);
    }
    let words = || bare.split_ascii_whitespace();
    let is_year = |word: &str| word.parse().is_ok_and(|year: u16| (1990..2100).contains(&year));
    if bare.len() > 48 || !(5..=6).contains(&words().count()) || !words().any(is_year) {
        return None;
    }
    let mut times = words().skip(3).filter_map(stamp::parse);
    times.find(|found| found.1.is_empty()).map(|found| found.0).filter(|_| !bare.contains(": "))
}

/// The words of the command in `text`: after a prompt, in quotes, or alone on the line.
pub fn command(text: &str) -> Option<Vec<&str>> {
    let is_mark = |letter| matches!(letter, '$' | '#' | '%' | '>' | '❯' | '`' | '"' | '\'');
    let starts = text.match_indices(is_mark).take(8).map(|(at, mark)| (at + mark.len(), mark));
    [(0, "")].into_iter().chain(starts).find_map(|(at, mark)| {
        let rest = &text[at..];
        let rest = if matches!(mark, "`" | "\"" | "'") { rest.split(mark).next()? } else { rest };
        let is_wrapper = |word: &&str| matches!(*word, "sudo" | "env") || word.contains('=');
        let mut words = rest.split_ascii_whitespace().skip_while(is_wrapper);
        let program = words.next()?.rsplit('/').next().filter(|name| PROGRAMS.contains(name))?;
        let words = words.map(|word| word.trim_end_matches([';', ':']));
        Some([program].into_iter().chain(words).collect())
    })
}
