//! The messages that matter, as each version words them.

use std::time::Duration;

use unstall_core::Bytes;
use unstall_timeline::{Checkpoint, Database, Trigger};

use crate::number::decimal;

/// Quicker statements say nothing of a stall.
const SLOW: Duration = Duration::from_secs(1);
/// No phase lasts this many seconds.
const SECONDS_MAX: f64 = 1e7;
/// The words of a checkpoint's last message that hold no figure.
const WORDS: &str = "wrote buffers SLRU WAL transaction log file(s) added removed recycled s sync \
    kB redo";

type Version = (u16, u16);

/// What each version added to that message, and the last version without it. Newest first.
const ADDITIONS: [(&str, Version, Version); 5] = [
    ("SLRU", (18, 0), (17, 0)),
    ("lsn=", (16, 0), (15, 0)),
    ("WAL file", (10, 0), (9, 6)),
    ("distance=", (9, 5), (9, 4)),
    ("files=", (9, 1), (9, 0)),
];

/// Without the SQLSTATE that `log_error_verbosity = verbose` puts first.
pub fn without_code(text: &str) -> &str {
    text.strip_prefix("00000: ").unwrap_or(text)
}

fn subject(text: &str) -> Option<&str> {
    text.strip_prefix("checkpoint").or_else(|| text.strip_prefix("restartpoint"))
}

pub fn is_known(text: &str) -> bool {
    let text = without_code(text);
    is_end(text) || start(text).is_some() || too_frequent(text).or(slow_statement(text)).is_some()
}

/// Whether the line was wrapped before it could be told what it says.
pub fn is_cut_short(text: &str) -> bool {
    text.is_empty()
        || subject(text).is_some_and(|rest| {
            matches!(rest, "" | " starting:")
                || "s are occurring too frequently".starts_with(rest)
                || rest.starts_with("s are occurring") && !rest.contains("second")
        })
}

pub fn is_end(text: &str) -> bool {
    subject(text).is_some_and(|rest| rest.starts_with(" complete:"))
}

/// Whether `more` is the wrapped rest of the message that begins with `text`.
pub fn continues(text: &str, more: &str) -> bool {
    let words = || more.split_whitespace().map(|word| word.trim_end_matches([',', ';']));
    let is_word = |word: &str| WORDS.split(' ').any(|known| known == word);
    let keys = "write sync total files longest average distance estimate lsn";
    let is_pair = |word: &str| {
        word.split_once('=').is_some_and(|(key, _)| keys.split(' ').any(|known| known == key))
    };
    let is_figure = |word: &str| decimal(word.trim_matches(['(', '%', ')'])).is_some();
    text.len() < super::MESSAGE_MAX
        && words().all(|word| is_word(word) || is_pair(word) || is_figure(word))
        && !words().all(is_figure)
}

pub fn slow_statement(text: &str) -> Option<Duration> {
    let rest = text.strip_prefix("duration: ")?;
    let (figure, unit) = rest.split_at(rest.bytes().position(|byte| byte == b' ')?);
    let took = seconds(decimal(figure)? / 1e3)?;
    (took >= SLOW && unit.starts_with(" ms")).then_some(took)
}

pub fn too_frequent(text: &str) -> Option<Duration> {
    let rest = text.strip_prefix("checkpoints are occurring too frequently (")?;
    seconds(decimal(rest.split(' ').next()?)?)
}

pub fn start(text: &str) -> Option<Trigger> {
    subject(text)?.strip_prefix(" starting:").map(trigger)
}

fn trigger(flags: &str) -> Trigger {
    let has = |flag| flags.split([' ', ':']).any(|word| word == flag);
    if has("wal") || has("xlog") {
        Trigger::Wal
    } else if has("time") {
        Trigger::Time
    } else {
        Trigger::Demand
    }
}

fn seconds(value: f64) -> Option<Duration> {
    (0.0..SECONDS_MAX).contains(&value).then(|| Duration::from_micros((value * 1e6).round() as u64))
}

/// A message for which [`is_end`] holds.
pub fn end(text: &str) -> Option<Checkpoint> {
    // The unit or mark after a figure shows that it was not cut off.
    let figure =
        |key: &str| decimal(text.split_once(key)?.1.split_once(' ')?.0.trim_end_matches(','));
    let count = |key| figure(key).filter(|count| *count >= 0.0).map(|count| count as u64);
    let time = |key| seconds(figure(key)?);
    let flags = text.split_once("complete:")?.1.split_once("wrote ")?.0.trim();
    let (write, sync, total) = (time("write=")?, time("sync=")?, time("total=")?);
    (write.max(sync) <= total + Duration::from_secs(1)).then_some(Checkpoint {
        is_restartpoint: text.starts_with("restartpoint"),
        trigger: (!flags.is_empty()).then(|| trigger(flags)),
        buffers: count("wrote ")?,
        write,
        sync,
        total,
        files: count("files="),
        longest: time("longest="),
        distance: count("distance=").map(|kib| Bytes(kib.saturating_mul(1024))),
    })
}

/// Notes which versions word a checkpoint's last message so. After an upgrade the newer counts.
pub fn narrow_version(text: &str, database: &mut Database) {
    let newest = ADDITIONS.iter().position(|(sign, ..)| text.contains(sign));
    let oldest = newest.map_or((8, 3), |at| ADDITIONS[at].1);
    let lacking = newest.unwrap_or(ADDITIONS.len()).checked_sub(1);
    if database.version_min.is_none_or(|known| known <= oldest) {
        database.version_min = Some(oldest);
        database.version_max = lacking.map(|at| ADDITIONS[at].2);
    }
}
