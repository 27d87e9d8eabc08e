//! `unstall check`: what the settings allow to happen, before it does.

mod database;
mod table;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use unstall_core::Bytes;
use unstall_diagnose::{Stripe, diagnose, outlooks, thresholds};
use unstall_host::Root;
use unstall_report::{finding_json, findings_text};
use unstall_settings::speeds::Speeds;
use unstall_settings::{Identity, STATE_DIR};
use unstall_text::{Clock, printable};
use unstall_timeline::{Machine, Timeline};

use crate::explain::{FailOn, layout};
use crate::output;

/// Its only advice is to run this command.
const REFERRAL: &str = "dirty-limit-by-memory";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unstall check
  unstall check --postgres 'dbname=shop'
  unstall check --root sosreport/

It covers every disk, and changes nothing. `unstall tune PATH` has the settings for one.")]
pub struct Args {
    /// Check a copy of a machine's /proc, /sys and /etc, such as an sosreport
    #[arg(long, value_name = "DIR", conflicts_with = "postgres")]
    root: Option<PathBuf>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Exit with 3 if a finding is at least this severe
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<FailOn>,
    /// Where measured speeds are kept [default: /var/lib/unstall]
    #[arg(long, value_name = "DIR", conflicts_with = "root")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    database: database::Args,
    #[command(flatten, next_help_heading = "A RAID controller, which the kernel cannot see into")]
    controller: Controller,
}

#[derive(clap::Args)]
struct Controller {
    /// The size of its write cache, such as 256M
    #[arg(long, value_name = "SIZE")]
    controller_cache: Option<Bytes>,
    /// The array's level: 0, 4, 5, 6 or 10
    #[arg(long, value_name = "LEVEL", requires_all = ["raid_disks", "raid_chunk"])]
    raid_level: Option<u64>,
    /// Its disks, with parity and without spares
    #[arg(long, value_name = "COUNT", requires = "raid_level")]
    raid_disks: Option<u64>,
    /// What it writes to one disk before the next, such as 64K
    #[arg(long, value_name = "SIZE", requires = "raid_level")]
    raid_chunk: Option<Bytes>,
    /// The disk that it appears as, such as sdb, to check the file systems on it
    #[arg(long, value_name = "NAME")]
    raid_device: Option<String>,
}

impl Controller {
    /// Adds what the user has said to the machine's settings.
    fn describe(self, machine: &mut Machine) -> Result<()> {
        let Self { controller_cache: cache, raid_level, raid_disks, raid_chunk, raid_device } =
            self;
        ensure!(
            cache.is_none_or(|cache| cache >= Bytes::mib(1)),
            "--controller-cache must be at least 1M; give a unit, as in 256M"
        );
        if let (Some(level), Some(disks), Some(chunk)) = (raid_level, raid_disks, raid_chunk) {
            Stripe::new(level, disks, chunk).map_err(|why| anyhow!(why))?;
        }
        if let Some(name) = raid_device {
            let name = name.strip_prefix("/dev/").unwrap_or(&name);
            ensure!(
                cache.is_some() || raid_level.is_some(),
                "--raid-device needs --raid-level or --controller-cache"
            );
            ensure!(
                machine.device(name).is_some(),
                "there is no whole disk called {}",
                printable(name)
            );
            machine.settings.insert("controller.device".into(), name.into());
        }
        let [cache, chunk] = [cache, raid_chunk].map(|size| size.map(|size| size.0));
        for (name, value) in
            [("cache", cache), ("level", raid_level), ("disks", raid_disks), ("chunk", chunk)]
        {
            machine.settings.extend(value.map(|it| (format!("controller.{name}"), it.to_string())));
        }
        Ok(())
    }
}

pub fn main(args: Args) -> Result<ExitCode> {
    let folder = args.root.as_deref().unwrap_or(Path::new("/"));
    let root = match args.root {
        Some(_) => Root::at(folder.canonicalize().with_context(|| printable(folder))?),
        None => crate::live::root()?,
    };
    let mut machine = unstall_collect::audit(&root);
    ensure!(
        !machine.devices.is_empty()
            || machine
                .settings
                .keys()
                .any(|key| key.starts_with("vm.") || key.starts_with("sysctl.d/")),
        "{} holds no proc/sys/vm, sys/block or etc/sysctl.d to check",
        printable(folder)
    );
    args.controller.describe(&mut machine)?;
    if root.is_live() {
        add_speeds(&root, args.state_dir.as_deref().unwrap_or(Path::new(STATE_DIR)), &mut machine);
    }
    let mut timeline = Timeline { machine, ..Timeline::default() };
    args.database.add_to(&mut timeline)?;
    let mut findings = diagnose(&timeline).findings;
    findings.retain(|finding| finding.id != REFERRAL);
    let (outlooks, limits) = (outlooks(&timeline), thresholds(&timeline));
    let written = if args.json {
        let findings = findings.iter().map(|finding| finding_json(finding, &[], Clock::new(None)));
        output::json(&json!({
            "schema": 1,
            "host": timeline.machine.name,
            "kernel": timeline.machine.kernel,
            "background_threshold_bytes": limits.map(|(background, _)| background.0),
            "dirty_limit_bytes": limits.map(|(_, limit)| limit.0),
            "devices": outlooks.iter().map(table::json).collect::<Value>(),
            "database": database::json(&timeline),
            "findings": findings.collect::<Value>(),
        }))
    } else {
        let told = match findings.as_slice() {
            [] => "\nNo findings.\n".to_owned(),
            findings => findings_text(findings, &[], layout(true)),
        };
        let head = table::text(limits, &outlooks) + &database::text(&timeline);
        io::stdout().write_all((head + &told).as_bytes())
    };
    output::conclude(written, FailOn::exit_code(args.fail_on, &findings))
}

fn add_speeds(root: &Root, state_dir: &Path, machine: &mut Machine) {
    let speeds = match Speeds::load(state_dir) {
        Ok(speeds) => speeds,
        Err(error) => return output::note(format_args!("measured speeds are left out: {error}")),
    };
    for device in machine.devices.iter_mut().filter(|device| !device.mounts.is_empty()) {
        let identity =
            Identity::of(root, &device.name).or_else(|| Identity::of_bdi(root, &device.name));
        if let Some(learned) = identity.and_then(|identity| speeds.get(&identity)) {
            device.settings.insert("speed/learned".into(), learned.rate.0.to_string());
        }
    }
}
