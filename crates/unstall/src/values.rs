//! The values of flags, and their bounds. A bound is written as a user would write it.

use std::time::Duration;

use anyhow::{Result, ensure};
use unstall_core::{Bytes, parse_duration};

/// Reads a time from `least` to `most`.
pub fn time_within(
    least: &'static str,
    most: &'static str,
) -> impl Fn(&str) -> Result<Duration> + Clone {
    move |text| {
        let (time, allowed) =
            (parse_duration(text)?, parse_duration(least)?..=parse_duration(most)?);
        ensure!(allowed.contains(&time), "it must be from {least} to {most}");
        Ok(time)
    }
}

pub fn positive_size(text: &str) -> Result<Bytes> {
    let size = text.parse()?;
    ensure!(size > Bytes::ZERO, "it must be above zero");
    Ok(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_bounds_are_allowed_and_a_refusal_names_them() {
        let read = time_within("10ms", "1m");
        assert_eq!(
            ["9ms", "10ms", "60s", "61s"].map(|text| read(text).is_ok()),
            [false, true, true, false]
        );
        assert_eq!(read("0s").unwrap_err().to_string(), "it must be from 10ms to 1m");
    }
}
