//! `unstall tune`: the settings that suit the disk under a path, shown, tried or applied.

mod report;

use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use unstall_bench::Helper;
use unstall_core::{Bytes, Rate, parse_duration};
use unstall_host::Root;
use unstall_settings::{Error, Key, Owner, Plan, STATE_DIR, Store, render_for};
use unstall_text::{printable, shell_words};
use unstall_tune::speed::{self, Source};
use unstall_tune::{Goal, Note, Site, advise, measure, trial};

use self::report::{Comparison, Report};
use crate::output::{self, note};
use unstall_supervise::signals::ending_signals;

const NOTE: Note = |text| note(text);

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("changing").args(["apply", "measure"]).multiple(true)))]
#[command(
    arg_required_else_help = true,
    after_help = "\
Examples:
  unstall tune /mnt/backup                          # show the plan
  sudo unstall tune /mnt/backup --apply             # until the next reboot or replug
  sudo unstall tune /mnt/backup --apply --persist   # for good"
)]
pub struct Args {
    /// A folder or file on the disk to tune
    path: PathBuf,
    /// Also set what the whole host shares: dirty limits and, for NFS, timers and TCP buffers
    #[arg(long)]
    host: bool,
    /// Unwritten data to allow, as time of the disk's work [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    backlog: Option<Duration>,
    /// Data to put in the disk's queue at once, as time [default: 12ms, or 50ms if the disk seeks]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    latency: Option<Duration>,
    /// The disk's sustained speed, such as 80M [default: remembered, or from a short write test]
    #[arg(long, value_name = "SPEED")]
    speed: Option<Rate>,
    /// Try several plans for a few minutes, and propose only one that wins
    #[arg(long)]
    measure: bool,
    /// How much each run of --measure streams [default: 4 s of the disk's work]
    #[arg(long, requires = "measure")]
    size: Option<Bytes>,
    /// Make the changes; `unstall undo` takes them back
    #[arg(long)]
    apply: bool,
    /// Keep them after a reboot or a replug
    #[arg(long, requires = "apply")]
    persist: bool,
    /// Do not ask first
    #[arg(long, short, requires = "changing")]
    yes: bool,
    /// Print the settings for configuration management
    #[arg(long, conflicts_with_all = ["json", "apply"])]
    format: Option<Format>,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
    /// Where old values and speeds are kept
    #[arg(long, value_name = "DIR", default_value = STATE_DIR)]
    state_dir: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Sysctl,
    Udev,
    Tuned,
    Sh,
}

impl From<Format> for unstall_settings::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Sysctl => Self::Sysctl,
            Format::Udev => Self::Udev,
            Format::Tuned => Self::Tuned,
            Format::Sh => Self::Sh,
        }
    }
}

fn parse_time(text: &str) -> Result<Duration> {
    let time = parse_duration(text)?;
    ensure!(!time.is_zero(), "the time must be above zero");
    Ok(time)
}

