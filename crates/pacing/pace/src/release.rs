//! When the pacer keeps the job's files closed, because a shim has asked it to.

use std::time::{Duration, Instant};

/// A request lapses after this. One made for a program that may unmount is never marked done, nor
/// is that of a process that was killed.
const REQUEST_MAX: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub struct Release {
    lapsed: u32,
    /// The most requests that were open at once since the files were last free to open, and since when.
    peak: Option<(u32, Instant)>,
}

impl Release {
    /// Whether to keep them closed `now`, with `open` requests made and not marked done.
    pub fn is_due(&mut self, open: u32, now: Instant) -> bool {
        match self.peak {
            _ if open <= self.lapsed => (self.lapsed, self.peak) = (open, None),
            Some((peak, since)) if open <= peak => {
                if now.duration_since(since) >= REQUEST_MAX {
                    (self.lapsed, self.peak) = (open, None);
                }
            }
            _ => self.peak = Some((open, now)),
        }
        self.peak.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_outlasts_a_later_one_and_lapses_if_it_is_never_done() {
        let (mut release, start) = (Release::default(), Instant::now());
        let steps = [(0, 0), (1, 0), (2, 10), (1, 20), (1, 600), (1, 610), (2, 620), (1, 630)];
        let away = steps.map(|(open, ms)| release.is_due(open, start + Duration::from_millis(ms)));
        assert_eq!(away, [false, true, true, true, false, false, true, false]);
    }
}
