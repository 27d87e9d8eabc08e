//! `nfs-no-reply`: calls were outstanding, and the server answered nothing.
//!
//! From NFSv4.1 the client's answers to the server's callbacks count as sent too, and get no reply.
//! So one send too many proves nothing, until more go unanswered or the late reply comes.

use std::ops::Range;
use std::time::Duration;

use unstall_text::duration;
use unstall_timeline::{NfsCalls, Origin, Time, Timeline};

use super::mount::{Mount, Row};
use crate::{Cause, Confidence, Finding, Severity};

pub const ID: &str = "nfs-no-reply";
const LENGTH_MIN: Duration = Duration::from_secs(5);
/// Readings that are further apart do not show when a call was sent.
const STEP_MAX: Duration = Duration::from_secs(60);

struct Silence {
    span: Range<Time>,
    origin: Origin,
    is_over: bool,
    is_proven: bool,
}

impl Silence {
    fn length(&self) -> Duration {
        self.span.end.since(self.span.start)
    }

    fn rank(&self) -> (bool, Duration) {
        (self.is_proven, self.length())
    }
}

pub fn find(timeline: &Timeline, mounts: &[Mount]) -> Option<Finding> {
    let mut ends = vec![Time(i64::MIN); if mounts.is_empty() { 0 } else { timeline.inputs.len() }];
    for tick in &timeline.ticks {
        ends.get_mut(tick.origin.input as usize).into_iter().for_each(|end| *end = tick.time);
    }
    let longest = |all: &[Silence]| all.iter().map(Silence::rank).max();
    let all = mounts.iter().map(|mount| (mount, silences(&mount.intervals, &ends)));
    let (mount, silences) = all.max_by_key(|(_, silences)| longest(silences))?;
    let worst = silences.iter().max_by_key(|silence| silence.rank())?;
    let more = if worst.is_over { "" } else { " or more" };
    let summary =
        format!("{} answered nothing for {}{more}", mount.place, duration(worst.length()));
    let (weight, text) = match worst.is_proven {
        true => (
            (Severity::Critical, Cause::Other, Confidence::Medium),
            "Calls were outstanding: the server or the network was down, or one call took that long.",
        ),
        false => (
            (Severity::Warning, Cause::Other, Confidence::Low),
            "More was sent than answered. An idle mount that has answered a callback looks the same.",
        ),
    };
    let mut finding = Finding::stating(ID, weight, summary)
        .about(Some(mount.name))
        .citing(worst.origin, text.into());
    finding.spans = silences.iter().map(|silence| silence.span.clone()).collect();
    Some(finding.repeated().advising("Look for", "journalctl -k -g 'not responding'"))
}

/// `ends` is the time at which each input ends. Idle ticks have no row.
fn silences(rows: &[Row], ends: &[Time]) -> Vec<Silence> {
    let (mut all, mut open) = (Vec::new(), None::<Origin>);
    let (mut start, mut is_proven) = (Time(0), false);
    for Row { tick, calls, .. } in rows {
        let Some((sent, answered)) = calls.sent.zip(calls.answered) else { continue };
        let again = calls.kinds().map(|(_, it)| it.retransmissions).fold(0, u64::saturating_add);
        is_proven |= if answered == 0 { sent > 0 } else { answered > sent || again > 0 };
        if let Some(origin) = open.take_if(|_| answered > 0) {
            let span = start..tick.time - tick.interval;
            is_proven |= calls.kinds().any(|(_, it)| it.total >= span.end.since(start));
            let silence = Silence { span, origin, is_over: true, is_proven };
            // A long COMMIT has a finding of its own.
            let commit = calls.commit.filter(|it| it.retransmissions == 0);
            if is_proven && commit.and_then(NfsCalls::mean_round_trip) < Some(silence.length() / 2)
            {
                all.push(silence);
            }
        }
        if open.is_none() && sent.saturating_sub(again) > answered && tick.interval <= STEP_MAX {
            (open, start, is_proven) = (Some(tick.origin), tick.time, false);
        }
    }
    all.extend(open.and_then(|origin| {
        Some(Silence {
            span: start..*ends.get(origin.input as usize)?,
            origin,
            is_over: false,
            is_proven,
        })
    }));
    all.retain(|silence| silence.length() >= LENGTH_MIN);
    all
}
