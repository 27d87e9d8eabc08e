//! The round law: how much to send to a file server between two waits for its commit.

use std::mem;
use std::time::Duration;

use crate::{Bytes, Rate, Speed};

/// Allowed before the server has shown its speed.
const OPENING: Bytes = Bytes::mib(1);
const SIZE_MIN: Bytes = Bytes::kib(256);
/// Smaller pieces cost the server more in commits than its disk gains by an early start.
const PIECE_MIN: Bytes = Bytes::kib(128);
/// The share of the target that a wait aims at. The rest is room for a server that falters.
const WAIT_SHARE: f64 = 0.6;
/// A wait may be this many times its fixed part, during which the server's disk is idle.
const FIXED_PARTS: u32 = 6;
/// What is left of the fixed part after a round. As it fades, rounds shrink and measure it again.
const FIXED_FADE: f64 = 0.95;
/// Two rounds tell the fixed part only if their sizes differ by this factor.
const CONTRAST: f64 = 1.3;
/// The most that the size changes by at once.
const STEP_MAX: f64 = 4.0;

/// One round, as it turned out.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    /// What was committed.
    pub bytes: Bytes,
    /// From its first write to the server's answer.
    pub time: Duration,
    /// The end of `time`, during which the writer waited.
    pub wait: Duration,
}

/// Sizes the rounds in which data goes to an NFS server.
///
/// A server answers a write from its memory, and a program cannot see which of its data has been
/// committed since, except by waiting for all of it. So a round goes out in pieces, each followed
/// by a commit that nobody waits for, which keeps the network and the server's disk busy at the
/// same time. One wait ends the round. That wait is both the backlog in time and the writer's
/// pause, so it is what the law steers:
///
/// ```text
/// goal = max(0.6 x target, 6 x fixed)
/// next = bytes + speed x (goal - wait)    after a shorter wait, and never less than before
/// next = bytes x goal / wait              after a longer one
/// ```
///
/// `fixed` is the part of a wait that no smaller round avoids: round trips, and other clients' data
/// in the server's journal. Without it, a distant or busy server would get ever smaller rounds.
#[derive(Clone, Debug)]
pub struct RoundLaw {
    target: Duration,
    ceiling: Bytes,
    size: Bytes,
    speed: Speed,
    fixed: Duration,
    /// The round that later ones are compared with, and the last comparison's result.
    anchor: Option<Round>,
    estimate: Duration,
}

impl RoundLaw {
    /// Keeps the backlog under `target` of the server's work, and never allows more than `ceiling`.
    pub fn new(target: Duration, ceiling: Bytes) -> Self {
        let (speed, fixed, anchor, estimate) = Default::default();
        Self { target, ceiling, size: OPENING.min(ceiling), speed, fixed, anchor, estimate }
    }

    /// The backlog at which the writer has to wait.
    pub fn size(&self) -> Bytes {
        self.size
    }

    /// How much to gather before sending it, with `sent` of this round gone. The first pieces are
    /// small, since the server's disk is idle until one has arrived.
    pub fn piece(&self, sent: Bytes) -> Bytes {
        sent.scale(0.5).clamp(self.size.scale(1.0 / 32.0), self.size.scale(0.125)).max(PIECE_MIN)
    }

    /// Whether a round that holds `bytes` after `age` is to end.
    pub fn is_complete(&self, bytes: Bytes, age: Duration) -> bool {
        bytes >= self.size || (bytes >= OPENING && age >= self.goal().saturating_mul(2))
    }

    /// How fast the server commits, once a writer has had to wait for it.
    pub fn speed(&self) -> Option<Rate> {
        self.speed.get()
    }

    fn goal(&self) -> Duration {
        self.target.mul_f64(WAIT_SHARE).max(self.fixed.saturating_mul(FIXED_PARTS))
    }

    /// Notes a round that has ended.
    pub fn record(&mut self, round: Round) {
        let Round { bytes, time, wait } = round;
        let Some(speed) = bytes.per(time).filter(|_| bytes >= self.size.scale(0.5)) else { return };
        if wait >= time / 8 {
            self.speed.record(bytes, time);
        }
        let is_first = self.anchor.is_none();
        let estimate = self.compare(round);
        let goal = self.goal();
        let next = match goal.checked_sub(wait) {
            // A fixed part that would matter is checked at once, with a round of another size.
            _ if estimate.is_some_and(|fixed| fixed * FIXED_PARTS > goal.mul_f64(CONTRAST)) => {
                self.size.scale(0.5)
            }
            Some(room) => (bytes + speed.over(room)).max(self.size),
            None => bytes.scale(goal.div_duration_f64(wait)).min(self.size),
        };
        if next < SIZE_MIN {
            self.fixed = wait / 2;
        }
        let least = if is_first { self.size.scale(2.0) } else { self.size.scale(1.0 / STEP_MAX) };
        self.size = next.clamp(least, self.size.scale(STEP_MAX)).max(SIZE_MIN).min(self.ceiling);
    }

