//! Finds the message in a line of text, whatever `log_line_prefix` put before it.

use crate::cells::cells;
use crate::stamp::{self, Stamp};

const SEVERITIES: [&str; 19] = [
    "LOG",
    "STATEMENT",
    "DETAIL",
    "ERROR",
    "HINT",
    "WARNING",
    "FATAL",
    "CONTEXT",
    "NOTICE",
    "PANIC",
    "INFO",
    "QUERY",
    "LOCATION",
    "DEBUG",
    "DEBUG1",
    "DEBUG2",
    "DEBUG3",
    "DEBUG4",
    "DEBUG5",
];
/// A severity is not looked for beyond this.
const PREFIX_MAX: usize = 512;

/// The first line of an entry in the log.
pub struct Record<'a> {
    /// Whatever holds its time.
    pub prefix: &'a str,
    /// Whether its severity is `LOG`.
    pub is_log: bool,
    /// Whether it is laid out as only PostgreSQL does it.
    pub is_exact: bool,
    pub message: &'a str,
}

impl Record<'_> {
    /// The server's own time is better than that of whoever passed the line on.
    pub fn stamp(&self) -> Option<Stamp> {
        let prefix = self.prefix;
        let own = part(prefix).and_then(|(_, _, at)| stamp::parse(prefix[at..].trim_start()));
        let starts = prefix.match_indices([' ', '[', '<', '=', '|', '"']).map(|(at, _)| at + 1);
        let words = || [0].into_iter().chain(starts.clone()).map(|at| &prefix[at..]);
        let stamps = || words().filter_map(stamp::parse);
        let found = own.or_else(|| stamps().find(|found| found.0.offset.is_some()));
        let found = found.or_else(|| stamps().next()).or_else(|| words().find_map(stamp::epoch));
        let (stamp, rest) = found?;
        Some(Stamp { offset: stamp.offset.or(rest.starts_with(" UTC").then_some(0)), ..stamp })
    }

    /// The managed service whose fixed prefix this is.
    pub fn service(&self) -> Option<&'static str> {
        let (_, rest) = self.prefix.split_once(" UTC")?;
        let session = rest.strip_prefix('-').and_then(|rest| rest.strip_suffix('-'));
        let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if rest.starts_with(':') && rest.contains('@') && rest.ends_with("]:") {
            Some("Amazon RDS")
        } else {
            session?.split_once('.').filter(|(a, b)| is_hex(a) && is_hex(b)).map(|_| "Azure")
        }
    }
}

/// A line of stderr or syslog. The first severity decides, since any later one is quoted.
pub fn stderr(line: &str) -> Option<Record<'_>> {
    let bytes = &line.as_bytes()[..line.len().min(PREFIX_MAX)];
    let marked = memchr::memchr_iter(b':', bytes).find_map(|colon| {
        let (before, after) = (&line[..colon], &line[colon + 1..]);
        if !(after.is_empty() || after.starts_with(' ')) {
            return None;
        }
        let severity = SEVERITIES.iter().find(|name| before.ends_with(**name))?;
        Some(Record {
            prefix: &before[..colon - severity.len()],
            is_log: *severity == "LOG",
            is_exact: after.starts_with("  "),
            message: after.trim_ascii_start(),
        })
    });
    marked.or_else(|| {
        // People also paste the message alone, or after its time.
        let message = stamp::parse(line).map_or(line, |(_, rest)| rest).trim_ascii_start();
        let prefix = &line[..line.len() - message.len()];
        let record = Record { prefix, is_log: true, is_exact: false, message };
        super::message::is_end(message).then_some(record)
    })
}

/// The first line of a record of csvlog. The quotes of one that is itself quoted are doubled.
///
/// Every line of a log comes here. This takes 62 ns for a record of 361 bytes, and csv-core 148 ns.
pub fn csv(line: &str) -> Option<Record<'_>> {
    let bytes = line.as_bytes();
    let first = memchr::memchr(b',', &bytes[..bytes.len().min(36)])?;
    if first < 19 || bytes[4] != b'-' || !matches!(bytes.get(first + 1), Some(b',' | b'"')) {
        return None;
    }
    let mut is_quoted = false;
    let mut commas = memchr::memchr2_iter(b',', b'"', bytes).filter(|&at| {
        is_quoted ^= bytes[at] == b'"';
        bytes[at] == b',' && !is_quoted
    });
    let (severity, state, message) = (commas.nth(10)?, commas.next()?, commas.next()?);
    let text = line[message + 1..].strip_prefix('"').filter(|text| !text.starts_with('"'))?;
    (message - state == 6).then(|| Record {
        prefix: &line[..first],
        is_log: &line[severity + 1..state] == "LOG",
        is_exact: true,
        message: &text[..memchr::memchr(b'"', text.as_bytes()).unwrap_or(text.len())],
    })
}

/// The same, as a spreadsheet saves it. Inside a quoted field, SQL text could look like this.
pub fn resaved_csv(line: &str) -> Option<Record<'_>> {
    let bytes = line.trim_start_matches('"').as_bytes();
    let first = memchr::memchr3(b',', b';', b'\t', &bytes[..bytes.len().min(36)])?;
    if first < 19 || bytes[4] != b'-' {
        return None;
    }
    let mut cells = cells(line);
    let (prefix, process, severity) = (cells.next()?, cells.nth(2)?, cells.nth(7)?);
    let (state, message) = (cells.next()?, cells.next()?);
    let fits = process.parse::<u32>().is_ok() && SEVERITIES.contains(&severity) && state.len() == 5;
    fits.then_some(Record { prefix, is_log: severity == "LOG", is_exact: true, message })
}

/// From syslog's `postgres[45]: [8-2]`: what all parts of the message share, the number of this
/// part, and where its text starts.
pub fn part(line: &str) -> Option<(&str, u32, usize)> {
    let bytes = &line.as_bytes()[..line.len().min(PREFIX_MAX)];
    memchr::memchr_iter(b']', bytes).find_map(|close| {
        let digits = |end: usize| bytes[..end].iter().rposition(|byte| !byte.is_ascii_digit());
        let dash = digits(close).filter(|&at| bytes[at] == b'-')?;
        let open = digits(dash).filter(|&at| bytes[at] == b'[' && at + 1 < dash)?;
        let before = line[..open].strip_suffix(' ')?;
        let process = before.trim_end_matches([' ', '-']).rfind(' ').map_or(0, |at| at + 1);
        Some((&line[process..dash], line[dash + 1..close].parse().ok()?, close + 1))
    })
}

/// Whether a line has come through syslog, where other programs may write too.
pub fn is_syslog(line: &str) -> bool {
    let is_tagged = |key: &str| key.starts_with(char::is_alphabetic) || key.contains(" - ");
    part(line).is_some_and(|(key, ..)| is_tagged(key))
}
