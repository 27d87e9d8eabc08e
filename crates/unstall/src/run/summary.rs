//! What `run` says when it is done.

#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal};
use std::time::Duration;

use rustix::fs::FileType;
use unstall_core::Bytes;
use unstall_pace::internal::{Answer, FileSystem, Obstacle, Outcome};
use unstall_pace::{DeviceReport, Failure, Report, Unpaced};
use unstall_text::{duration, printable, shell_words};

use super::Args;

/// Less than this cannot stall a disk, so missing it is not worth a line in a log.
const NOTABLE: Bytes = Bytes::mib(16);
/// Less than this is over too soon to have a speed, and may be the file system's own bookkeeping.
const MEASURABLE: Bytes = Bytes::mib(1);
/// A closing sync this long needs explaining, after a job that seemed to write nothing.
const LONG_SYNC: Duration = Duration::from_secs(2);
/// Reads that were not paced are mentioned if they were this many times all that was.
const MOSTLY_READ_FACTOR: f64 = 2.0;

#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub command: Duration,
    pub drain: Duration,
}

/// How `run` was called.
#[derive(Clone, Debug, Default)]
pub struct Circumstances {
    command: String,
    /// The command without the `sudo` or `doas` in front of it, and that word.
    elevated: Option<(String, String)>,
    is_quiet: bool,
    is_terminal: bool,
    is_piped: bool,
    /// Whether a share or a rate was asked for.
    is_limited: bool,
    is_shim_off: bool,
    /// Whether pacing could not start, which has been said already.
    pub is_unpaced: bool,
}

