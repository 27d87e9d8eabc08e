//! `unstall run`: starts a command, stands in for it, and has its writes paced.

pub mod child;
pub mod signals;
pub mod status_line;
mod summary;
pub mod witness;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, bail};
use unstall_core::{Rate, Share};
use unstall_host::Root;
use unstall_host::process::{self, Io};
use unstall_pace::{Job, Options, Pacer, Report, Shim, mentioned_paths};
use unstall_text::printable;

use self::child::{Child, Ending};
use self::signals::{Reaction, Signals};
use self::status_line::StatusLine;
use self::summary::{Circumstances, Times};
use self::witness::Witness;
use crate::destination;
use crate::output::note;
use crate::values::time_within;

/// The command succeeded, but its data could not be written.
const NOT_WRITTEN: u8 = 125;
pub const NOT_EXECUTABLE: u8 = 126;
pub const NOT_FOUND: u8 = 127;
const TICK: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "\
Examples:
  unstall run -- cp big.iso /media/stick/
  unstall run --share 50% -- sh -c 'pg_dump shop | gzip > shop.sql.gz'
  sudo unstall run -- dd if=os.img of=/dev/sdX bs=4M
  unstall run --pid 4211

The exit status is the command's own; 125 if it succeeded but its data could not be written, 126 if
it could not be started, and 127 if it was not found."
)]
pub struct Args {
    /// Unwritten data to allow, as time of the disk's work
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = time_within("1ms", "1h"))]
    backlog: Duration,
    /// Data to put in the disk's queue at once, as time [default: the least that costs little speed]
    #[arg(long, value_name = "TIME", value_parser = time_within("1ms", "1h"))]
    latency: Option<Duration>,
    /// Take at most this share of a disk's time while others use it, such as 50%
    #[arg(long, value_name = "PERCENT")]
    share: Option<Share>,
    /// Write to each disk at most this fast, such as 20M
    #[arg(long, value_name = "SPEED")]
    rate: Option<Rate>,
    /// Keep what the command reads and writes out of the cache; what was cached before stays
    #[arg(long)]
    drop_cache: bool,
    /// Return when the command does, without waiting for its data to reach the disk
    #[arg(long)]
    no_wait: bool,
    /// Load nothing into the command, and hold it through the kernel alone
    #[arg(long)]
    no_shim: bool,
    /// Print nothing unless data could not be written
    #[arg(long, short)]
    quiet: bool,
    /// Write the figures of the run to FILE, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Pace a process that is already running, until it exits
    #[arg(long, conflicts_with = "command", value_parser = clap::value_parser!(u32).range(1..))]
    pid: Option<u32>,
    /// The command and its arguments
    #[arg(value_name = "CMD", required_unless_present = "pid", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let create = |path: &PathBuf| {
        destination::emptied(path)
            .with_context(|| format!("cannot write the report {}", printable(path)))
    };
    let inherited = child::inherited_descriptors();
    let report_file = args.report.as_ref().map(create).transpose()?;
    let circumstances = Circumstances::observe(&args);
    let signals = Signals::block();
    let options = Options {
        backlog: args.backlog,
        latency: args.latency,
        share: args.share,
        rate: args.rate,
        drop_cache: args.drop_cache,
    };

    let began = Instant::now();
    let (child, pacer) = if let Some(pid) = args.pid {
        check_visible(pid)?;
        (None, Some(Pacer::start(Job::Process(pid), options, None).context("cannot pace")?))
    } else {
        let program = args.command.first().context("no command was given")?;
        let shim = if args.no_shim { None } else { Shim::for_program(program) };
        match &shim {
            Some(shim) if args.drop_cache => shim.drop_what_is_read(),
            None if args.drop_cache && !args.quiet => {
                note("without the shim, --drop-cache covers what is written but not what is read");
            }
            _ => {}
        }
        let variables = shim.as_ref().map_or(&[][..], Shim::variables);
        let child = match Child::spawn(&args.command, variables, &signals) {
            Ok(child) => child,
            Err(error) => {
                note(format_args!("cannot run {}: {error}", printable(program)));
                let is_missing = error.kind() == io::ErrorKind::NotFound;
                return Ok(ExitCode::from(if is_missing { NOT_FOUND } else { NOT_EXECUTABLE }));
            }
        };
        let hints = mentioned_paths(&env::current_dir().unwrap_or_default(), &args.command);
        child::step_aside(&inherited);
        let witness = Witness::start(&signals);
        let pacer = Pacer::start(Job::Children, options, shim)
            .map(|pacer| pacer.with_hints(hints))
            .inspect_err(|error| note(format_args!("the command runs unpaced: {error}")));
        (Some((child, witness)), pacer.ok())
    };

    let shown = pacer.as_ref().filter(|_| !args.quiet && io::stderr().is_terminal());
    let mut line = StatusLine::new(shown.map(Pacer::monitor));
    let ending = match child {
        Some((child, witness)) => stand_in(child, witness, &signals, &mut line),
        None => follow(args.pid.unwrap_or_default(), &signals, &mut line),
    };
    let command_time = began.elapsed();
    let is_detached = args.pid.is_some() && ending != Ending::SUCCESS;
    let report = match pacer {
        Some(pacer) if args.no_wait || is_detached => Ok(pacer.abandon()),
        Some(pacer) => drain(pacer, &signals, &mut line),
        None => return Ok(ending.repeat()),
    };
    drop(line);
    let report = match report {
        Ok(report) => report,
        Err(signal) => {
            note("interrupted: some of the data is not on disk yet");
            return Ok(Ending::Signal(signal).repeat());
        }
    };

    let times = Times { command: command_time, drain: began.elapsed() - command_time };
    summary::lines(&report, times, &circumstances, !args.no_wait && !is_detached)
        .iter()
        .for_each(note);
    if let Some(Err(error)) = report_file.map(|file| summary::write_json(file, &report, times)) {
        note(format_args!("cannot write the report: {error}"));
    }
    let is_lost = ending == Ending::SUCCESS && !report.failures.is_empty();
    Ok(if is_lost { ExitCode::from(NOT_WRITTEN) } else { ending.repeat() })
}

