//! jsonlog, and the envelopes of CloudNativePG, Cloud SQL and Azure.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::Value;

use super::record::{self, Record};

const CLOUD_SQL: &str = "Cloud SQL";

/// What marks a line as an entry, and the service that writes such lines.
static MARKS: LazyLock<[(Finder, Option<&str>); 3]> = LazyLock::new(|| {
    [
        (Finder::new("\"error_severity\""), None),
        (Finder::new("cloudsql.googleapis.com%2Fpostgres"), Some(CLOUD_SQL)),
        (Finder::new("\"PostgreSQLLogs\""), Some("Azure")),
    ]
});
static POINT: LazyLock<Finder> = LazyLock::new(|| Finder::new("point"));
static DURATION: LazyLock<Finder> = LazyLock::new(|| Finder::new("duration: "));

/// What a line of JSON has said.
#[derive(Default)]
pub struct Entry {
    /// Whether the line ends an entry.
    pub is_whole: bool,
    pub service: Option<&'static str>,
    time: String,
    severity: Option<String>,
    message: String,
}

impl Entry {
    /// Its record, if that may be of interest.
    pub fn record(&self) -> Option<Record<'_>> {
        let (prefix, message) = (self.time.as_str(), self.message.as_str());
        if message.is_empty() {
            return None;
        }
        // Services wrap a whole line of stderr, or only its message.
        let is_log = self.severity.as_deref() == Some("LOG");
        let is_bare = self.service.is_none() || super::message::is_known(message);
        if is_bare && self.severity.is_some() {
            return Some(Record { prefix, is_log, is_exact: true, message });
        }
        let inner = record::stderr(message).filter(|_| !message.starts_with('\t'))?;
        Some(Record {
            prefix: if inner.stamp().is_some() { inner.prefix } else { prefix },
            ..inner
        })
    }
}

/// Reads entries of one line each, and those that `gcloud` spreads over many.
#[derive(Default)]
pub struct Reader {
    is_spread: bool,
    payload: String,
}

fn mark(line: &str) -> Option<Option<&'static str>> {
    MARKS.iter().find(|(mark, _)| mark.find(line.as_bytes()).is_some()).map(|mark| mark.1)
}

pub fn is_record(line: &str) -> bool {
    line.starts_with('{') && mark(line).is_some()
}

/// Most entries can be passed over without being parsed.
fn may_matter(line: &[u8]) -> bool {
    let is_long = |at: usize| {
        let figure = line.get(at + DURATION.needle().len()..).and_then(|rest| rest.get(..4));
        figure.is_some_and(|figure| figure.iter().all(u8::is_ascii_digit))
    };
    POINT.find(line).is_some() || DURATION.find(line).is_some_and(is_long)
}

impl Reader {
    /// `None` if the line is not part of such a log.
    pub fn read(&mut self, line: &str) -> Option<Entry> {
        if !line.starts_with('{') || line.len() == 1 {
            return self.read_spread(line);
        }
        let service = mark(line)?;
        let entry = Entry { is_whole: true, service, ..Entry::default() };
        if !may_matter(line.as_bytes()) {
            return line.ends_with(['}', ',']).then_some(entry);
        }
        let outer: Value = serde_json::from_str(line.trim_end_matches(',')).ok()?;
        let inner = outer.get("record").or(outer.get("properties")).unwrap_or(&outer);
        let field = |names: &[&str]| {
            let mut values = [inner, &outer].into_iter();
            values.find_map(|value| names.iter().find_map(|name| value.get(name)?.as_str()))
        };
        Some(Entry {
            time: field(&["log_time", "timestamp", "time"]).unwrap_or_default().into(),
            severity: field(&["error_severity", "errorLevel"]).map(Into::into),
            message: field(&["message", "textPayload"]).unwrap_or_default().into(),
            ..entry
        })
    }

    /// Keys come in alphabetical order, so the log's name and the text come before the time.
    fn read_spread(&mut self, line: &str) -> Option<Entry> {
        self.is_spread |= line.starts_with("\"logName\"") && mark(line) == Some(Some(CLOUD_SQL));
        if !self.is_spread || !line.starts_with(['"', '{', '}', ']']) {
            return None;
        }
        let value = |key: &str| {
            serde_json::from_str::<String>(line.strip_prefix(key)?.trim_end_matches(',')).ok()
        };
        if let Some(payload) = value("\"textPayload\":") {
            self.payload = payload;
        }
        Some(value("\"timestamp\":").map_or_else(Entry::default, |time| {
            let message = std::mem::take(&mut self.payload);
            Entry { is_whole: true, service: Some(CLOUD_SQL), time, severity: None, message }
        }))
    }
}
