//! One window on its way to the disk, and what the disk's counters say of it. Pure.
//!
//! Nothing waits in the kernel for a window, since that would keep a file open for as long as the
//! disk takes. Its end is polled for.

use std::ops::Range;
use std::time::{Duration, Instant};

use unstall_control::{Amount, JobId, Neighbours, Written};
use unstall_core::Bytes;
use unstall_host::block::Counters;

/// The share of its expected time that a window is left alone. One that was over by then has been
/// timed too long, which would confirm a speed that is too low. So the share is then taken once more.
const SLEEP_SHARE: f64 = 0.9;
const SLEEP_MAX: Duration = Duration::from_millis(20);
/// A window is disturbed if the disk has written this many times its size meanwhile.
const DISTURBED_WINDOWS: f64 = 2.0;
/// After that its end is looked for this many times in its length, within the next two limits.
const POLLS_PER_WINDOW: u32 = 24;
const POLL_MIN: Duration = Duration::from_micros(150);
const POLL_MAX: Duration = Duration::from_millis(20);
/// A request may take this long to reach the queue, so until then an empty one says nothing.
const SUBMIT_TIME: Duration = Duration::from_millis(1);
/// The same for a client, which has to be woken first.
const CLIENT_TIME: Duration = Duration::from_millis(5);
/// No client keeps its turn for longer.
const TURN_MAX: Duration = Duration::from_millis(250);
/// A guessed window that the disk has not taken in this many times its length was clean.
const GUESS_WAIT_WINDOWS: u32 = 4;

/// Whether a disk was idle or has finished a request, whether it counts those at their start or end.
pub fn has_moved(then: Counters, now: Counters) -> bool {
    let counted = (now.reads + now.writes).saturating_sub(then.reads + then.writes);
    let are_all_in_flight = then.in_flight + counted == now.in_flight;
    now.in_flight == 0 || then.in_flight == 0 || (counted > 0 && !are_all_in_flight)
}

/// When to look for the end of something that `began` then and should take `expected`.
pub fn next_look(began: Instant, expected: Duration, overslept: u8, now: Instant) -> Instant {
    let poll = (expected.max(now - began) / POLLS_PER_WINDOW).clamp(POLL_MIN, POLL_MAX);
    let share = SLEEP_SHARE.powi(1 + i32::from(overslept).pow(2));
    (began + expected.mul_f64(share)).clamp(now + poll, now + SLEEP_MAX)
}

/// What a window holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// A range of an open file.
    Range(Range<u64>),
    /// Files that have been closed.
    Files,
    /// Whatever a client of [`crate::turns`] sends.
    Turn,
}

#[derive(Debug)]
pub struct Window {
    pub job: JobId,
    pub content: Content,
    pub bytes: Bytes,
    pub expected: Duration,
    pub began: Instant,
    /// The disk's counters before it was sent, and just after.
    pub before: Counters,
    pub after: Counters,
    /// How many in a row before it were over at the first look.
    pub overslept: u8,
}

impl Window {
    /// When to look for its end, after a look at `now`.
    pub fn next_look(&self, now: Instant) -> Instant {
        if self.content == Content::Turn {
            return now + CLIENT_TIME;
        }
        next_look(self.began, self.expected, self.overslept, now)
    }

    /// Whether it has been written, as far as counters that include others' requests can tell.
    pub fn seems_done(&self, now: Instant, counters: Counters) -> bool {
        let (age, taken) = (now - self.began, self.taken(counters));
        let is_idle = counters.in_flight == 0;
        match self.content {
            Content::Turn => (is_idle && age >= CLIENT_TIME) || age >= TURN_MAX,
            // btrfs sends its data from other threads, which may have to wait for a core.
            Content::Range(_) if is_idle && taken < self.bytes.scale(0.5) => age >= POLL_MAX,
            _ if is_idle && (taken >= self.bytes || age >= SUBMIT_TIME) => true,
            _ if self.is_counted_early() => {
                let begun = |it: Counters| it.reads + it.writes;
                begun(counters).saturating_sub(counters.in_flight) >= begun(self.after)
            }
            _ if taken >= self.bytes => true,
            // A disk that finishes nothing is given nothing more.
            _ => {
                (taken > Bytes::ZERO || counters.reads != self.before.reads)
                    && age >= self.expected * GUESS_WAIT_WINDOWS + POLL_MAX
            }
        }
    }

