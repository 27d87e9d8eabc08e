//! Moments as the clock on some machine's wall showed them.

const DAY_S: i64 = 86_400;

/// A clock at a fixed distance from UTC. Moments are milliseconds since 1970, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    offset_min: i64,
}

impl Clock {
    /// The clock that is `utc_offset_s` ahead of UTC; UTC itself if that is unknown or impossible.
    pub fn new(utc_offset_s: Option<i32>) -> Self {
        let offset = utc_offset_s.map(i64::from).filter(|offset| offset.abs() < DAY_S);
        Self { offset_min: offset.unwrap_or(0) / 60 }
    }

    /// Such as `14:05:09`.
    pub fn time(self, moment_ms: i64) -> String {
        let second = self.seconds(moment_ms).rem_euclid(DAY_S);
        format!("{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60)
    }

    /// Such as `2024-02-29`.
    pub fn date(self, moment_ms: i64) -> String {
        // Years are counted from 1 March of year 0, so that a leap day ends its year.
        let days = self.seconds(moment_ms).div_euclid(DAY_S) + 719_468;
        let (cycle, day) = (days.div_euclid(146_097), days.rem_euclid(146_097));
        let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
        let day = day - (365 * year + year / 4 - year / 100);
        let month = (5 * day + 2) / 153;
        let day = day - (153 * month + 2) / 5 + 1;
        let year = cycle * 400 + year + i64::from(month >= 10);
        format!("{year:04}-{:02}-{day:02}", (month + 2) % 12 + 1)
    }

    /// Such as `2024-02-29 14:05:09`.
    pub fn date_time(self, moment_ms: i64) -> String {
        format!("{} {}", self.date(moment_ms), self.time(moment_ms))
    }

    /// Such as `2024-02-29T14:05:09.250+01:00`.
    pub fn rfc3339(self, moment_ms: i64) -> String {
        let (date, time) = (self.date(moment_ms), self.time(moment_ms));
        format!("{date}T{time}.{:03}{}", moment_ms.rem_euclid(1000), self.offset())
    }

    /// Such as `+01:00`.
    pub fn offset(self) -> String {
        let sign = if self.offset_min < 0 { '-' } else { '+' };
        format!("{sign}{:02}:{:02}", self.offset_min.abs() / 60, self.offset_min.abs() % 60)
    }

    fn seconds(self, moment_ms: i64) -> i64 {
        moment_ms.div_euclid(1000) + self.offset_min * 60
    }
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
    }

    #[test]
    fn the_ends_of_time_have_dates() {
        assert_eq!(Clock::default().date_time(i64::MAX), "292278994-08-17 07:12:55");
        assert_eq!(Clock::default().date_time(i64::MIN), "-292275055-05-16 16:47:04");
    }
}