    /// Estimates the fixed part, where the line through two rounds' waits meets a size of zero.
    fn compare(&mut self, round: Round) -> Option<Duration> {
        self.fixed = self.fixed.mul_f64(FIXED_FADE);
        let anchor = *self.anchor.get_or_insert(round);
        let (small, large) =
            if round.bytes < anchor.bytes { (round, anchor) } else { (anchor, round) };
        (large.bytes > small.bytes.scale(CONTRAST)).then(|| {
            let share = small.bytes.0 as f64 / (large.bytes - small.bytes).0 as f64;
            let estimate =
                small.wait.saturating_sub(large.wait.saturating_sub(small.wait).mul_f64(share));
            // One slow round is not believed by itself.
            self.fixed = estimate.min(mem::replace(&mut self.estimate, estimate));
            self.anchor = Some(round);
            estimate
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CEILING: Bytes = Bytes::mib(4096);

    fn law() -> RoundLaw {
        RoundLaw::new(Duration::from_secs(1), CEILING)
    }

    /// The share of the server's speed that a fast writer gets, and its longest wait, once settled.
    fn run(law: &mut RoundLaw, mib_per_s: u64, fixed_ms: u64) -> (f64, Duration) {
        let (mut busy, mut waits) = (Duration::ZERO, Vec::new());
        for number in 0..100 {
            let work = Rate::mib_per_s(mib_per_s).time_for(law.size());
            let wait = work + Duration::from_millis(fixed_ms);
            law.record(Round { bytes: law.size(), time: wait, wait });
            if number >= 12 {
                busy += work;
                waits.push(wait);
            }
        }
        (busy.div_duration_f64(waits.iter().sum()), waits.into_iter().max().unwrap())
    }

    #[test]
    fn a_near_server_is_kept_busy_with_short_waits_whatever_its_speed_becomes() {
        let mut law = law();
        for speed in [100, 2, 1000, 10] {
            let (share, wait) = run(&mut law, speed, 20);
            assert!(share > 0.95 && wait.as_millis() < 700, "{speed}: {share} {wait:?}");
        }
    }

    #[test]
    fn a_distant_or_busy_server_gets_long_rounds_for_as_long_as_it_is() {
        for fixed in [200, 400, 1000, 3000] {
            for is_sudden in [false, true] {
                let mut law = law();
                if is_sudden {
                    run(&mut law, 50, 5);
                }
                let (share, _) = run(&mut law, 50, fixed);
                assert!(share > 0.7, "{fixed} {is_sudden}: {share}");
                run(&mut law, 50, 5);
                assert!(law.size() < Bytes::mib(35), "{fixed} {is_sudden}: {}", law.size());
            }
        }
    }

    #[test]
    fn a_slow_writer_earns_no_more_than_two_seconds_of_its_own_pace() {
        let (mut law, pace, wait) = (law(), Rate::mib_per_s(5), Duration::from_millis(10));
        for _ in 0..50 {
            let mut ages = (1..).map(|step| Duration::from_millis(10) * step);
            let age = ages.find(|&age| law.is_complete(pace.over(age), age)).unwrap();
            law.record(Round { bytes: pace.over(age), time: age + wait, wait });
        }
        assert!((Bytes::mib(5)..Bytes::mib(10)).contains(&law.size()), "{}", law.size());
        assert_eq!(law.speed(), None);
    }

    #[test]
    fn the_ceiling_holds_and_pieces_start_small() {
        let mut law = RoundLaw::new(Duration::from_secs(1), Bytes::mib(64));
        run(&mut law, 1000, 1);
        assert_eq!(law.size(), Bytes::mib(64));
        let pieces = [0, 8, 60].map(|sent| law.piece(Bytes::mib(sent)));
        assert_eq!(pieces, [2, 4, 8].map(Bytes::mib));
    }
}
