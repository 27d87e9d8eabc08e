//! The laws of `unstall_core`, fed with one device's windows. Pure.

use std::time::Duration;

use unstall_core::{BacklogLaw, Bytes, Pattern, Rate, RoundLaw, Speed, WindowGoal, WindowLaw};

/// The backlog to aim at.
pub const TARGET: Duration = BacklogLaw::TARGET;
/// Work left with the device to cover the time between the end of a window and the next one.
const LEAD: Duration = Duration::from_micros(800);
/// After a window this long, a gap costs little and lets a neighbour in.
const LONG_WINDOW: Duration = Duration::from_millis(12);
/// The largest unit that the page cache writes whole, on common machines.
const FOLIO_MAX: Bytes = Bytes::mib(2);
/// No device finishes a write in less, so such a window was clean already.
const WRITE_TIME_MIN: Duration = Duration::from_micros(50);
/// Waits are advised in steps of at most this, since the speed may be about to change.
const WAIT_MAX: Duration = Duration::from_secs(1);
const WAIT_UNMEASURED: Duration = Duration::from_millis(5);

/// One window, as it turned out.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub bytes: Bytes,
    pub time: Duration,
    /// Whether the backlog was over half full.
    pub is_full: bool,
    /// Whether a sync ran beside it, so that its time says nothing about its size.
    pub is_disturbed: bool,
}

#[derive(Debug)]
pub struct Control {
    ceiling: Bytes,
    speed: Speed,
    backlog_law: BacklogLaw,
    window_law: WindowLaw,
    /// The last window and what may yet be added to it. A large folio goes out whole, which
    /// shows only when the windows after it turn out to be clean.
    held: Option<(Sample, Bytes)>,
    /// On NFS this takes the place of the other laws, and a piece that of the window.
    pub rounds: Option<RoundLaw>,
}

impl Control {
    pub fn new(ceiling: Bytes) -> Self {
        Self {
            ceiling,
            speed: Speed::default(),
            backlog_law: BacklogLaw::new(TARGET, ceiling),
            window_law: WindowLaw::new(WindowGoal::Throughput),
            held: None,
            rounds: None,
        }
    }

    pub fn for_nfs(ceiling: Bytes) -> Self {
        Self { rounds: Some(RoundLaw::new(TARGET, ceiling)), ..Self::new(ceiling) }
    }

    pub fn speed(&self) -> Option<Rate> {
        self.rounds.as_ref().map_or(self.speed.get(), RoundLaw::speed)
    }

    pub fn window(&self) -> Bytes {
        match &self.rounds {
            Some(rounds) => rounds.piece(Bytes::ZERO),
            None => self.window_law.size().min(self.ceiling.scale(0.25)),
        }
    }

    /// Where windows are cut. Writes no larger than this make folios that fit into a window.
    pub fn grain(&self) -> Bytes {
        Bytes(1 << (self.window().0 / 4).clamp(Bytes::kib(64).0, Bytes::mib(1).0).ilog2())
    }

    fn is_window_long(&self) -> bool {
        self.speed().is_some_and(|speed| speed.time_for(self.window()) >= LONG_WINDOW)
    }

    /// The part of a window that is not waited for.
    pub fn lead(&self) -> Bytes {
        let speed = self.speed().filter(|_| !self.is_window_long());
        speed.map_or(Bytes::ZERO, |speed| speed.over(LEAD).min(self.window().scale(0.25)))
    }

    pub fn allowed(&self, pattern: Pattern) -> Bytes {
        match &self.rounds {
            Some(rounds) if pattern != Pattern::Scattered => rounds.size(),
            _ => self.backlog_law.allowed(self.speed(), self.window(), pattern),
        }
    }

    /// What a file may have queued with `left` to go until its next commit, which sends it all at
    /// once. It shrinks at half the device's speed, which leaves the writer the other half.
    pub fn allowed_before_commit(&self, left: Duration) -> Bytes {
        if self.rounds.is_some() {
            return self.ceiling;
        }
        self.window() + self.speed().map_or(Bytes::ZERO, |speed| speed.over(left / 2))
    }

    /// How long the device needs for `excess`.
    pub fn wait_for(&self, excess: Bytes) -> Duration {
        match self.speed() {
            _ if excess == Bytes::ZERO => Duration::ZERO,
            Some(speed) => speed.time_for(excess).min(WAIT_MAX),
            None => WAIT_UNMEASURED,
        }
    }

    pub fn record(&mut self, sample: Sample) {
        self.backlog_law.record(sample.bytes, sample.time, sample.is_full);
        if sample.time < WRITE_TIME_MIN {
            if let Some((held, room)) = &mut self.held {
                held.bytes += sample.bytes.min(*room);
                *room -= sample.bytes;
            }
        } else if let Some((last, _)) = self.held.replace((sample, FOLIO_MAX)) {
            self.speed.record(last.bytes, last.time);
            if let Some(speed) = self.speed().filter(|_| !last.is_disturbed) {
                self.window_law.record(last.bytes, last.time, speed);
            }
        }
    }

    pub fn caught_up(&mut self) {
        self.backlog_law.caught_up();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPEED: Rate = Rate::mib_per_s(40);

    /// After 60 MiB on a device that writes whole folios.
    fn trained(folio: Bytes) -> Control {
        let (mut control, mut asked, mut sent) = (Control::new(Bytes::mib(512)), 0, 0);
        while asked < Bytes::mib(60).0 {
            let bytes = control.window();
            asked += bytes.0;
            let more = asked.next_multiple_of(folio.0) - sent;
            sent += more;
            let time = SPEED.time_for(Bytes(more));
            control.record(Sample { bytes, time, is_full: false, is_disturbed: false });
        }
        control
    }

    #[test]
    fn the_allowance_is_a_second_of_work_whatever_the_folios() {
        for folio in [Bytes::kib(4), Bytes::mib(2)] {
            let allowed = trained(folio).allowed(Pattern::Stream);
            assert!((Bytes::mib(36)..Bytes::mib(44)).contains(&allowed), "{folio}: {allowed}");
        }
    }

    #[test]
    fn the_wait_is_the_time_that_the_excess_takes() {
        let control = trained(Bytes::kib(4));
        assert_eq!(control.wait_for(Bytes::ZERO), Duration::ZERO);
        assert!((99..=101).contains(&control.wait_for(Bytes::mib(4)).as_millis()));
        assert_eq!(control.wait_for(Bytes(u64::MAX)), WAIT_MAX);
    }
}
