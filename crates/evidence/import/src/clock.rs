//! Turns the stamps of one input, in the order written, into times.

use unstall_timeline::{Clock, Time};

use crate::stamp::{DAY, Date, SOME_YEAR, Stamp};
use crate::{DateOrder, Options};

/// The clock of one input. What it has to guess, it guesses consistently, so that alignment can
/// mend the whole input with one shift.
#[derive(Debug, Default)]
pub struct InputClock {
    /// What the times are worth.
    pub worth: Clock,
    /// The latest zone named.
    pub offset: Option<i32>,
    /// The zone that the machine's own clock shows.
    pub shown_offset: Option<i32>,
    /// Whether its times were taken for UTC for want of a zone.
    pub lacks_zone: bool,
    /// The first date, if it had no year and was put in [`SOME_YEAR`].
    pub lacks_year: Option<Date>,
    /// The first date, if it could be read either way and nothing has settled which.
    pub doubtful: Option<Date>,
    /// Days to add to every time given out, because later lines showed a guess to be wrong.
    pub correction: i64,
    /// The first and the last time given out.
    pub span: Option<(Time, Time)>,
    order: Option<DateOrder>,
    /// The latest year written, and the new years that have passed unwritten.
    year: Option<u16>,
    years: i64,
    day: Option<i64>,
    of_day: Option<i64>,
}

/// The date with month and day exchanged.
pub fn swapped(date: Date) -> Date {
    Date { month: date.day, day: date.month, ..date }
}

impl InputClock {
    /// Times of day from here on start on `date`.
    pub fn set_date(&mut self, date: Date, options: &Options) {
        let date = self.settle_order(date, options);
        self.year = date.year.or(self.year).filter(|_| self.lacks_year.is_none());
        let year = self.year.or(options.date.and_then(|date| date.year));
        let is_guess = year.is_none();
        let year = year.map_or(SOME_YEAR, i64::from);
        let mut day = date.days(year + self.years);
        if date.year.is_none() {
            self.lacks_year = self.lacks_year.or(Some(date)).filter(|_| is_guess);
            if self.day.is_some_and(|previous| previous - day > 300) {
                self.years += 1;
                day = date.days(year + self.years);
            }
        }
        if self.worth == Clock::TimeOfDay {
            self.correction = day - self.day.unwrap_or(day);
        }
        (self.worth, self.day, self.of_day) = (Clock::Full, Some(day), None);
    }

    fn settle_order(&mut self, date: Date, options: &Options) -> Date {
        if !date.is_slashed || (date.day == date.month && self.doubtful.is_none()) {
            return date;
        }
        let order = options.date_order.or(self.order);
        if date.day <= 12 && order.is_some() {
            return if order == Some(DateOrder::DayFirst) { swapped(date) } else { date };
        }
        let (Some(first), Some(previous)) = (self.doubtful, self.day) else {
            let is_first = self.day.is_none() && date.day <= 12;
            self.doubtful = is_first.then_some(date);
            let is_next = |date: Date| self.day.is_some_and(|day| date.days(0) == day + 1);
            return if date.day <= 12 && is_next(swapped(date)) { swapped(date) } else { date };
        };
        if date == first {
            return date;
        }
        // A second date has come: the right reading is the one that puts the two closer together.
        let other = if date.day <= 12 { swapped(date) } else { date };
        let error = swapped(first).days(0) - first.days(0);
        self.doubtful = None;
        if (other.days(0) - previous - error).abs() < (date.days(0) - previous).abs() {
            (self.order, self.correction) = (Some(DateOrder::DayFirst), error);
            return other;
        }
        self.order = Some(DateOrder::MonthFirst);
        date
    }

    /// The time of `stamp`.
    pub fn time(&mut self, stamp: Stamp, options: &Options) -> Time {
        if stamp.is_epoch() && self.worth == Clock::TimeOfDay {
            // Its date is 1 January 1970, which is not the day of the times before it.
            (self.worth, self.correction) =
                (Clock::Full, stamp.of_day / DAY - self.day.unwrap_or(0));
        }
        match stamp.date {
            Some(date) => self.set_date(date, options),
            None if self.day.is_none() => match options.date {
                Some(date) => self.set_date(date, options),
                None => (self.worth, self.day) = (Clock::TimeOfDay, Some(0)),
            },
            None => {}
        }
        let is_past_midnight = self.of_day.is_some_and(|then| then - stamp.of_day > DAY / 2);
        let day = self.day.unwrap_or(0) + i64::from(is_past_midnight);
        (self.day, self.of_day) = (Some(day), Some(stamp.of_day));
        if stamp.is_epoch() {
            (self.day, self.of_day) = (Some(stamp.of_day / DAY), Some(stamp.of_day % DAY));
        } else {
            self.shown_offset = self.shown_offset.or(stamp.offset);
        }
        self.offset = stamp.offset.or(self.offset);
        let offset = self.offset.or(options.zone.map(|zone| zone.0));
        self.lacks_zone = offset.is_none();
        let local = ((day - self.correction) * DAY).saturating_add(stamp.of_day);
        let time = Time(local.saturating_sub(i64::from(offset.unwrap_or(0)) * 1000));
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
        time
    }
}
