//! Moments as the clock on some machine's wall showed them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

const DAY_S: u32 = 86_400;

/// A clock at a fixed distance from UTC. Moments are milliseconds since 1970, in UTC.
///
/// A moment before the year -9999 or after 9999 is shown as the nearest one between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    offset_min: i32,
}

impl Clock {
    /// The clock that is `utc_offset_s` ahead of UTC; UTC itself if that is unknown or impossible.
    pub fn new(utc_offset_s: Option<i32>) -> Self {
        let offset = utc_offset_s.filter(|offset| offset.unsigned_abs() < DAY_S);
        Self { offset_min: offset.unwrap_or(0) / 60 }
    }

    /// Such as `14:05:09`.
    pub fn time(self, moment_ms: i64) -> String {
        format!("{:.0}", self.shown(moment_ms).time())
    }

    /// Such as `2024-02-29`.
    pub fn date(self, moment_ms: i64) -> String {
        self.shown(moment_ms).date().to_string()
    }

    /// Such as `2024-02-29 14:05:09`.
    pub fn date_time(self, moment_ms: i64) -> String {
        format!("{} {}", self.date(moment_ms), self.time(moment_ms))
    }

    /// Such as `2024-02-29T14:05:09.250+01:00`.
    pub fn rfc3339(self, moment_ms: i64) -> String {
        format!("{:.3}", timestamp(moment_ms).display_with_offset(self.zone()))
    }

    /// Such as `+01:00`.
    pub fn offset(self) -> String {
        let epoch = Timestamp::UNIX_EPOCH.to_zoned_datetime(self.zone().to_time_zone());
        epoch.strftime("%:z").to_string()
    }

    fn zone(self) -> Offset {
        Offset::from_seconds(self.offset_min * 60).unwrap_or(Offset::UTC)
    }

    fn shown(self, moment_ms: i64) -> DateTime {
        self.zone().to_datetime(timestamp(moment_ms))
    }
}

fn timestamp(moment_ms: i64) -> Timestamp {
    let nearest = if moment_ms < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_millisecond(moment_ms).unwrap_or(nearest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_offset_carries_into_the_date() {
        let at = |offset, moment| Clock::new(offset).rfc3339(moment);
        assert_eq!(at(None, 1_709_251_199_250), "2024-02-29T23:59:59.250+00:00");
        assert_eq!(at(Some(19_800), 1_709_251_199_250), "2024-03-01T05:29:59.250+05:30");
        assert_eq!(at(Some(-12_600), 0), "1969-12-31T20:30:00.000-03:30");
        assert_eq!(at(None, 4_107_542_400_000), "2100-03-01T00:00:00.000+00:00");
        assert_eq!(at(Some(i32::MIN), -1), "1969-12-31T23:59:59.999+00:00");
        let offsets = [0, 3600, -12_600, -60].map(|offset| Clock::new(Some(offset)).offset());
        assert_eq!(offsets, ["+00:00", "+01:00", "-03:30", "-00:01"]);
    }

    #[test]
    fn the_ends_of_time_have_dates() {
        assert_eq!(Clock::default().date_time(i64::MAX), "9999-12-30 22:00:00");
        assert_eq!(Clock::default().date_time(i64::MIN), "-009999-01-02 01:59:59");
    }
}
