//! `unstall status`: what guard is doing, and what it has done.

mod figures;
mod json;
mod text;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use unstall_guard::status::{self, Status};
use unstall_host::Root;
use unstall_settings::STATE_DIR;
use unstall_text::{Clock, printable};

use self::figures::{backlog_time, sampled};
use crate::floods::Row;
use crate::node::Grants;
use crate::output;

/// Guard answers from memory, so this is long even for a busy machine.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Of a recording, as many as a running guard tells of.
const RECORDED_MAX: usize = 100;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unstall status
  sudo unstall status --json   # root sees every user's file names

The exit status is 0 whether or not guard is running, and 1 if that cannot be told.")]
pub struct Args {
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// The folder that guard was given
    #[arg(long, value_name = "DIR", default_value = STATE_DIR)]
    state_dir: PathBuf,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let running = status::ask(&args.state_dir, TIMEOUT)?;
    if running.is_none()
        && let Some(hidden) = Grants::read(&Root::live()).ok().and_then(|it| it.blind_spot())
    {
        output::note(format_args!("{hidden}; `unstall --node status` asks the machine's guard"));
    }
    let floods = running.as_ref().map_or_else(|| recorded(&args.state_dir), live);
    let clock = Clock::new(unstall_host::clock::utc_offset_s());
    if args.json {
        output::json(&json::document(running.as_ref(), &floods, clock))?;
    } else {
        let text = match &running {
            Some(status) => text::running(status, &floods, SystemTime::now().into(), clock),
            None => text::not_running(&args.state_dir, &floods, clock),
        };
        io::stdout().write_all(text.as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn live(status: &Status) -> Vec<Row> {
    status.floods.iter().map(|it| Row::live(status::to_record(it), it.file.clone())).collect()
}

/// The last floods of the flight recording. A file that cannot be read is noted.
fn recorded(state_dir: &Path) -> Vec<Row> {
    let found = status::recorded(state_dir);
    for (path, error) in found.unread {
        output::note(format_args!("cannot read earlier floods in {}: {error}", printable(path)));
    }
    let earlier = found.floods.len().saturating_sub(RECORDED_MAX);
    found.floods.into_iter().skip(earlier).map(Row::recorded).collect()
}
