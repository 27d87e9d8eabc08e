//! Where the time of NFS calls goes: to the client's queue, to the server, or to the network.
//!
//! A call is *light* if it needs no disk. It still waits behind heavy ones, on the connection and for
//! a thread of the server, so only the quickest that was seen says anything about the network.

mod delays;
mod mount;
mod server;
mod silence;
#[cfg(test)]
mod tests;

use std::time::Duration;

use unstall_timeline::{NfsCalls, NfsMount, NfsServer, Procedure, Timeline};

pub(crate) use self::silence::ID as NO_REPLY;
use crate::Finding;

pub(super) fn rule(timeline: &Timeline) -> Vec<Finding> {
    let mounts = mount::all(timeline);
    let mut findings = Vec::from_iter(silence::find(timeline, &mounts));
    findings.extend(delays::find(&mounts));
    findings.extend(server::find(timeline));
    findings
}

/// What captures of NFSv3 add up to or, without those, the counters of clients, or of a server.
/// They may all show the same calls, so they are never added to each other.
///
/// Counters cover the intervals that were observed or, if there are none, the time since the mount.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NfsFigures {
    /// WRITE calls that were answered.
    pub writes: Option<u64>,
    /// The same of COMMIT.
    pub commits: Option<u64>,
    /// The longest COMMIT, which only a capture shows.
    pub commit_max: Option<Duration>,
    /// The mean round trip of a READ.
    pub read_mean: Option<Duration>,
    /// That of a WRITE.
    pub write_mean: Option<Duration>,
    /// That of a COMMIT.
    pub commit_mean: Option<Duration>,
    /// The mean time of a WRITE in the client.
    pub write_wait_mean: Option<Duration>,
}

pub(crate) fn figures(timeline: &Timeline) -> NfsFigures {
    let counted = counted(timeline);
    let (write, commit) = (captured(timeline, "WRITE"), captured(timeline, "COMMIT"));
    let Some((write, commit)) = write.zip(commit) else { return counted };
    NfsFigures {
        writes: Some(write.replies),
        commits: Some(commit.replies),
        commit_max: (commit.replies > 0).then_some(commit.wait_max),
        read_mean: captured(timeline, "READ").and_then(|it| it.wait_mean()).or(counted.read_mean),
        write_mean: write.wait_mean().or(counted.write_mean),
        commit_mean: commit.wait_mean().or(counted.commit_mean),
        ..counted
    }
}

/// One procedure over all captures. Unknown if they show no answer in NFSv3, beyond a probe's.
fn captured(timeline: &Timeline, name: &str) -> Option<Procedure> {
    let is_work = |(name, it): (&&str, &Procedure)| *name != "NULL" && it.replies > 0;
    let captures = timeline.captures.iter().filter(|it| it.procedures.iter().any(is_work));
    captures.map(|capture| capture.procedure(name)).reduce(|a, b| Procedure {
        calls: a.calls.saturating_add(b.calls),
        replies: a.replies.saturating_add(b.replies),
        wait_total: a.wait_total.saturating_add(b.wait_total),
        wait_max: a.wait_max.max(b.wait_max),
    })
}

fn counted(timeline: &Timeline) -> NfsFigures {
    let mounts = mount::all(timeline);
    let rows = || mounts.iter().flat_map(mount::Mount::latest).map(|row| row.calls);
    let sum = |of: fn(&NfsMount) -> Option<NfsCalls>| rows().filter_map(of).reduce(|a, b| a + b);
    let count = |of: fn(&NfsMount) -> Option<NfsCalls>, served: fn(&NfsServer) -> Option<u64>| {
        let counts = rows().filter(|calls| !calls.is_scaled).filter_map(of).map(|it| it.count);
        counts.reduce(u64::saturating_add).or_else(|| server::sum(timeline, served))
    };
    NfsFigures {
        writes: count(|it| it.write, |it| it.writes),
        commits: count(|it| it.commit, |it| it.commits),
        commit_max: None,
        read_mean: sum(|it| it.read).and_then(NfsCalls::mean_round_trip),
        write_mean: sum(|it| it.write).and_then(NfsCalls::mean_round_trip),
        commit_mean: sum(|it| it.commit).and_then(NfsCalls::mean_round_trip),
        write_wait_mean: sum(|it| it.write).and_then(NfsCalls::mean_wait),
    }
}
