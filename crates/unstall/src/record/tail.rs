//! Decides how long to go on recording after the command has ended. Pure.

use std::time::Duration;

use unstall_core::Bytes;
use unstall_timeline::raw::Sample;

pub const LIMIT: Duration = Duration::from_secs(600);
/// An idle machine has about this much waiting.
const SLACK: Bytes = Bytes::mib(1);

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// There is this backlog to wait for.
    Begin(Bytes),
    Continue,
    End,
    GiveUp,
}

pub struct Tail {
    left_by_command: Option<Bytes>,
    /// When the wait began, and the host's count of cleaned bytes that ends it.
    goal: Option<(Duration, Bytes)>,
}

impl Tail {
    pub fn new(left_by_command: Option<Bytes>) -> Self {
        Self { left_by_command, goal: None }
    }

    /// The backlog need not empty: others may keep it up. It is enough that as much was written.
    pub fn step(&mut self, sample: &Sample) -> Step {
        let host = &sample.host;
        let (Some(dirty), Some(writeback), Some(cleaned)) =
            (host.dirty, host.writeback, host.cleaned)
        else {
            return Step::End;
        };
        let backlog = dirty + writeback;
        if backlog <= SLACK || self.left_by_command.is_some_and(|left| left <= SLACK) {
            return Step::End;
        }
        match self.goal {
            None => {
                self.goal = Some((sample.uptime, cleaned + backlog - SLACK));
                Step::Begin(backlog)
            }
            Some((_, goal)) if cleaned >= goal => Step::End,
            Some((began, _)) if sample.uptime.saturating_sub(began) >= LIMIT => Step::GiveUp,
            Some(_) => Step::Continue,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last step, from seconds of uptime, MiB of backlog and MiB cleaned.
    fn last(left_mib: u64, readings: &[(u64, u64, u64)]) -> Option<Step> {
        let mut tail = Tail::new(Some(Bytes::mib(left_mib)));
        readings.iter().fold(None, |_, &(seconds, backlog, cleaned)| {
            let mut sample = Sample { uptime: Duration::from_secs(seconds), ..Sample::default() };
            sample.host.dirty = Some(Bytes::ZERO);
            sample.host.writeback = Some(Bytes::mib(backlog));
            sample.host.cleaned = Some(Bytes::mib(cleaned));
            Some(tail.step(&sample))
        })
    }

    #[test]
    fn it_waits_for_the_backlog_that_the_command_left_and_no_longer() {
        let start = (10, 50, 900);
        assert_eq!(last(0, &[start]), Some(Step::End));
        assert_eq!(last(50, &[start]), Some(Step::Begin(Bytes::mib(50))));
        assert_eq!(last(50, &[start, (11, 10, 940)]), Some(Step::Continue));
        assert_eq!(last(50, &[start, (11, 0, 900)]), Some(Step::End));
        assert_eq!(last(50, &[start, (11, 80, 950)]), Some(Step::End));
        assert_eq!(last(50, &[start, (610, 50, 900)]), Some(Step::GiveUp));
    }
}