impl Circumstances {
    /// Call this while stdout is still the caller's.
    pub fn observe(args: &Args) -> Self {
        let elevated = match args.command.as_slice() {
            [first, second, ..] if first == "sudo" || first == "doas" => {
                let is_option = second.as_encoded_bytes().starts_with(b"-");
                (!is_option).then(|| (shell_words(&args.command[1..]), printable(first)))
            }
            _ => None,
        };
        let stdout =
            rustix::fs::fstat(io::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
        Self {
            command: shell_words(&args.command),
            elevated,
            is_quiet: args.quiet,
            is_terminal: io::stderr().is_terminal(),
            is_piped: args.pid.is_none() && stdout == Ok(FileType::Fifo),
            is_limited: args.share.is_some() || args.rate.is_some(),
            is_shim_off: args.no_shim,
            is_unpaced: false,
        }
    }
}

/// Away from a terminal, only what went wrong. `is_synced` unless the backlog was left to the kernel.
pub fn lines(outcome: &Outcome, times: Times, how: &Circumstances, is_synced: bool) -> Vec<String> {
    let mut lines = failures(outcome);
    if how.is_quiet || !outcome.is_durable() {
        return lines;
    }
    let headline = headline(outcome, times, is_synced, how.is_unpaced).filter(|_| how.is_terminal);
    let has_headline = headline.is_some();
    lines.extend(headline);
    let not_started = outcome.not_started.iter();
    lines.extend(
        not_started.map(|(name, error)| format!("{} was not paced: {error}", printable(name))),
    );
    let escaped = escaped(outcome, how);
    if how.is_terminal && !has_headline && escaped.is_none() && !how.is_unpaced {
        lines.push(nothing_paced(outcome, times, is_synced));
    }
    lines.extend(escaped);
    if how.is_terminal {
        lines.extend(pacing_notes(outcome, how));
    }
    lines.extend(sync_notes(outcome, how));
    lines
}

fn failures(outcome: &Outcome) -> Vec<String> {
    let line = |what: &str, Failure { path, error }: &Failure| {
        format!("{} {what}: {error}", printable(path))
    };
    let Report { failures, other_failures, .. } = &outcome.report;
    let failed = failures.iter().map(|it| line("could not be written", it));
    let not_synced = outcome.not_synced().map(|it| line("is not known to be synced", &it));
    let theirs = "reports a write error, which need not be this job's";
    failed.chain(not_synced).chain(other_failures.iter().map(|it| line(theirs, it))).collect()
}

/// What went through the windows.
fn paced(report: &Report) -> Bytes {
    report.devices.iter().map(|device| device.written).sum()
}

/// What the job wrote out of sight, if that is enough to make the figures of the devices misleading.
fn unseen(report: &Report) -> Option<Bytes> {
    report.unseen.filter(|&unseen| unseen > NOTABLE.min(paced(report)).max(MEASURABLE))
}

/// The size, the place, the speed and the time. The speed is the size over the time.
fn headline(outcome: &Outcome, times: Times, is_synced: bool, is_unpaced: bool) -> Option<String> {
    let report = &outcome.report;
    // Beside a large job, a line in a log does not earn its disk a mention.
    let least = if paced(report) >= NOTABLE { MEASURABLE } else { Bytes(1) };
    let is_used = |device: &&DeviceReport| device.written + device.backlog >= least;
    let used: Vec<_> = report.devices.iter().filter(is_used).collect();
    let devices = if used.is_empty() { report.devices.iter().collect() } else { used.clone() };
    let backlog: Bytes = devices.iter().map(|device| device.backlog).sum();
    let size = outcome.total.unwrap_or(paced(report) + backlog);
    if used.is_empty() && size < MEASURABLE {
        return None;
    }
    let is_exact = outcome.total.is_some() && outcome.cancelled < MEASURABLE;
    let amount = if is_exact { size.to_string() } else { format!("at least {size}") };
    let place = match Vec::from_iter(devices.iter().map(|device| printable(&device.name))) {
        names if outcome.is_located && !names.is_empty() => names.join(" and "),
        _ => "disk".to_owned(),
    };
    let time = times.command + times.drain;
    let was_watched =
        !is_unpaced && outcome.not_started.is_empty() && outcome.short_of_space.is_empty();
    let is_whole = was_watched && unseen(report).is_none();
    if !is_synced {
        let least = if is_whole { "" } else { "at least " };
        return Some(format!(
            "{amount} written, {least}{backlog} of it not yet on disk; {}",
            duration(time)
        ));
    }
    let state = if devices.iter().any(|device| device.unpaced == Some(Unpaced::Withdrawn)) {
        "sent to"
    } else if outcome.file_systems.iter().any(|it| it.may_hide_errors) {
        "synced to"
    } else {
        "safely on"
    };
    let mut line = format!("{amount} {state} {place}");
    if let Some(speed) = size.per(time).filter(|_| size >= MEASURABLE && is_exact) {
        line += &format!(" at {speed}");
    }
    let is_counted = |it: &&DeviceReport| !matches!(it.unpaced, Some(Unpaced::FileSystem(_)));
    if is_whole && paced(report) >= MEASURABLE && devices.iter().all(is_counted) {
        let most: Bytes = devices.iter().map(|device| device.backlog_max).sum();
        line += &format!(", backlog at most {most}");
    }
    Some(format!("{line}; {}", duration(time)))
}

fn nothing_paced(outcome: &Outcome, times: Times, is_synced: bool) -> String {
    let mut line = match outcome.cancelled {
        cancelled if cancelled >= MEASURABLE => {
            format!("nothing was paced, and {cancelled} was deleted before it was written")
        }
        _ => "saw no buffered writes to pace".to_owned(),
    };
    if is_synced && outcome.file_systems.iter().all(|it| it.answer == Answer::Synced) {
        line += "; whatever changed is synced";
    }
    if times.drain >= LONG_SYNC {
        line += &format!("; the closing sync took {}", duration(times.drain));
    }
    line
}

/// Says so if writing escaped the pacing, and how to bring it in. Others' writes are no evidence.
fn escaped(outcome: &Outcome, how: &Circumstances) -> Option<String> {
    let (report, command) = (&outcome.report, &how.command);
    let unseen = unseen(report).filter(|&unseen| how.is_terminal || unseen > NOTABLE);
    let wrote_nothing = paced(report) == Bytes::ZERO && outcome.total < Some(MEASURABLE);
    if let Some(name) = &report.hidden_process
        && (unseen.is_some() || (how.is_terminal && wrote_nothing))
    {
        let remedy = match &how.elevated {
            Some((command, sudo)) => format!("{sudo} unstall run -- {command}"),
            None => format!("sudo unstall run -- {command}"),
        };
        let cause = "runs with other privileges, so its writes could not be seen or paced";
        return Some(format!("{} {cause}; use: {remedy}", printable(name)));
    }
    if let Some(unseen) = unseen.filter(|_| !how.is_unpaced && outcome.not_started.is_empty()) {
        return Some(unheld(outcome, how, unseen));
    }
    // On a terminal any output is worth the hint. In a log, only if somebody then wrote as much.
    let has_fed_writer = report.streamed.min(report.dirtied_by_others) > Some(NOTABLE);
    let has_output = how.is_terminal && report.streamed > Some(Bytes::ZERO);
    if wrote_nothing && how.is_piped && (has_fed_writer || has_output) {
        let whole = shell_words([format!("{command} | ... > FILE")]);
        return Some(format!(
            "nothing was paced: what follows the pipe is not part of the command; use: unstall run \
             -- sh -c {whole}"
        ));
    }
    let sent = report.streamed.filter(|_| wrote_nothing && how.is_terminal && has_fed_writer)?;
    Some(format!(
        "nothing was paced: the command passed {sent} on instead of writing it; if a server wrote \
         that, use: sudo unstall run --pid SERVER_PID"
    ))
}

fn unheld(outcome: &Outcome, how: &Circumstances, unseen: Bytes) -> String {
    let remedy = if how.is_shim_off {
        "leave out --no-shim".to_owned()
    } else {
        let mut owed = outcome.file_systems.iter().filter(|it| it.is_owed);
        match (owed.next(), owed.next()) {
            (Some(only), None) if outcome.is_located => {
                let folder = shell_words([&only.path]);
                format!("to cap the backlog of any writer, use: sudo unstall tune {folder} --apply")
            }
            _ => "unstall tune or unstall guard can cap the backlog of any writer".to_owned(),
        }
    };
    let writer = outcome.unheld_writer.as_ref().map_or(how.command.clone(), printable);
    format!(
        "{unseen} was not paced: {writer} wrote it to files that were not found in time; {remedy}"
    )
}

fn pacing_notes(outcome: &Outcome, how: &Circumstances) -> Vec<String> {
    let report = &outcome.report;
    let note =
        |it: &DeviceReport| Some(format!("{}: {}", printable(&it.name), it.unpaced.as_ref()?));
    let mut lines: Vec<_> = report.devices.iter().filter_map(note).collect();
    // Requests in the queue are known to be others' only if the job had no other way to put them there.
    let went_past = outcome.total.map(|total| total - paced(report));
    let is_alone = lines.is_empty()
        && report.read < Some(outcome.read_paced + NOTABLE)
        && went_past < Some(NOTABLE);
    lines.extend(outcome.short_of_space.iter().map(|name| {
        let reason =
            "a nearly full file system was not paced, so that deleted space came back at once";
        format!("{}: {reason}", printable(name))
    }));
    lines.extend(outcome.squeezed.iter().filter(|_| is_alone).map(|(name, part)| {
        format!(
            "others were waiting for {} {:.0}% of the time; to leave them more of it, use --share 50%",
            printable(name),
            part * 100.0
        )
    }));
    let least = NOTABLE.max((paced(report) + outcome.read_paced).scale(MOSTLY_READ_FACTOR));
    let unpaced = report.read.map(|read| read - outcome.read_paced);
    if let Some(read) = unpaced.filter(|&read| how.is_limited && read > least) {
        lines.push(format!(
            "{read} of reads could not be paced, as with static and Go programs, mmap and small \
             files; to slow them, use ionice -c3 under the bfq scheduler, or systemd-run -p \
             IOReadBandwidthMax=..."
        ));
    }
    lines
}

/// What the closing sync left open, although nothing shows that the job has lost anything.
fn sync_notes(outcome: &Outcome, how: &Circumstances) -> Vec<String> {
    let is_wanted = how.is_terminal || outcome.report.unseen > Some(NOTABLE);
    let note = |it: &FileSystem| match it.answer {
        Answer::NotSynced(obstacle) if how.is_terminal => Some(format!(
            "{} was not synced: {obstacle}, and the job was not seen to change it",
            printable(&it.path)
        )),
        Answer::Synced if it.may_hide_errors && is_wanted => Some(format!(
            "{} was synced, but could not be checked for every write error; see the kernel's log",
            printable(&it.path)
        )),
        _ => None,
    };
    let is_reachable = |it: &&FileSystem| it.answer != Answer::NotSynced(Obstacle::Closed);
    outcome.file_systems.iter().filter(is_reachable).filter_map(note).collect()
}
