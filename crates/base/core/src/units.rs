//! Sizes, speeds and shares: their arithmetic, and how people write them.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::str::FromStr;
use std::time::Duration;

/// An amount of data. Arithmetic saturates at zero and at the maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Bytes(pub u64);

impl Bytes {
    /// No data.
    pub const ZERO: Self = Self(0);

    /// `n` times 1024 bytes.
    pub const fn kib(n: u64) -> Self {
        Self(n.saturating_mul(1 << 10))
    }

    /// `n` times 1024 KiB.
    pub const fn mib(n: u64) -> Self {
        Self(n.saturating_mul(1 << 20))
    }

    /// This amount times `factor`, rounded down.
    pub fn scale(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor) as u64)
    }

    /// The speed of moving this much in `time`, or `None` if no time passed.
    pub fn per(self, time: Duration) -> Option<Rate> {
        (!time.is_zero()).then(|| Rate((self.0 as f64 / time.as_secs_f64()) as u64))
    }
}

impl Add for Bytes {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Bytes {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Bytes {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(iter: I) -> Self {
        iter.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut value = self.0 as f64;
        let mut unit = "B";
        for larger in ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"] {
            if value < 1023.5 {
                break;
            }
            value /= 1024.0;
            unit = larger;
        }
        let decimals = usize::from(value < 9.95 && unit != "B");
        f.pad(&format!("{value:.decimals$} {unit}"))
    }
}

impl FromStr for Bytes {
    type Err = ParseError;

    /// Reads `4096`, `64K`, `1.5G`, `64MB` or `64MiB`. Every unit is binary.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let error = || ParseError::new(text, "a size such as 512K, 64M or 1.5G");
        let (number, unit) = number_and_unit(text).ok_or_else(error)?;
        let shift = match unit.to_ascii_lowercase().as_str() {
            "" | "b" => 0,
            "k" | "kb" | "kib" => 10,
            "m" | "mb" | "mib" => 20,
            "g" | "gb" | "gib" => 30,
            "t" | "tb" | "tib" => 40,
            _ => return Err(error()),
        };
        let bytes = number * (1u64 << shift) as f64;
        if bytes < u64::MAX as f64 { Ok(Self(bytes as u64)) } else { Err(error()) }
    }
}

/// A speed in bytes per second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Rate(pub u64);

impl Rate {
    /// `n` MiB per second.
    pub const fn mib_per_s(n: u64) -> Self {
        Self(Bytes::mib(n).0)
    }

    /// The data moved in `time`.
    pub fn over(self, time: Duration) -> Bytes {
        Bytes(self.0).scale(time.as_secs_f64())
    }

    /// The time needed to move `bytes`; [`Duration::MAX`] at a speed of zero.
    pub fn time_for(self, bytes: Bytes) -> Duration {
        if bytes == Bytes::ZERO {
            return Duration::ZERO;
        }
        Duration::try_from_secs_f64(bytes.0 as f64 / self.0 as f64).unwrap_or(Duration::MAX)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/s", Bytes(self.0)))
    }
}

impl FromStr for Rate {
    type Err = ParseError;

    /// Reads a size above zero, with or without `/s`.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let size = text.trim();
        match size.strip_suffix("/s").unwrap_or(size).parse() {
            Ok(Bytes(bytes)) if bytes > 0 => Ok(Self(bytes)),
            _ => Err(ParseError::new(text, "a speed above zero, such as 20M or 1G/s")),
        }
    }
}

/// A part of a device's time, from 1% to 100%.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Share(f64);

impl Share {
    /// The share as a number from 0.01 to 1.
    pub fn fraction(self) -> f64 {
        self.0
    }
}

impl FromStr for Share {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match number_and_unit(text) {
            Some((percent, "%")) if (1.0..=100.0).contains(&percent) => Ok(Self(percent / 100.0)),
            _ => Err(ParseError::new(text, "a percentage from 1% to 100%")),
        }
    }
}

/// Reads `250ms`, `1.5s`, `10m`, `2h` or `7d`. The unit is required.
pub fn parse_duration(text: &str) -> Result<Duration, ParseError> {
    let error = || ParseError::new(text, "a duration with its unit, such as 250ms, 2s or 10m");
    let (number, unit) = number_and_unit(text).ok_or_else(error)?;
    let seconds = match unit {
        "us" => 1e-6,
        "ms" => 1e-3,
        "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        "d" => 86400.0,
        _ => return Err(error()),
    };
    Duration::try_from_secs_f64(number * seconds).map_err(|_| error())
}

fn number_and_unit(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(end);
    Some((number.parse().ok()?, unit.trim_start()))
}

/// Text that is not the kind of value that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.to_owned(), expected }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_however_they_are_spelled() {
        for text in ["64M", "64m", "64MB", "64MiB", " 64 MiB ", "65536K", "0.0625G", "67108864"] {
            assert_eq!(text.parse(), Ok(Bytes::mib(64)), "{text}");
        }
    }

    #[test]
    fn bad_values_are_quoted_in_the_error() {
        for text in ["", "M", "-1M", "1,5G", "1X", "1e3", "99999999999T", "1.2.3"] {
            let error = text.parse::<Bytes>().unwrap_err().to_string();
            assert!(error.starts_with(&format!("{text:?} is not a size")), "{error}");
        }
        assert!("0".parse::<Rate>().is_err());
        assert!("50".parse::<Share>().is_err());
        assert!("101%".parse::<Share>().is_err());
        assert!(parse_duration("5").is_err());
        assert!(parse_duration(&format!("{}d", "9".repeat(30))).is_err());
    }

    #[test]
    fn durations_speeds_and_shares_parse() {
        assert_eq!(parse_duration("250ms"), Ok(Duration::from_millis(250)));
        assert_eq!(parse_duration("1.5m"), Ok(Duration::from_secs(90)));
        assert_eq!("20M/s".parse(), Ok(Rate::mib_per_s(20)));
        assert_eq!("50%".parse().map(Share::fraction), Ok(0.5));
    }

    #[test]
    fn sizes_print_with_two_to_four_digits() {
        let shown = [0, 1023, 1024, 10_188, 10_189, (1 << 20) - 1, u64::MAX]
            .map(|bytes| Bytes(bytes).to_string());
        assert_eq!(shown, ["0 B", "1023 B", "1.0 KiB", "9.9 KiB", "10 KiB", "1.0 MiB", "16 EiB"]);
    }

    #[test]
    fn nothing_divides_by_zero() {
        assert_eq!(Bytes(1).per(Duration::ZERO), None);
        assert_eq!(Rate(0).time_for(Bytes(1)), Duration::MAX);
        assert_eq!(Rate(0).time_for(Bytes(0)), Duration::ZERO);
    }
}
