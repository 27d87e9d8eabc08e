//! `checkpoint-write-harmless`: checkpoints take minutes, and that is by design.
//!
//! The write phase sleeps between buffers so as to fill `checkpoint_completion_target` of the time
//! until the next. People see `write=270 s` and suspect the disk. The rule is silent if any sync
//! was slow, since there is then something to worry about.

use std::time::Duration;

use unstall_text::duration;
use unstall_timeline::Timeline;

use super::sync_spike::is_spike;
use super::{checkpoints, written};
use crate::{Cause, Confidence, Evidence, Finding, Severity};

const WRITE_MIN: Duration = Duration::from_secs(30);

pub(crate) fn rule(timeline: &Timeline) -> Vec<Finding> {
    harmless(timeline).into_iter().collect()
}

fn harmless(timeline: &Timeline) -> Option<Finding> {
    let (event, longest) = checkpoints(timeline).max_by_key(|(_, one)| one.write)?;
    let (synced, slowest) = checkpoints(timeline).max_by_key(|(_, one)| one.sync)?;
    if longest.write < WRITE_MIN || checkpoints(timeline).any(|(_, one)| is_spike(one)) {
        return None;
    }
    let (bytes, write) = (written(longest), duration(longest.write));
    let pace = format!(
        "{} buffers of 8 KiB = {bytes} in {write} is {}: PostgreSQL sleeps between writes, \
        to spread them until the next checkpoint.",
        longest.buffers,
        bytes.per(longest.write)?,
    );
    let sync = format!("The longest sync phase took {}.", duration(slowest.sync));
    Some(Finding {
        id: "checkpoint-write-harmless",
        severity: Severity::Info,
        cause: Cause::None,
        confidence: Confidence::High,
        summary: format!("Checkpoints write for up to {write} on purpose, and no fsync stalled"),
        evidence: vec![
            Evidence { text: pace, origin: Some(event.origin) },
            Evidence { text: sync, origin: Some(synced.origin) },
        ],
        advice: Vec::new(),
        spans: Vec::new(),
        device: None,
    })
}
