//! What `run` says when it is done, to a person and in its JSON report.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use rustix::fs::FileType;
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;
use unstall_core::Bytes;
use unstall_host::{Root, memory};
use unstall_pace::{DeviceReport, Failure, Report, Unpaced};
use unstall_text::{duration, printable, shell_words};

use super::Args;

/// Less than this cannot stall a disk, so missing it is not worth a line in a log.
const NOTABLE: Bytes = Bytes::mib(16);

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
    is_sharing: bool,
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
            is_sharing: args.share.is_some(),
        }
    }
}

/// Away from a terminal, only what went wrong. `drained` unless the backlog was left to the kernel.
pub fn lines(report: &Report, times: Times, how: &Circumstances, drained: bool) -> Vec<String> {
    let failed = report.failures.iter();
    let mut lines: Vec<_> = failed
        .map(|failure| {
            format!("{} could not be written: {}", printable(&failure.path), failure.error)
        })
        .collect();
    let has_failed = !lines.is_empty();
    lines.extend(report.other_failures.iter().map(|Failure { path, error }| {
        format!("{} reports a write error, which need not be this job's: {error}", printable(path))
    }));
    if how.is_quiet || has_failed {
        return lines;
    }
    let written: Bytes = report.devices.iter().map(|device| device.written).sum();
    if how.is_terminal {
        // What the job flushed itself, as a close does on a stick, went past the window.
        let least = report.seen.filter(|_| drained && report.devices.len() == 1);
        let paced = |device| paced(device, least.unwrap_or_default(), drained);
        let devices: Vec<_> = report.devices.iter().filter_map(paced).collect();
        if !devices.is_empty() {
            lines.push(format!(
                "{}; {}",
                devices.join("; "),
                duration(times.command + times.drain)
            ));
        }
        let unpaced =
            |d: &DeviceReport| Some(format!("{}: {}", printable(&d.name), d.unpaced.as_ref()?));
        lines.extend(report.devices.iter().filter_map(unpaced));
    }
    lines.extend(unseen(report, written, how));
    if let Some(read) = report.read.filter(|&read| read > NOTABLE && read > written.scale(2.0))
        && how.is_sharing
        && how.is_terminal
    {
        lines.push(format!(
            "the job mostly read ({read}), and --share governs writes only; to slow its reads, use \
             ionice -c3 under the bfq scheduler, or systemd-run -p IOReadBandwidthMax=..."
        ));
    }
    if lines.is_empty() && how.is_terminal {
        lines.push("saw no buffered writes to pace".to_owned());
    }
    lines
}

fn paced(device: &DeviceReport, least: Bytes, drained: bool) -> Option<String> {
    let DeviceReport { written, backlog, backlog_max, .. } = device;
    let (name, is_measured) = (printable(&device.name), *written >= Bytes::mib(1));
    let head = match (drained, *written, *backlog) {
        (_, Bytes::ZERO, Bytes::ZERO) => return None,
        _ if device.unpaced == Some(Unpaced::Withdrawn) => format!("{written} sent to {name}"),
        (true, ..) => format!("{} safely on {name}", least.max(*written)),
        (false, ..) => format!("{written} on {name} and {backlog} still to be written"),
    };
    Some(match device.speed.filter(|_| is_measured) {
        Some(speed) => format!("{head} at {speed}, backlog at most {backlog_max}"),
        None => head,
    })
}

/// Says so if the writing seems to have been done out of sight, and how to bring it into sight.
fn unseen(report: &Report, written: Bytes, how: &Circumstances) -> Option<String> {
    let is_notable = |bytes: Option<Bytes>| bytes > Some(NOTABLE.max(written));
    let (inside, outside) = (is_notable(report.unseen), is_notable(report.dirtied_by_others));
    let is_curious = how.is_terminal && written == Bytes::ZERO;
    // Others write on any busy machine. That says something only if the job gave them data.
    let fed_a_writer = outside && is_notable(report.streamed);
    let command = &how.command;
    match &report.hidden_process {
        Some(name) if inside || outside || is_curious => Some(format!(
            "{} runs with other privileges, so its writes could not be seen or paced; use: {}",
            printable(name),
            match &how.elevated {
                Some((command, sudo)) => format!("{sudo} unstall run -- {command}"),
                None => format!("sudo unstall run -- {command}"),
            }
        )),
        _ if inside => {
            report.unseen.map(|unseen| format!("{unseen} was written out of sight, and not paced"))
        }
        _ if how.is_piped && written == Bytes::ZERO && (fed_a_writer || is_curious) => {
            Some(format!(
                "nothing was paced: what follows the pipe is not part of the command; use: \
             unstall run -- sh -c {}",
                shell_words([format!("{command} | ... > FILE")])
            ))
        }
        _ if outside && is_curious => Some(
            "nothing was paced: the writing was done outside the command; if it asked a server to \
             write, use: sudo unstall run --pid SERVER_PID"
                .to_owned(),
        ),
        _ => None,
    }
}

