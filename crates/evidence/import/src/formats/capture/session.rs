//! The sums of one client and one server, in bounded memory.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use unstall_core::Bytes;
use unstall_timeline::{Capture, CommitWait, Origin, Time};

use super::rpc::{Call, PROCEDURES, Reply, Wrapping, Write};
use super::{Seen, time};

/// Of the COMMITs and of the pauses, at least this many of the longest are kept.
const WAITS_MIN: usize = 2048;
/// Progress has up to twice this many points.
const POINTS_MIN: usize = 2048;

/// A call that waits for its reply.
pub struct Pending {
    pub seen: Seen,
    name: &'static str,
    wrapping: Wrapping,
    /// A WRITE's arguments.
    asked: Option<Write>,
    /// What a COMMIT is for.
    unstable: Bytes,
}

pub struct Session {
    capture: Capture,
    unstable: Bytes,
    /// The last reply to a WRITE.
    wrote_at: Option<Time>,
    /// Points of progress that are closer than this are merged.
    step: Duration,
    has_unsized_writes: bool,
    is_thinned: bool,
}

impl Session {
    pub fn new((client, server): (IpAddr, IpAddr), seen: Seen) -> Self {
        Self {
            capture: Capture::new(origin(seen), client, server, time(seen.at)),
            unstable: Bytes::ZERO,
            wrote_at: None,
            step: Duration::from_millis(1),
            has_unsized_writes: false,
            is_thinned: false,
        }
    }

    /// The time of a packet, which never goes back.
    fn now(&mut self, seen: Seen) -> Time {
        self.capture.span.end = self.capture.span.end.max(time(seen.at));
        self.capture.span.end
    }

    pub fn repeat(&mut self) {
        self.capture.repeated_calls += 1;
    }

    /// A truncated capture of TCP lacks most WRITEs, but their replies still show the progress.
    pub fn stray(&mut self, seen: Seen, reply: &Reply) {
        self.capture.stray_replies += 1;
        if let Some(write) = reply.evident_write() {
            let now = self.now(seen);
            self.wrote(now..now, Some(write));
        }
    }

    /// Counts a new call. Returns it if its reply matters.
    pub fn call(&mut self, seen: Seen, call: &Call) -> Option<Pending> {
        self.now(seen);
        if call.version == 4 {
            self.capture.v4_calls += 1;
            return None;
        }
        let name = *PROCEDURES.get(call.procedure as usize)?;
        self.capture.procedures.entry(name).or_default().calls += 1;
        let asked = if name == "WRITE" { call.write() } else { None };
        let unstable =
            if name == "COMMIT" { std::mem::take(&mut self.unstable) } else { Bytes::ZERO };
        Some(Pending { seen, name, wrapping: call.wrapping(), asked, unstable })
    }

    pub fn reply(&mut self, seen: Seen, call: &Pending, reply: &Reply) {
        let (now, wait) = (self.now(seen), seen.at.saturating_sub(call.seen.at));
        let procedure = self.capture.procedures.entry(call.name).or_default();
        procedure.replies += 1;
        procedure.wait_total = procedure.wait_total.saturating_add(wait);
        procedure.wait_max = procedure.wait_max.max(wait);
        let start = time(call.seen.at);
        match call.name {
            "WRITE" => self.wrote(start.min(now)..now, reply.write(call.wrapping).or(call.asked)),
            "COMMIT" => {
                let (origin, unstable) = (origin(call.seen), call.unstable);
                let rounded = wait.saturating_add(Duration::from_micros(500));
                let commit = CommitWait { origin, span: start..start + rounded, unstable };
                self.is_thinned |= keep(&mut self.capture.commits, commit, CommitWait::length);
            }
            _ => {}
        }
    }

    fn wrote(&mut self, wait: Range<Time>, write: Option<Write>) {
        if let Some(previous) = self.wrote_at.replace(wait.end)
            && wait.end.since(previous) >= Capture::PAUSE_MIN
        {
            let length = |pause: &Range<Time>| pause.end.since(pause.start);
            self.is_thinned |= keep(&mut self.capture.pauses, previous..wait.end, length);
        }
        self.has_unsized_writes |= write.is_none();
        if let Some(write) = write {
            let count = Bytes(write.count.into());
            *self.capture.written.get_or_insert(Bytes::ZERO) += count;
            self.unstable += if write.is_stable { Bytes::ZERO } else { count };
        }
        let points = &mut self.capture.progress;
        if points.is_empty() {
            points.push((wait.start, Bytes::ZERO));
        }
        extend(points, (wait.end, self.capture.written.unwrap_or(Bytes::ZERO)), self.step);
        while points.len() >= 2 * POINTS_MIN {
            self.step = self.step.saturating_mul(2);
            std::mem::take(points).into_iter().for_each(|point| extend(points, point, self.step));
        }
    }

    pub fn finish(self, input: u32, notes: &mut Vec<String>) -> Capture {
        let mut capture = self.capture;
        capture.origin.input = input;
        capture.commits.iter_mut().for_each(|commit| commit.origin.input = input);
        capture.commits.sort_by_key(|commit| commit.span.start);
        capture.pauses.sort_by_key(|pause| pause.start);
        if self.has_unsized_writes {
            notes.push("WRITEs that are encrypted or cut before their size add no bytes.".into());
        }
        if self.is_thinned {
            notes.push(format!(
                "All COMMITs are counted, but only the longest {WAITS_MIN} or more of them, and of \
                 the pauses, are judged and drawn."
            ));
        }
        capture
    }
}

fn origin(seen: Seen) -> Origin {
    Origin { input: 0, line: seen.packet }
}

/// Adds `point`, in place of the last one if the one before that is within `step`.
fn extend(points: &mut Vec<(Time, Bytes)>, point: (Time, Bytes), step: Duration) {
    match &mut points[..] {
        [.., before, last] if point.0.since(before.0) <= step => *last = point,
        _ => points.push(point),
    }
}

/// Adds `new`. Returns whether the shorter half had to go.
fn keep<T>(all: &mut Vec<T>, new: T, length: impl Fn(&T) -> Duration) -> bool {
    all.push(new);
    let is_full = all.len() > 2 * WAITS_MIN;
    if is_full {
        all.sort_by_key(|one| Reverse(length(one)));
        all.truncate(WAITS_MIN);
    }
    is_full
}