pub fn main(args: Args) -> Result<ExitCode> {
    let changing = args.apply || args.measure;
    ensure!(
        !changing || args.yes || io::stdin().is_terminal(),
        "{} changes settings, and there is no terminal to ask on; add --yes to go ahead",
        if args.apply { "--apply" } else { "--measure" }
    );
    let root = Root::live();
    let unusable = || format!("cannot tune {}", printable(&args.path));
    let path = resolve(&args.path).with_context(unusable)?;
    // Locked before anything is read, so that no other run changes what the plan rests on.
    let store = changing.then(|| Store::lock(&root, &args.state_dir, Owner::Tune));
    let mut store = store.transpose().map_err(with_root_hint)?;
    if let Some(store) = &mut store {
        store.revert().context("cannot take back what a killed run left")?;
    }
    let site = Site::read_with_nfs(&root, &path).with_context(unusable)?;
    let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
    let (speed, source) = find_speed(&args, &site, folder)?;
    let goal =
        Goal { backlog: args.backlog, latency: args.latency, host: args.host, ..Goal::new(speed) };

    let mut advice = advise(&site, &goal);
    let mut measured = None;
    if args.measure && !advice.plan.changes.is_empty() {
        let candidates = trial::candidates(&site, &goal);
        let job = measure::Job::new(folder, helper()?, speed, args.size)?;
        note(job.announcement(candidates.len()));
        ask(&args, "Try settings, and put them back,", &site, &advice.plan)?;
        let results = job.run(&mut store, candidates, ending_signals(), NOTE)?;
        advice = results.recommended().advice.clone();
        measured = Some(Comparison(results));
    }

    let mut report = Report { path, site, speed, source, advice, measured, applied: None };
    if let Some(format) = args.format {
        report.measured.iter().for_each(|measured| note(format_args!("measured:\n{measured}")));
        report.advice.notes.iter().for_each(note);
        let (text, notes) = render_for(&root, &report.advice.whole, format.into());
        notes.iter().for_each(note);
        write!(io::stdout().lock(), "{text}")?;
        return Ok(ExitCode::SUCCESS);
    }
    if !args.json {
        // A closed pipe passes for success, which would be untrue with changes still to make.
        let shown = write!(io::stdout().lock(), "{report}");
        if args.apply {
            shown.ok().context("cannot print the plan, so nothing was changed")?;
        } else {
            shown?;
        }
    } else if args.apply && !args.yes {
        note(&report);
    }

    let plan = if args.persist { &report.advice.whole } else { &report.advice.plan };
    if let Some(store) = store.as_mut().filter(|_| args.apply && !plan.changes.is_empty()) {
        let verb = if args.persist { "Change settings for good" } else { "Change settings" };
        for change in plan.changes.iter().filter(|it| !report.advice.plan.changes.contains(it)) {
            note(format_args!(
                "also kept for good: {} = {}",
                change.key,
                printable(&change.proposed)
            ));
        }
        ask(&args, verb, &report.site, plan)?;
        let files = store.apply(plan, args.persist)?.files;
        files.iter().for_each(|file| note(format_args!("wrote {}", printable(file))));
        if let Some(limit) = store.assumed_limit().filter(|_| args.persist) {
            note(format_args!(
                "caps are kept as shares of the host's dirty limit of {limit}, which unstall did \
                 not set; if the limit is different after a reboot, run this command again"
            ));
        }
        let lasting = if args.persist { "" } else { " until the next reboot or replug" };
        let (scope, undo) = (scope(&report.site, plan), undo_command(&args.state_dir));
        note(format_args!("applied {scope}{lasting}; to take it back: {undo}"));
        report.applied = Some(files);
    } else if !plan.changes.is_empty() && !args.json {
        note("nothing was changed; run it with sudo and --apply to do so");
    }
    if args.json {
        output::json(&report.json())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn find_speed(args: &Args, site: &Site, folder: &Path) -> Result<(Rate, Source)> {
    if let Some(speed) = args.speed {
        return Ok((speed, Source::Given));
    }
    if let Some(speed) = speed::remembered(site, &args.state_dir, NOTE).filter(|_| !args.measure) {
        return Ok((speed, Source::Remembered));
    }
    let speed = helper().and_then(|it| speed::measure(site, folder, &it, &args.state_dir, NOTE));
    Ok((speed.context("the write test failed (--speed does without it)")?, Source::WriteTest))
}

fn helper() -> Result<Helper> {
    crate::node::own_binary().map(Helper)
}

fn with_root_hint(error: Error) -> anyhow::Error {
    match &error {
        Error::Io { cause, .. } if cause.kind() == io::ErrorKind::PermissionDenied => {
            anyhow::anyhow!("{error}; changing settings takes root, so run it with sudo")
        }
        _ => error.into(),
    }
}

fn resolve(path: &Path) -> Result<PathBuf> {
    let path = path.canonicalize()?;
    let kind = path.metadata()?.file_type();
    ensure!(
        !kind.is_block_device() && !kind.is_char_device(),
        "it is a device node; name a folder on the mounted disk"
    );
    Ok(path)
}

/// The host and the devices that `plan` touches, in words.
fn scope(site: &Site, plan: &Plan) -> String {
    let mut names = Vec::new();
    for change in &plan.changes {
        let name = match &change.key {
            Key::Sysctl(name) if name.starts_with("net.") => "all TCP connections".into(),
            Key::Sysctl(_) => "the limits of all devices".into(),
            Key::Device { name, .. } => printable(name),
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let host = site.machine.name.as_deref().map_or("this host".into(), printable);
    format!("on {host} for {}", names.join(", "))
}

fn ask(args: &Args, what: &str, site: &Site, plan: &Plan) -> Result<()> {
    if !args.yes {
        let asked = write!(io::stderr(), "{what} {}? [y/N] ", scope(site, plan));
        asked.ok().context("cannot ask, so nothing was changed")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).context("cannot read the answer")?;
        ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
    }
    Ok(())
}

fn undo_command(state_dir: &Path) -> String {
    if state_dir == Path::new(STATE_DIR) {
        return "sudo unstall undo".into();
    }
    format!("sudo unstall undo --state-dir {}", shell_words([state_dir]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lack_of_permission_is_blamed_on_not_being_root() {
        let said = |kind: io::ErrorKind| {
            with_root_hint(Error::Io { file: STATE_DIR.into(), cause: kind.into() }).to_string()
        };
        assert!(said(io::ErrorKind::PermissionDenied).contains("sudo"));
        assert!(!said(io::ErrorKind::StorageFull).contains("sudo"));
    }
}