#[derive(Serialize)]
struct Json {
    schema: u32,
    command_s: f64,
    drain_s: f64,
    /// Of unstall alone, as is the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resident_bytes_max: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unseen_bytes: Option<u64>,
    devices: Vec<DeviceJson>,
    failures: Vec<FailureJson>,
}

#[derive(Serialize)]
struct DeviceJson {
    name: String,
    written_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes_per_s: Option<u64>,
    backlog_bytes_max: u64,
    window_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize)]
struct FailureJson {
    path: String,
    error: String,
}

pub fn write_json(mut file: File, report: &Report, times: Times) -> io::Result<()> {
    let device = |device: &DeviceReport| DeviceJson {
        name: device.name.clone(),
        written_bytes: device.written.0,
        bytes_per_s: device.speed.map(|speed| speed.0),
        backlog_bytes_max: device.backlog_max.0,
        window_bytes: device.window.0,
        note: device.unpaced.as_ref().map(ToString::to_string),
    };
    let failures = report.failures.iter().map(|failure| FailureJson {
        path: failure.path.to_string_lossy().into_owned(),
        error: failure.error.to_string(),
    });
    let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let json = Json {
        schema: 1,
        command_s: times.command.as_secs_f64(),
        drain_s: times.drain.as_secs_f64(),
        cpu_s: cpu.ok().map(|cpu| cpu.as_secs_f64()),
        resident_bytes_max: memory::own_resident_max(&Root::live()).map(|bytes| bytes.0),
        unseen_bytes: report.unseen.map(|bytes| bytes.0),
        devices: report.devices.iter().map(device).collect(),
        failures: failures.collect(),
    };
    file.write_all(crate::output::json_text(&json)?.as_bytes())
}

#[cfg(test)]
mod tests {
    use unstall_core::Rate;

    use super::*;

    const TIMES: Times = Times { command: Duration::from_secs(9), drain: Duration::from_secs(1) };

    fn said(report: &Report, is_terminal: bool) -> Vec<String> {
        let command = "pg_dump 'a b'".to_owned();
        let how = Circumstances { command, is_terminal, is_piped: true, ..Default::default() };
        lines(report, TIMES, &how, true)
    }

    #[test]
    fn success_is_one_line_on_a_terminal_and_none_in_a_log() {
        let devices = vec![DeviceReport {
            name: "sdb".into(),
            written: Bytes::mib(400),
            speed: Some(Rate::mib_per_s(40)),
            backlog_max: Bytes::mib(41),
            ..Default::default()
        }];
        let report = Report { devices, ..Default::default() };
        let line = "400 MiB safely on sdb at 40 MiB/s, backlog at most 41 MiB; 10.0 s";
        assert_eq!(said(&report, true), [line]);
        assert!(said(&report, false).is_empty());
        let flushed_by_close = Report { seen: Some(Bytes::mib(440)), ..report };
        assert!(said(&flushed_by_close, true)[0].starts_with("440 MiB safely on sdb"));
    }

    #[test]
    fn data_is_not_called_safe_on_a_disk_that_left_before_the_closing_sync() {
        let devices = vec![DeviceReport {
            name: "sdb".into(),
            written: Bytes::mib(400),
            unpaced: Some(Unpaced::Withdrawn),
            ..Default::default()
        }];
        let lines = said(&Report { devices, ..Default::default() }, true);
        assert_eq!(lines[0], "400 MiB sent to sdb; 10.0 s");
        assert!(lines[1].starts_with("sdb: it was removed before the job ended"), "{lines:?}");
    }

    #[test]
    fn a_pipe_is_blamed_in_a_log_only_when_the_job_fed_somebody_who_wrote() {
        let mut report = Report::default();
        assert!(said(&report, false).is_empty());
        report.dirtied_by_others = Some(Bytes::mib(400));
        assert!(said(&report, false).is_empty());
        report.streamed = Some(Bytes::mib(400));
        let lines = said(&report, false);
        assert!(lines[0].ends_with(r"sh -c 'pg_dump '\''a b'\'' | ... > FILE'"), "{lines:?}");
    }
}
