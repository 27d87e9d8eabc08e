//! vmstat's columns: which there are, and what a row holds in them. Pure.

use crate::stamp::{self, Stamp};

/// Every heading of procps and FreeBSD, but for FreeBSD's disks.
const HEADINGS: &[&str] = &[
    "r", "b", "w", "swpd", "free", "buff", "cache", "inact", "active", "si", "so", "bi", "bo",
    "in", "cs", "us", "sy", "id", "wa", "st", "gu", "avm", "fre", "flt", "re", "pi", "po", "fr",
    "sr",
];
const USUAL: &str = "r b swpd free buff cache si so bi bo in cs us sy id wa st gu";
const COLUMNS_MAX: usize = 64;

/// The columns of a table.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// A disk's name is an empty one.
    names: Vec<&'static str>,
    /// The offset of the zone that heads the column of times.
    offset: Option<i32>,
    /// Whether rows end in a time.
    pub is_timed: bool,
}

/// The numbers of one row, and its time.
pub struct Row {
    values: [u64; COLUMNS_MAX],
    count: usize,
    pub stamp: Option<Stamp>,
}

/// Whether `text` is the line above the headings, or a piece of it.
pub fn is_banner(text: &str) -> bool {
    let groups = ["procs", "memory", "swap", "io", "system", "cpu", "timestamp"];
    let bsd = ["page", "disk", "disks", "faults"];
    let words = || text.split(['-', ' ', '\t']).filter(|word| !word.is_empty());
    let is_framed = |word: &&str| {
        word.starts_with('-') && word.ends_with('-') && word.contains(char::is_alphabetic)
    };
    // In any language, the groups' names stand among dashes.
    text.split_ascii_whitespace().skip(1).all(|word| word.contains('-'))
        && text.split_ascii_whitespace().take(8).filter(is_framed).count() >= 3
        || words().all(|word| groups.contains(&word) || bsd.contains(&word))
            && (words().count() > 1 || (words().count() == 1 && text.contains("--")))
}

impl Layout {
    /// From the line of headings.
    pub fn parse(text: &str) -> Option<Self> {
        if !text.split_ascii_whitespace().take(2).eq(["r", "b"]) {
            return None;
        }
        let mut layout = Self::default();
        (layout.extend(text) && layout.has("id")).then_some(layout)
    }

    /// From headings that have been translated, which leaves them in their usual order.
    pub fn translated(text: &str) -> Option<Self> {
        let mut words: Vec<_> = text.split_ascii_whitespace().collect();
        let zone = words.pop_if(|word| is_zone(word));
        let is_english = words.contains(&"free") || words.contains(&"fre");
        let is_heading = |word: &&str| word.len() < 16 && !word.contains(['-', ':']);
        (!is_english && words.iter().all(is_heading) && (16..=18).contains(&words.len())).then(
            || Self {
                names: USUAL.split(' ').take(words.len()).collect(),
                offset: zone.and_then(stamp::zone).and_then(|zone| zone.0),
                is_timed: zone.is_some(),
            },
        )
    }

    /// Adds the headings in `text`, if that is all it holds.
    pub fn extend(&mut self, text: &str) -> bool {
        let mut wider = self.clone();
        for word in text.split_ascii_whitespace() {
            if word == "w" && wider.has("id") {
                // Half of `wa`.
                return false;
            } else if let Some(name) = HEADINGS.iter().find(|name| **name == word) {
                wider.names.push(name);
            } else if wider.has("sr") && !wider.has("in") {
                wider.names.push("");
            } else if wider.has("id") && !wider.is_timed && is_zone(word) {
                (wider.is_timed, wider.offset) = (true, stamp::zone(word).and_then(|zone| zone.0));
            } else {
                return false;
            }
        }
        *self = wider;
        true
    }

    /// The layout of procps that `row` fits, judged by its width and by processor time adding up.
    pub fn guess(row: &Row) -> Option<Self> {
        if !(16..=18).contains(&row.count) {
            return None;
        }
        let names = USUAL.split(' ').take(row.count).collect();
        let layout = Self { names, offset: None, is_timed: row.stamp.is_some() };
        layout.adds_up(row).then_some(layout)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(&name)
    }

    pub fn fits(&self, row: &Row) -> bool {
        row.count == self.names.len() && (row.stamp.is_some() || !self.is_timed)
    }

    /// The value under `name`. FreeBSD has two `sy`, and the processors' is the last.
    pub fn get(&self, row: &Row, name: &str) -> Option<u64> {
        row.values.get(self.names.iter().rposition(|column| *column == name)?).copied()
    }

    /// Whether the shares of processor time come to about 100.
    pub fn adds_up(&self, row: &Row) -> bool {
        let shares = ["us", "sy", "id", "wa", "st", "gu"].map(|name| self.get(row, name));
        let sum = shares.into_iter().flatten().fold(0, u64::saturating_add);
        // Some versions count a guest's time in `us` as well.
        sum >= 90 && sum.saturating_sub(shares[5].unwrap_or(0)) <= 110
    }

    /// The time at the end of `row`, in the zone of its heading.
    pub fn stamp(&self, row: &Row) -> Option<Stamp> {
        row.stamp.map(|stamp| Stamp { offset: stamp.offset.or(self.offset), ..stamp })
    }
}

fn is_zone(word: &str) -> bool {
    let is_name = (3..=5).contains(&word.len()) && word.bytes().all(|b| b.is_ascii_uppercase());
    is_name || stamp::zone(word).is_some()
}

impl Row {
    /// From numbers, perhaps followed by a time.
    pub fn parse(mut text: &str) -> Option<Self> {
        let mut row = Self { values: [0; COLUMNS_MAX], count: 0, stamp: None };
        while !text.is_empty() {
            let end = text.bytes().position(|byte| byte.is_ascii_whitespace());
            let (word, rest) = text.split_at(end.unwrap_or(text.len()));
            let Some(value) = value(word) else {
                row.stamp = Some(stamp::parse(text).filter(|found| found.1.is_empty())?.0);
                break;
            };
            *row.values.get_mut(row.count)? = value;
            row.count += 1;
            text = rest.trim_ascii_start();
        }
        Some(row)
    }
}

/// A negative number is a counter that wrapped, and comes out as impossibly large.
fn value(word: &str) -> Option<u64> {
    word.parse().ok().or_else(|| {
        let (digits, scale) = match word.strip_suffix(['K', 'k', 'M', 'G', 'T']) {
            Some(digits) => (digits, 1000.0),
            None => (word.starts_with('-').then_some(word)?, 1.0),
        };
        // FreeBSD abbreviates only columns that are not used, so the scale need not be exact.
        let number = crate::number::decimal(digits)? * scale;
        Some(if number < 0.0 { u64::MAX } else { number as u64 })
    })
}
