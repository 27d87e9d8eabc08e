//! The figures of an incident, each with a name for programs and one for people.

use std::time::Duration;

use serde_json::{Value, json};
use unstall_core::{Bytes, Rate};
use unstall_diagnose::Figures;
use unstall_text::duration;
use unstall_timeline::Fraction;

pub struct Figure {
    key: &'static str,
    value: Value,
    pub label: &'static str,
    pub shown: String,
}

/// Those that are known.
pub fn list(figures: &Figures) -> Vec<Figure> {
    let bytes = |bytes: Bytes| (json!(bytes.0), bytes.to_string());
    let rate = |rate: Rate| (json!(rate.0), rate.to_string());
    let time = |time: Duration| (json!(time.as_secs_f64()), duration(time));
    let count = |count: u64| (json!(count), count.to_string());
    let part = |part: Fraction| {
        let percent = (f64::from(part.0) * 1e4).round() / 100.0;
        (json!(percent), format!("{percent:.0}%"))
    };
    let all = [
        ("dirty_bytes_max", "Peak dirty", figures.dirty_max.map(bytes)),
        ("writeback_bytes_max", "Peak write-back", figures.writeback_max.map(bytes)),
        ("backlog_s_max", "Longest backlog", figures.backlog_time_max.map(time)),
        ("write_bytes_per_s_max", "Peak writing", figures.writing_max.map(rate)),
        ("read_bytes_per_s_max", "Peak reading", figures.reading_max.map(rate)),
        ("blocked_tasks_max", "Most tasks blocked", figures.blocked_max.map(u64::from).map(count)),
        ("iowait_percent_max", "Peak iowait", figures.iowait_max.map(part)),
        ("checkpoints", "Checkpoints", figures.checkpoints.map(count)),
        ("checkpoint_sync_s_max", "Longest checkpoint sync", figures.checkpoint_sync_max.map(time)),
        ("hung_tasks", "Hung tasks", figures.hung_tasks.map(count)),
        ("nfs_writes", "NFS WRITEs", figures.nfs.writes.map(count)),
        ("nfs_commits", "NFS COMMITs", figures.nfs.commits.map(count)),
        ("nfs_commit_s_max", "Longest COMMIT", figures.nfs.commit_max.map(time)),
        ("nfs_write_queue_s_mean", "Mean WRITE queueing", figures.nfs.write_wait_mean.map(time)),
        ("nfs_write_s_mean", "Mean WRITE reply", figures.nfs.write_mean.map(time)),
        ("nfs_commit_s_mean", "Mean COMMIT reply", figures.nfs.commit_mean.map(time)),
        ("nfs_read_s_mean", "Mean READ reply", figures.nfs.read_mean.map(time)),
    ];
    let known = all.into_iter().filter_map(|(key, label, figure)| {
        figure.map(|(value, shown)| Figure { key, value, label, shown })
    });
    known.collect()
}

pub fn json(figures: &Figures) -> Value {
    list(figures).into_iter().map(|figure| (figure.key, figure.value)).collect()
}
