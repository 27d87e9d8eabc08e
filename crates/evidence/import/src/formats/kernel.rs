//! The kernel's log, from dmesg, syslog or the journal: hung tasks and device errors.

use std::time::Duration;

use unstall_timeline::{HungTask, System, Time, What};

use crate::format::{Format, Kind, Line, Reader};
use crate::number::decimal;
use crate::sink::Sink;
use crate::stamp::{self, Stamp};

/// With any prefix, or none.
pub const KIND: Kind = Kind {
    name: "kernel log",
    description: "kernel logs with hung tasks or I/O errors: dmesg, syslog, the journal",
    reader: Reader::Lines(|| Box::new(Log::default())),
};

/// No stack is deeper.
const FRAMES_MAX: usize = 128;
/// A report whose stack has not begun within this many lines has none.
const PREAMBLE_MAX: u64 = 40;
/// The most errors that are kept of one log.
const ERRORS_MAX: usize = 100_000;

/// What a message about a device in trouble says, and what stands before the device's name.
const ERRORS: [(&str, &str); 13] = [
    (" error, dev ", ", dev "),
    ("Buffer I/O error on dev", "on dev"),
    ("FAILED Result: ", "["),
    ("timing out command", "["),
    ("rejecting I/O to offline device", "["),
    ("Device offlined", "["),
    ("timeout, aborting", "nvme "),
    ("timeout, reset controller", "nvme "),
    ("controller is down", "nvme "),
    ("failed command: ", ""),
    ("exception Emask", ""),
    ("Disk failure on ", "failure on "),
    ("attempting task abort", "["),
];

/// An error that is older than this when a task hangs is not why it does.
const RECENT_S: u64 = 600;

#[derive(Default)]
struct Log {
    report: Option<Report>,
    errors: usize,
    /// The seconds since boot, and the line.
    last_error: Option<(u64, u64)>,
}

struct Report {
    task: HungTask,
    /// Frames that the unwinder marked as doubtful.
    guesses: Vec<String>,
    time: Option<Time>,
    line: u64,
}

/// The message, its time, and whether its prefix shows that it is the kernel's.
fn unwrap<'a>(line: &Line<'a>) -> (&'a str, Option<Stamp>, bool) {
    let (mut text, mut time) = (line.text.trim_start(), line.stamp);
    let mut is_kernel = false;
    if let Some((before, rest)) = text.split_once("kernel:").or(text.split_once(" kernel - - - "))
        && before.split_whitespace().count() <= 4
    {
        time = time.or_else(|| before.split(' ').find_map(stamp::parse).map(|found| found.0));
        (text, is_kernel) = (rest.trim_start(), true);
    }
    if text.starts_with("kern ") {
        text = text.splitn(3, ':').nth(2).unwrap_or(text).trim_start();
    } else if let [b'<', b'0'..=b'7', b'>', ..] = text.as_bytes() {
        text = &text[3..];
    }
    // Seconds since boot, a date, or the calling thread.
    while let Some((inside, rest)) = text.strip_prefix('[').and_then(|text| text.split_once(']')) {
        let inside = inside.trim();
        let is_uptime = inside.split_once('.').is_some_and(|(_, part)| part.len() == 6);
        if let Some((stamp, _)) = stamp::parse(inside) {
            time = time.or(Some(stamp));
        } else if decimal(inside.trim_start_matches(['T', 'C', '+'])).is_none() {
            break;
        }
        (text, is_kernel) = (rest.trim_start(), is_kernel || is_uptime);
    }
    (text, time, is_kernel)
}

/// The seconds in a line that starts as `[ 5000.123456]`.
fn uptime(line: &str) -> Option<u64> {
    line.split_once('[')?.1.split_once('.')?.0.trim().parse().ok()
}

/// Prose and SQL can mention an error too, so a line without the kernel's prefix must start as one.
fn starts_as_error(text: &str) -> bool {
    let starts = [
        "blk_update_request:",
        "print_req_error:",
        "end_request:",
        "Buffer I/O error",
        "nvme nvme",
        "EXT4-fs ",
        "XFS (",
        "BTRFS ",
        "md/raid",
    ];
    let is_numbered = |start| {
        text.strip_prefix(start).is_some_and(|rest: &str| rest.starts_with(char::is_numeric))
    };
    starts.iter().any(|start| text.starts_with(start))
        || ["ata", "sd "].into_iter().any(is_numbered)
        || text.split_once(" error, dev ").is_some_and(|(kind, rest)| {
            kind.split(' ').count() <= 3
                && !kind.contains(['"', '\''])
                && rest.contains(", sector ")
        })
}

