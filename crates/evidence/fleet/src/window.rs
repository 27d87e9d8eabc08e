//! The moments to ask about, and how to split them among queries.

use std::fmt;
use std::time::Duration;

use unstall_text::Clock;

use crate::Error;

const HOUR: u64 = 3600;
const RANGE_MIN: Duration = Duration::from_secs(60);
const RANGE_MAX: Duration = Duration::from_secs(31 * 24 * HOUR);
/// Prometheus refuses more than 11,000. Far fewer keep the reply for a host of many disks small.
const POINTS_MAX: i64 = 1500;

/// In seconds since 1970, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start: i64,
    pub end: i64,
    pub step: i64,
}

impl Window {
    /// In seconds. Never above a minute, since a longer average can hide a stall.
    pub fn step_for(range: Duration) -> Result<i64, Error> {
        if !(RANGE_MIN..=RANGE_MAX).contains(&range) {
            return Err(Error::Usage("--since must be between 1m and 31d".into()));
        }
        Ok(match range.as_secs().div_ceil(HOUR) {
            ..=1 => 5,
            2..=24 => 15,
            25..=72 => 30,
            _ => 60,
        })
    }

    pub fn new(end: i64, range: Duration, step: i64) -> Self {
        Self { start: end - range.as_secs() as i64 / step * step, end, step }
    }

    /// Windows that hold each moment once.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let length = self.step * POINTS_MAX;
        (self.start..=self.end).step_by(length as usize).map(move |start| Self {
            start,
            end: self.end.min(start + length - self.step),
            ..self
        })
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [start, end] = [self.start, self.end].map(|s| Clock::new(None).date_time(s * 1000));
        write!(f, "{start} to {end} UTC")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_every_moment_once_within_the_limit() {
        for seconds in [60, 61, 3600, 22_485, 22_500, 86_400, 31 * 86_400] {
            let range = Duration::from_secs(seconds);
            let window = Window::new(1_700_000_007, range, Window::step_for(range).unwrap());
            let moments = |w: Window| (w.start..=w.end).step_by(w.step as usize);
            assert!(window.parts().flat_map(moments).eq(moments(window)));
            assert!(window.parts().all(|part| moments(part).count() < 11_000));
            assert_eq!(moments(window).last(), Some(1_700_000_007));
        }
    }
}
