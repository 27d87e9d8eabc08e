//! A drain's results as JSON.

use serde_json::{Value, json};
use unstall_drain::{Drain, Evicted, Figure, Kind, Obstacle, Outcome, Scope, State, Target};

use super::words;

pub fn document(drain: &Drain, is_written: bool, evicted: Option<&Evicted>) -> Value {
    let devices: Vec<_> = drain.ended().map(|(_, target, end)| device(target, end)).collect();
    let cache = evicted.map(|report| {
        json!({
            "dropped": report.dropped.map(figure),
            "kept_bytes": report.kept.map(|bytes| bytes.0),
            "files": report.files,
            "skipped_leased": report.leased,
            "skipped_unreadable": report.unreadable,
            "skipped_mounts": report.mounts,
        })
    });
    json!({ "schema": 1, "written": is_written, "devices": devices, "cache": cache })
}

fn figure(figure: Figure) -> Value {
    json!({ "bytes": figure.bytes.0, "host_wide": figure.scope == Scope::Host })
}

fn device(target: &Target, outcome: &Outcome) -> Value {
    let writers = outcome.writers.iter().map(|it| json!({ "pid": it.pid, "name": it.name }));
    let errors = outcome.problems.iter().map(|it| {
        json!({
            "path": it.path.to_string_lossy(),
            "during": if it.is_write_error { "flush" } else { "open" },
            "message": it.error.to_string(),
        })
    });
    let obstacles = outcome.obstacles.iter().flatten().map(|it| {
        let id = match it {
            Obstacle::Mounted(_) => "mounted",
            Obstacle::Holder(_) => "holder",
            Obstacle::Swap(_) => "swap",
            Obstacle::Open(_) => "open",
            Obstacle::Claimed => "claimed",
            Obstacle::NotFlushed => "not-flushed",
            Obstacle::Unseen => "unseen",
        };
        json!({ "id": id, "advice": words::advice(it, outcome.state) })
    });
    json!({
        "name": target.name,
        "kind": match target.kind {
            Kind::Removable => "removable",
            Kind::Fixed => "fixed",
            Kind::Remote => "remote",
            Kind::Memory => "memory",
            Kind::Rest => "rest",
        },
        "mounts": target.points.iter().map(|at| at.to_string_lossy()).collect::<Vec<_>>(),
        "state": match outcome.state {
            State::Written => "written",
            State::Synced => "synced",
            State::Unreached => "unreached",
            State::Failed => "failed",
            State::NoAnswer => "no-answer",
        },
        "written_bytes": outcome.written.map(|bytes| bytes.0),
        "flush_s": outcome.took.as_secs_f64(),
        "errors": errors.collect::<Vec<_>>(),
        "still_writing": outcome.is_still_written_to(),
        "writers": writers.collect::<Vec<_>>(),
        "new_data": outcome.new_data.map(figure),
        "safe_to_unplug": outcome.obstacles.as_ref().map(Vec::is_empty),
        "obstacles": obstacles.collect::<Vec<_>>(),
    })
}
