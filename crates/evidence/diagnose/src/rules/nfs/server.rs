//! `nfs-large-commits`: the server's clients send much before they ask for it to be made safe.
//!
//! Its counters hold no times, so this blames nothing.

use unstall_core::Bytes;
use unstall_timeline::{NfsServer, Timeline};

use crate::{Cause, Confidence, Finding, Severity};

const COMMIT_LARGE: Bytes = Bytes::mib(32);
/// With fewer, the clients write synchronously, and their data is not waiting for a COMMIT.
const COMMITS_MIN: u64 = 3;

/// Over the intervals or, if there are none, since the server started.
pub fn sum(timeline: &Timeline, of: fn(&NfsServer) -> Option<u64>) -> Option<u64> {
    let all = || timeline.ticks.iter().filter_map(|tick| tick.nfs_server.as_deref());
    let intervals = all().filter(|it| !it.is_total).filter_map(of).reduce(u64::saturating_add);
    intervals.or_else(|| all().filter_map(of).max())
}

pub fn find(timeline: &Timeline) -> Option<Finding> {
    let commits = sum(timeline, |it| it.commits).filter(|count| *count >= COMMITS_MIN)?;
    let written = Bytes(sum(timeline, |it| it.written.map(|bytes| bytes.0))?);
    let each = Some(Bytes(written.0 / commits)).filter(|each| *each >= COMMIT_LARGE)?;
    let origin = timeline.ticks.iter().rfind(|tick| tick.nfs_server.is_some())?.origin;
    let summary = format!("NFS clients sent this server {each} for each COMMIT");
    let text = format!(
        "It took {written} and {commits} COMMITs. Each waits for what has not reached the disk yet."
    );
    let weight = (Severity::Info, Cause::None, Confidence::Medium);
    let finding = Finding::stating("nfs-large-commits", weight, summary).citing(origin, text);
    Some(finding.advising("On a client", "unstall explain /proc/self/mountstats"))
}