    /// Before Linux 6.3, md and device mapper count a request when it begins.
    fn is_counted_early(&self) -> bool {
        self.after.in_flight > 0 && self.taken(self.after) >= self.bytes.scale(0.5)
    }

    pub fn taken(&self, counters: Counters) -> Bytes {
        counters.written - self.before.written
    }

    pub fn result(&self, now: Instant, counters: Counters) -> Written {
        let taken = self.taken(counters);
        let is_turn = self.content == Content::Turn;
        let was_served = counters.reads != self.before.reads || (taken > self.bytes && !is_turn);
        let (bytes, time) = (taken.min(self.bytes), now - self.began);
        let is_disturbed = taken > self.bytes.scale(DISTURBED_WINDOWS);
        Written {
            bytes,
            amount: Amount::Counted,
            time: if is_disturbed { time.mul_f64(bytes.0 as f64 / taken.0 as f64) } else { time },
            flush: None,
            is_disturbed,
            neighbours: Some(Neighbours {
                is_waiting: counters.in_flight > 0,
                was_served,
                written: Bytes::ZERO,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_ends_when_the_disk_has_taken_it_and_a_turn_at_the_latest() {
        let began = Instant::now();
        let is_done = |content, age_ms, kib, in_flight| {
            let (bytes, expected, before) =
                (Bytes::kib(256), Duration::from_millis(7), Counters::default());
            let (job, after) = (JobId(0), before);
            let window =
                Window { job, content, bytes, expected, began, before, after, overslept: 0 };
            let counters = Counters { written: Bytes::kib(kib), in_flight, ..before };
            window.seems_done(began + Duration::from_millis(age_ms), counters)
        };
        assert!(is_done(Content::Files, 7, 256, 1));
        assert!(is_done(Content::Files, 7, 0, 0), "it was clean");
        assert!(!is_done(Content::Files, 7, 8, 2));
        assert!(!is_done(Content::Range(0..1), 7, 0, 0) && is_done(Content::Range(0..1), 20, 0, 0));
        assert!(!is_done(Content::Files, 60_000, 0, 1), "a dead disk");
        assert!(is_done(Content::Turn, 5, 0, 0), "a turn that is not used");
        assert!(is_done(Content::Turn, 250, 9999, 9));
    }

    #[test]
    fn where_requests_count_as_they_begin_it_ends_when_as_many_have_ended() {
        let (began, bytes, before) = (Instant::now(), Bytes::kib(256), Counters::default());
        let after = Counters { writes: 2, written: bytes, in_flight: 2, ..before };
        let (job, content, expected) = (JobId(0), Content::Files, Duration::from_millis(7));
        let window = Window { job, content, bytes, expected, began, before, after, overslept: 0 };
        let is_done = |writes, in_flight| {
            window.seems_done(began + expected, Counters { writes, in_flight, ..after })
        };
        assert!(!is_done(2, 2) && !is_done(3, 2));
        assert!(is_done(3, 1) && is_done(2, 0));
    }

    #[test]
    fn new_requests_to_a_dead_disk_are_no_sign_of_life() {
        let at = |writes, in_flight| Counters { writes, in_flight, ..Counters::default() };
        assert!(has_moved(at(5, 2), at(6, 2)) && has_moved(at(5, 2), at(5, 0)));
        assert!(!has_moved(at(5, 2), at(5, 3)), "counted at their end");
        assert!(!has_moved(at(5, 2), at(6, 3)), "counted at their start");
    }
}
