//! Why a file cannot be read.

use std::io;

use unstall_core::Bytes;
use unstall_text::printable;

const CAPTURE: &str = "While the machine stalls, capture one of these:
  sudo unstall record -o stall.rec --duration 10m
  vmstat -t 1, beside iostat -xt 1
Afterwards, journalctl -k or the log of the program that waited may tell.";

/// A file that cannot be read, and why.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {problem}", printable(path))]
pub struct Error {
    /// As the user gave it.
    pub path: String,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It has no bytes, or no files.
    #[error("it is empty")]
    Empty,
    /// No format claimed any of it.
    #[error("nothing in it is in a known format, as UTF-8 or UTF-16. {CAPTURE}")]
    Unknown,
    /// A line is longer than [`LINE_MAX`](crate::Options::LINE_MAX).
    #[error("line {0} is longer than the limit of {max}", max = crate::Options::LINE_MAX)]
    LongLine(u64),
    /// It unpacks to more than this.
    #[error("it unpacks to more than the limit of {0}; raise that with --max-size")]
    TooLarge(Bytes),
    /// It is in a known format, and this phrase says what stands in the way.
    #[error("{0}")]
    Invalid(String),
}
