//! What the user can say in place of an assumption.

use std::str::FromStr;
use std::time::Duration;

use unstall_core::Bytes;

use crate::stamp::{self, Date};

/// Each field is named after its flag.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// `--interval`: the time between rows that have no timestamps.
    pub interval: Option<Duration>,
    /// `--unit`: what vmstat's memory and swap columns count.
    pub unit: Option<Bytes>,
    /// `--page-size`: what /proc/vmstat counts in.
    pub page_size: Option<Bytes>,
    /// `--zone`: the zone of times that name none.
    pub zone: Option<Zone>,
    /// `--date`: the first day of times that have no date, or no year.
    pub date: Option<Date>,
    /// `--date-order`: how to read `01/02/24`.
    pub date_order: Option<DateOrder>,
    /// `--max-size`: the most that one compressed file may unpack to.
    pub max_size: Option<Bytes>,
}

impl Options {
    /// The longest line that is read.
    pub const LINE_MAX: Bytes = Bytes::mib(16);
    /// The default of `max_size`.
    pub const SIZE_MAX: Bytes = Bytes::mib(16 << 10);
}

/// Local time minus UTC, in seconds. Parses from `UTC`, `+02:00`, `-0500` or `CEST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone(pub i32);

impl FromStr for Zone {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match stamp::zone(&text.to_ascii_uppercase()) {
            Some((Some(offset), "")) => Ok(Self(offset)),
            _ => Err("expected UTC or an offset from it, such as +02:00"),
        }
    }
}

/// Which comes first in a date such as `01/02/24`. Parses from `mdy` or `dmy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// The month.
    MonthFirst,
    /// The day.
    DayFirst,
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "mdy" => Ok(Self::MonthFirst),
            "dmy" => Ok(Self::DayFirst),
            _ => Err("expected mdy or dmy"),
        }
    }
}
