//! When a lane leaves the device to others between two windows.
//!
//! A commit is a chain of requests, each sent when the last is done. With windows back to back,
//! every link waits for one; with a pause after the first, the whole chain waits for one.

use std::time::Duration;

use unstall_core::Share;

/// The share of the device's time that is offered to others when no `--share` is given.
const COURTESY: f64 = 0.04;
/// A longer window has been paid for in throughput already, which leaves nothing to offer.
const SHORT_WINDOW: Duration = Duration::from_millis(16);
/// Windows' worth of unused offer that is kept, for a neighbour who comes only now and then.
const SAVED_WINDOWS: f64 = 16.0;

/// The time that others are owed.
#[derive(Debug)]
pub struct Turns {
    share: Option<Share>,
    owed: Duration,
}

/// A pause that ends early once the device falls quiet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    pub length_max: Duration,
    /// How often to look at the device.
    pub glance: Duration,
    /// Looks in a row that must find it quiet.
    pub quiet_glances: u32,
}

impl Turns {
    pub fn new(share: Option<Share>) -> Self {
        Self { share, owed: Duration::ZERO }
    }

    /// After a window that was `planned` to take one time and took `busy`. `waiting` if somebody has a request in the queue now,
    /// `active` if somebody has used the device during the window.
    pub fn after(
        &mut self,
        busy: Duration,
        planned: Duration,
        waiting: bool,
        active: bool,
    ) -> Option<Pause> {
        let (taken, saved) = match self.share {
            Some(share) => (share.fraction(), 2.0),
            None => (1.0 - COURTESY, SAVED_WINDOWS),
        };
        let earned = busy.mul_f64((1.0 - taken) / taken);
        self.owed = (self.owed + earned).min(earned.mul_f64(saved));
        let (wanted, glance, quiet_glances) = match self.share {
            Some(_) => (waiting || active, Duration::from_millis(1), 2),
            None => (waiting && planned < SHORT_WINDOW, Duration::from_micros(200), 1),
        };
        (wanted && self.owed >= glance * 2).then_some(Pause {
            length_max: self.owed,
            glance,
            quiet_glances,
        })
    }

    pub fn paused(&mut self, time: Duration) {
        self.owed = self.owed.saturating_sub(time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The percentage of time that a lane takes, beside a neighbour who uses every pause in full.
    fn taken(share: Option<&str>, neighbour: bool) -> u32 {
        let mut turns = Turns::new(share.map(|text| text.parse().unwrap()));
        let (window, mut total) = (Duration::from_millis(5), Duration::ZERO);
        for _ in 0..1000 {
            let pause = turns.after(window, window, neighbour, neighbour);
            let paused = pause.map_or(Duration::ZERO, |pause| pause.length_max);
            turns.paused(paused);
            total += window + paused;
        }
        ((window * 1000).div_duration_f64(total) * 100.0).round() as u32
    }

    #[test]
    fn a_busy_neighbour_gets_its_share_and_an_absent_one_costs_nothing() {
        assert_eq!([None, Some("50%"), Some("10%")].map(|share| taken(share, true)), [96, 50, 10]);
        assert_eq!([None, Some("10%")].map(|share| taken(share, false)), [100, 100]);
    }
}
