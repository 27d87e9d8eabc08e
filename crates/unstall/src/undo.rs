//! `unstall undo`: shows what `tune` changed, asks, and puts it back.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use serde_json::json;
use unstall_host::Root;
use unstall_settings::{Error, Item, Outcome, Owner, Report, STATE_DIR, Store};
use unstall_text::{Align, Table, printable};

use crate::output;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sudo unstall undo   # shows what it would put back, and asks")]
pub struct Args {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Where old values are kept
    #[arg(long, value_name = "DIR", default_value = STATE_DIR)]
    state_dir: PathBuf,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let root = Root::live();
    let mut stores = lock(&root, &args.state_dir)?;
    let pending: Vec<_> = stores.iter().flat_map(|store| store.pending().items).collect();
    let changes = |item: &Item| matches!(item.outcome, Outcome::Restored | Outcome::Removed);
    if !args.yes && pending.iter().any(changes) {
        write!(io::stderr(), "{}", describe(&pending, false))?;
        if !confirm(&root)? {
            bail!("nothing was changed");
        }
    }
    let mut report = Report::default();
    for store in &mut stores {
        report.items.extend(store.undo()?.items);
    }
    let is_complete = report.is_complete();
    if args.json {
        output::json(&json!({ "schema": 1, "complete": is_complete, "items": report.items }))?;
    } else if report.is_empty() {
        writeln!(io::stdout(), "Nothing to undo.")?;
    } else {
        write!(io::stdout(), "{}", describe(&report.items, true))?;
    }
    Ok(if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The journal of `tune`, and that of a guard that is no longer running.
fn lock(root: &Root, state_dir: &Path) -> Result<Vec<Store>> {
    if !state_dir.try_exists().with_context(|| printable(state_dir))? {
        return Ok(Vec::new());
    }
    let mut stores = Vec::new();
    for owner in [Owner::Tune, Owner::Guard] {
        match Store::lock(root, state_dir, owner) {
            Ok(store) => stores.push(store),
            Err(Error::Busy) if owner == Owner::Guard => {
                output::note("a guard is running, and keeps its own settings until it stops");
            }
            Err(Error::Io { file, cause }) if cause.kind() == io::ErrorKind::PermissionDenied => {
                bail!("{file}: permission denied; undo takes root");
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(stores)
}

fn confirm(root: &Root) -> Result<bool> {
    if !io::stdin().is_terminal() {
        bail!("nothing was changed: there is no terminal to ask on, so pass --yes");
    }
    let host: Option<String> = root.value("proc/sys/kernel/hostname");
    let host = printable(host.as_deref().unwrap_or("this machine"));
    write!(io::stderr(), "\nUndo this on {host}? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// A table of the items, and how to reset those that stay in force.
fn describe(items: &[Item], is_done: bool) -> String {
    let mut table = Table::new([
        ("Setting", Align::Left),
        (if is_done { "Found" } else { "Now" }, Align::Right),
        ("Original", Align::Right),
        ("", Align::Left),
    ]);
    let mut resets = String::new();
    for item in items {
        let (done, planned) = match &item.outcome {
            Outcome::Restored => ("restored".into(), Some("to restore")),
            Outcome::Removed => ("removed".into(), Some("to remove")),
            Outcome::Changed => ("left: someone else changed it".into(), None),
            Outcome::Tied { to } => (format!("left: someone else changed {to}"), None),
            Outcome::Gone => ("left: the device was removed or replaced".into(), None),
            Outcome::StillLive { reset } => {
                resets += &format!("  {reset}\n");
                ("still in force".into(), None)
            }
            Outcome::Failed { error } => (format!("FAILED: {error}"), None),
        };
        let name = match &item.device {
            Some(device) => format!("{device} {}", item.name),
            None => item.name.clone(),
        };
        let [found, original] =
            [&item.found, &item.original].map(|it| it.clone().unwrap_or_default());
        table.row([name, found, original, planned.filter(|_| !is_done).map_or(done, Into::into)]);
    }
    if resets.is_empty() || !is_done {
        return table.to_string();
    }
    format!(
        "{table}\nWhat the files set at boot or at a replug stays in force until the next reboot.\n\
         To go back now to the values from before tuning, run as root:\n{resets}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_stays_in_force_comes_with_its_command() {
        let reset = "echo 20 > /proc/sys/vm/dirty_ratio";
        let item = |name: &str, outcome| Item {
            device: None,
            name: name.into(),
            found: Some("5".into()),
            original: Some("20".into()),
            outcome,
        };
        let items = [
            item("vm.dirty_background_ratio", Outcome::Restored),
            item("vm.dirty_ratio", Outcome::StillLive { reset: reset.into() }),
        ];
        let (before, after) = (describe(&items, false), describe(&items, true));
        assert!(before.contains("to restore") && !before.contains("restored"), "{before}");
        assert!(after.contains("restored") && after.ends_with(&format!("  {reset}\n")), "{after}");
    }
}