fn hung_task(text: &str) -> Option<HungTask> {
    let (who, rest) = text.split_once("INFO: task ")?.1.split_once(" blocked ")?;
    let (name, pid) = who.rsplit_once(':')?;
    let seconds: u32 = rest.split_once("for more than ")?.1.split(' ').next()?.parse().ok()?;
    let blocked = Some(Duration::from_secs(seconds.into()));
    Some(HungTask { name: name.into(), pid: pid.parse().ok(), blocked, frames: Vec::new() })
}

/// The function of `[<ffffffff8125f795>] ? fsnotify+0x5/0x4b0`, and whether it is a guess.
fn frame(text: &str) -> Option<(&str, bool)> {
    let (before, _) = text.split_once("+0x")?;
    let (marks, name) = before.rsplit_once(' ').unwrap_or(("", before));
    let is_mark = |mark: &str| mark == "?" || mark.starts_with(['[', '(']);
    let name = name.rsplit(':').next()?.split('.').find(|part| !part.is_empty())?;
    (marks.split_whitespace().all(is_mark) && !text.starts_with("RIP"))
        .then_some((name, marks.ends_with('?')))
}

/// `Some` for an error, with the device if it is named.
fn device_error(text: &str) -> Option<Option<String>> {
    let (_, lead) = ERRORS.iter().find(|(sign, _)| text.contains(sign))?;
    let name = text.split_once(lead).and_then(|(_, rest)| {
        let rest = rest.strip_prefix("ice ").unwrap_or(rest).trim_start();
        rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next()
    });
    let name = name.filter(|name| name.starts_with(char::is_alphabetic));
    // Empty floppy and optical drives fail whenever they are probed.
    let is_probe = name.is_some_and(|name| name.starts_with("fd") || name.starts_with("sr"));
    let is_refusal = text.contains("not supported error") || text.contains("(DISCARD)");
    (!is_probe && !is_refusal).then(|| name.map(Into::into))
}

/// Whether a line without a prefix is one of those around a stack.
fn is_trimming(text: &str) -> bool {
    let starts = ["Tainted:", "Not tainted", "\"echo 0", "task:", "Call ", "<TASK>", "Workqueue:"];
    let registers = ["RIP:", "RSP:", "RAX:", "RDX:", "RBP:", "R10:", "R13:", "Code:", "</TASK>"];
    let is_address = |word: &str| word.len() == 16 && word.bytes().all(|b| b.is_ascii_hexdigit());
    starts.iter().chain(&registers).any(|start| text.starts_with(start))
        || text.split_whitespace().all(is_address)
        || text.split_whitespace().nth(1) == Some("D")
}

impl Format for Log {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let (text, stamp, is_kernel) = unwrap(line);
        if let Some(task) = hung_task(text) {
            self.finish(sink);
            let now = uptime(line.full).unwrap_or(0);
            if let Some((_, last)) =
                self.last_error.take_if(|(at, _)| now.saturating_sub(*at) > RECENT_S)
            {
                sink.forget_errors(last);
                sink.note("Device errors from long before this hung task were left out.");
            }
            sink.set_system(System::Linux);
            let time = stamp.map(|stamp| sink.time(stamp));
            self.report = Some(Report { task, guesses: Vec::new(), time, line: line.number });
            return true;
        }
        if text.starts_with("INFO: task ") && !text.ends_with('.') {
            // It was wrapped, and comes again with its rest.
            return false;
        }
        if let Some(device) = device_error(text).filter(|_| is_kernel || starts_as_error(text)) {
            self.errors += 1;
            self.last_error = uptime(line.full).map(|at| (at, line.number));
            if self.errors <= ERRORS_MAX {
                let time = stamp.map(|stamp| sink.time(stamp));
                sink.event(time, What::DeviceError { device });
            } else {
                sink.note("Only the first 100,000 device errors are kept.");
            }
            return true;
        }
        if let Some(report) = &mut self.report {
            let has_stack = !(report.task.frames.is_empty() && report.guesses.is_empty());
            let is_late = !has_stack && line.number > report.line + PREAMBLE_MAX;
            if is_late || has_stack && (text.starts_with("Call ") || text == "</TASK>") {
                self.finish(sink);
                return is_kernel || is_trimming(text);
            }
            if let Some((name, is_guess)) = frame(text) {
                let frames = if is_guess { &mut report.guesses } else { &mut report.task.frames };
                if frames.len() < FRAMES_MAX {
                    frames.push(name.into());
                }
                return true;
            }
            if is_trimming(text) {
                return true;
            }
        }
        if is_kernel {
            sink.input().records += 1;
        }
        is_kernel
    }

    fn finish(&mut self, sink: &mut Sink) {
        let Some(Report { mut task, guesses, time, line }) = self.report.take() else { return };
        if task.frames.is_empty() {
            task.frames = guesses;
        }
        let here = std::mem::replace(&mut sink.line, line);
        sink.event(time, What::HungTask(task));
        sink.line = here;
    }
}
