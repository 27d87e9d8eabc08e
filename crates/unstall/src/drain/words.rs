//! A drain's results as sentences.

use std::ffi::OsStr;

use unstall_core::Bytes;
use unstall_drain::{Evicted, Kind, Obstacle, Outcome, PATIENCE, Process, Scope, State, Target};
use unstall_text::{count, duration, printable, shell_words};

/// The first three of `items`, and how many more there are.
fn some_of(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(3);
    let first = items.take(3).collect::<Vec<_>>().join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}

fn process(process: &Process) -> String {
    format!("{} (pid {})", printable(&process.name), process.pid)
}

pub fn title(target: &Target) -> String {
    let name = printable(&target.name);
    match target.points.as_slice() {
        [] => name,
        points => format!("{name} ({})", some_of(points.iter().map(printable))),
    }
}

pub fn still_writing(writers: &[Process]) -> String {
    let verb = if writers.len() == 1 { "is" } else { "are" };
    format!("{} {verb} still writing", some_of(writers.iter().map(process)))
}

pub fn outcome(target: &Target, outcome: &Outcome) -> Vec<String> {
    if target.kind == Kind::Rest && outcome.state == State::Written {
        return Vec::new();
    }
    let amount = outcome.written.filter(|&bytes| bytes > Bytes::ZERO);
    let amount = amount.map(|bytes| format!(" ({bytes} in {})", duration(outcome.took)));
    let amount = amount.unwrap_or_default();
    let headline = match outcome.state {
        _ if target.kind == Kind::Memory => "lives in memory; there is nothing to write".into(),
        State::Written if outcome.is_still_written_to() => {
            format!("earlier data is written{amount}, but more is coming")
        }
        State::Written => format!("everything is written{amount}"),
        State::Synced if target.points.is_empty() => {
            "sent to the device by sync, but its own cache was not flushed".into()
        }
        State::Synced => "written by sync, which does not report errors".into(),
        State::Unreached => "not flushed".into(),
        State::Failed => "write error; data may have been lost".into(),
        State::NoAnswer => format!("no progress for {} s; not waiting for it", PATIENCE.as_secs()),
    };
    let mut details = Vec::new();
    for problem in &outcome.problems {
        let verb = if problem.is_write_error { "flush" } else { "open" };
        details.push(format!("Cannot {verb} {}: {}.", printable(&problem.path), problem.error));
    }
    match outcome.new_data {
        _ if !outcome.writers.is_empty() => {
            details.push(format!("{}.", still_writing(&outcome.writers)));
        }
        Some(new) if new.scope == Scope::Own => {
            details.push(format!("Something is still writing: {} since the flush.", new.bytes));
        }
        Some(new) => details.push(format!(
            "Something is still writing, here or elsewhere: {} host-wide since the flush.",
            new.bytes
        )),
        None => {}
    }
    match outcome.obstacles.as_deref() {
        None => {}
        Some([]) => details.push("Safe to unplug.".into()),
        Some(obstacles) => {
            details.push("Do not unplug it yet:".into());
            details.extend(obstacles.iter().map(|it| format!("  {}", advice(it, outcome.state))));
        }
    }
    let details = details.into_iter().map(|line| format!("  {line}"));
    [format!("{}: {headline}", title(target))].into_iter().chain(details).collect()
}

pub fn advice(obstacle: &Obstacle, state: State) -> String {
    let command = |verb: &str, path: &OsStr| shell_words([OsStr::new(verb), path]);
    match obstacle {
        Obstacle::Mounted(at) => format!("it is mounted: {}", command("umount", at.as_ref())),
        Obstacle::Swap(at) => format!("it holds swap: {}", command("swapoff", at.as_ref())),
        Obstacle::Holder(name) => {
            let tool = match name {
                _ if name.starts_with("dm-") => " with cryptsetup, vgchange or dmsetup",
                _ if name.starts_with("md") => " with mdadm --stop",
                _ if name.starts_with("loop") => " with losetup --detach",
                _ => "",
            };
            format!("{} is built on it: stop that{tool}", printable(name))
        }
        Obstacle::Open(by) => format!("{} has it open for writing: let that finish", process(by)),
        Obstacle::Claimed => {
            "something unseen is using it: look for a lazy unmount, a container or a pool".into()
        }
        Obstacle::NotFlushed if state == State::Failed => {
            "not all of its data arrived: check the kernel's log, and copy it again".into()
        }
        Obstacle::NotFlushed => "it could not be flushed directly: run this as root".into(),
        Obstacle::Unseen => {
            "not every process can be seen: run this as root, outside any container".into()
        }
    }
}

pub fn conclusion(is_written: bool, is_busy: bool) -> &'static str {
    match (is_written, is_busy) {
        (true, false) => "Everything is written.",
        (true, true) => "Earlier data is written, but more is coming.",
        (false, _) => "Not everything is known to be written.",
    }
}

pub fn evicted(report: &Evicted) -> String {
    let files = count(report.files, "file");
    let mut text = match report.dropped {
        Some(it) if it.scope == Scope::Own => {
            format!("Dropped {} of {files} from the cache.", it.bytes)
        }
        Some(it) => format!("Dropped {files} from the cache, which lost {} host-wide.", it.bytes),
        None => format!("Dropped {files} from the cache."),
    };
    if let Some(kept) = report.kept.filter(|&kept| kept > Bytes::ZERO) {
        text += &format!("\n  {kept} stayed: mapped, written again, or stored nowhere else.");
    }
    let skipped = [
        (report.leased, "leased file"),
        (report.unreadable, "unreadable path"),
        (report.mounts, "other mount"),
    ];
    let skipped: Vec<_> =
        skipped.iter().filter(|it| it.0 > 0).map(|it| count(it.0, it.1)).collect();
    if !skipped.is_empty() {
        text += &format!("\n  Left alone: {}.", skipped.join(", "));
    }
    text
}