fn check_visible(pid: u32) -> anyhow::Result<()> {
    let root = crate::live::root()?;
    if !process::is_alive(&root, pid) {
        bail!("there is no process {pid}");
    }
    if Io::read(&root, pid).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        bail!("process {pid} belongs to someone else; try: sudo unstall run --pid {pid}");
    }
    Ok(())
}

/// Passes signals on, and stops when the child does, until it ends.
pub fn stand_in(
    mut child: Child,
    mut witness: Option<Witness>,
    signals: &Signals,
    line: &mut StatusLine,
) -> Ending {
    let mut is_stop_asked = false;
    loop {
        if let Some(ending) = child.poll() {
            return ending;
        }
        // Elsewhere, whoever stopped the child alone will continue it alone.
        if child.is_stopped() && (is_stop_asked || child::is_in_foreground()) {
            line.hide();
            child.repeat_stop();
            is_stop_asked = false;
        }
        line.refresh();
        // No signal need announce a move to the foreground.
        let timeout = (line.is_enabled() || child.is_stopped()).then_some(TICK);
        let event = signals.next(timeout).filter(|event| event.signal != libc::SIGCHLD);
        let Some(event) = event else { continue };
        let is_witnessed = witness.as_mut().and_then(|witness| witness.shares(event).ok());
        if is_witnessed.is_none() {
            witness = None;
        }
        if event.is_for(child.id(), child.is_in_group(), is_witnessed == Some(true))
            && !event.is_overtaken()
        {
            child.signal(event.signal);
        }
        match event.reaction() {
            Reaction::Stop => is_stop_asked = true,
            Reaction::Continue => is_stop_asked = false,
            Reaction::End | Reaction::None => {}
        }
    }
}

/// Waits for `done`, which is given up for a signal that asks this process to end.
fn attend<T>(
    signals: &Signals,
    line: &mut StatusLine,
    mut done: impl FnMut() -> Option<T>,
) -> Result<T, i32> {
    loop {
        if let Some(result) = done() {
            return Ok(result);
        }
        line.refresh();
        let Some(event) = signals.next(Some(TICK / 2)) else { continue };
        match event.reaction() {
            Reaction::End => return Err(event.signal),
            Reaction::Stop => {
                line.hide();
                signals::suffer(event.signal);
            }
            Reaction::Continue | Reaction::None => {}
        }
    }
}

/// Waits for somebody else's process, which gets none of this one's signals.
fn follow(pid: u32, signals: &Signals, line: &mut StatusLine) -> Ending {
    let ended = || (!process::is_alive(&Root::live(), pid)).then_some(Ending::SUCCESS);
    attend(signals, line, ended).unwrap_or_else(Ending::Signal)
}

fn drain(pacer: Pacer, signals: &Signals, line: &mut StatusLine) -> Result<Report, i32> {
    // What ended the command must not also cut its drain short.
    while signals.next(Some(Duration::ZERO)).is_some() {}
    line.draining();
    let (give, take) = mpsc::channel::<Pacer>();
    let (answer, answered) = mpsc::channel();
    let _ = thread::Builder::new().name("drain".into()).spawn(move || {
        if let Ok(pacer) = take.recv() {
            let _ = answer.send(pacer.finish());
        }
        Signals::wake();
    });
    match give.send(pacer) {
        Ok(()) => attend(signals, line, || answered.try_recv().ok()),
        Err(mpsc::SendError(pacer)) => Ok(pacer.finish()),
    }
}
