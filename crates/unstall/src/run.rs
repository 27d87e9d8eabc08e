//! `unstall run`: starts a command, stands in for it, and has its writes paced.

mod json;
pub mod status_line;
mod summary;

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use unstall_core::{Rate, Share};
use unstall_host::Root;
use unstall_host::process::{self, Descriptor, Io};
use unstall_pace::internal::{Places, Session};
use unstall_pace::{Job, Options, Shim, mentioned_paths};
use unstall_supervise::child::{self, Child, Ending};
use unstall_supervise::signals::Signals;
use unstall_supervise::witness::Witness;
use unstall_supervise::{NOT_EXECUTABLE, NOT_FOUND, follow, interruptibly, stand_in};
use unstall_text::printable;

use self::status_line::StatusLine;
use self::summary::{Circumstances, Times};
use crate::destination;
use crate::output::note;
use crate::values::time_within;

/// The command succeeded, but its data could not be written or synced.
const NOT_WRITTEN: u8 = 125;

#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "\
Examples:
  unstall run -- cp big.iso /media/stick/
  unstall run --share 50% -- sh -c 'pg_dump shop | gzip > shop.sql.gz'
  sudo unstall run -- dd if=os.img of=/dev/sdX bs=4M
  unstall run --pid 4211

The exit status is the command's own; 125 if it succeeded but its data could not be written or
synced, 126 if it could not be started, and 127 if it was not found."
)]
pub struct Args {
    /// Unwritten data to allow, as time of the disk's work
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = time_within("1ms", "1h"))]
    backlog: Duration,
    /// Data to put in the disk's queue at once, as time [default: the least that costs little speed]
    #[arg(long, value_name = "TIME", value_parser = time_within("1ms", "1h"))]
    latency: Option<Duration>,
    /// Keep only this share of a disk's time, such as 50%, if others want the rest; take what they leave
    #[arg(long, value_name = "PERCENT")]
    share: Option<Share>,
    /// Read and write each disk at most this fast in all, such as 20M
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
    let mut circumstances = Circumstances::observe(&args);
    let signals = Signals::block();
    let options = Options {
        backlog: args.backlog,
        latency: args.latency,
        share: args.share,
        rate: args.rate,
        drop_cache: args.drop_cache,
    };

    let began = Instant::now();
    let (child, mut session) = if let Some(pid) = args.pid {
        check_visible(pid)?;
        (None, Session::new(Job::Process(pid), options, None).context("cannot pace")?)
    } else {
        let program = args.command.first().context("no command was given")?;
        let shim = shim_for(program, &args);
        let variables = shim.as_ref().map_or(&[][..], Shim::variables).to_vec();
        let mut session = Session::new(Job::Children, options, shim).context("cannot pace")?;
        let child = match Child::spawn(&args.command, &variables, &signals) {
            Ok(child) => child,
            Err(error) => {
                note(format_args!("cannot run {}: {error}", printable(program)));
                let is_missing = error.kind() == io::ErrorKind::NotFound;
                return Ok(ExitCode::from(if is_missing { NOT_FOUND } else { NOT_EXECUTABLE }));
            }
        };
        session.places = places(&args.command, &inherited);
        child::step_aside(&inherited);
        (Some((child, Witness::start(&signals))), session)
    };
    match session.start_pacing() {
        Ok(()) => {}
        Err(error) if child.is_none() => return Err(error).context("cannot pace"),
        Err(error) => {
            circumstances.is_unpaced = true;
            if !args.quiet {
                note(format_args!("the command runs unpaced: {error}"));
            }
        }
    }

    let is_shown = !args.quiet && io::stderr().is_terminal();
    let mut line = StatusLine::new(is_shown.then(|| session.monitor()));
    let ending = match child {
        Some((child, witness)) => stand_in(child, witness, &signals, &mut line),
        None => follow(args.pid.unwrap_or_default(), &signals, &mut line),
    };
    let command_time = began.elapsed();
    let is_detached = args.pid.is_some() && ending != Ending::SUCCESS;
    let is_synced = !args.no_wait && !is_detached;
    line.draining();
    let outcome = match is_synced {
        true => interruptibly(&signals, &mut line, || session.finish()),
        false => Ok(session.abandon()),
    };
    drop(line);
    let outcome = match outcome {
        Ok(outcome) => outcome,
        Err(signal) => {
            note("interrupted: some of the data is not on disk yet");
            return Ok(Ending::Signal(signal).repeat());
        }
    };

    let times = Times { command: command_time, drain: began.elapsed() - command_time };
    summary::lines(&outcome, times, &circumstances, is_synced).iter().for_each(note);
    if let Some(Err(error)) = report_file.map(|file| json::write(file, &outcome, times)) {
        note(format_args!("cannot write the report: {error}"));
    }
    let is_lost = ending == Ending::SUCCESS && !outcome.is_durable();
    Ok(if is_lost { ExitCode::from(NOT_WRITTEN) } else { ending.repeat() })
}

fn shim_for(program: &OsString, args: &Args) -> Option<Shim> {
    let shim = if args.no_shim { None } else { Shim::for_program(program) };
    match &shim {
        Some(shim) if args.drop_cache => shim.drop_what_is_read(),
        None if args.drop_cache && !args.quiet => {
            note("without the shim, --drop-cache covers what is written but not what is read");
        }
        _ => {}
    }
    shim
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

/// Where the command is pointed: its working folder, its arguments, and the files it inherits open.
fn places(command: &[OsString], inherited: &[i32]) -> Places {
    let working_folder = env::current_dir().ok();
    let mut named = mentioned_paths(working_folder.as_deref().unwrap_or("/".as_ref()), command);
    named.remove(0);
    let root = Root::live();
    let open = process::own_id(&root).map(|own| Descriptor::writable(&root, own));
    let is_passed_on = |it: &Descriptor| it.fd <= 2 || inherited.contains(&(it.fd as i32));
    let paths = open.into_iter().flatten().filter(is_passed_on).filter_map(|it| it.path(&root));
    named.extend(paths.filter(|path| path.is_absolute()));
    Places { working_folder, named }
}
