//! `unstall check`: what the settings allow to happen, before it does.

mod database;
mod table;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use unstall_core::{Bytes, Rate};
use unstall_diagnose::{Facts, RaidController, Stripe, diagnose_with, outlooks_with, thresholds};
use unstall_host::Root;
use unstall_report::{finding_json, findings_text};
use unstall_settings::speeds::Speeds;
use unstall_settings::{Identity, STATE_DIR};
use unstall_text::{Clock, printable};
use unstall_timeline::{DeviceInfo, Machine, Timeline};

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
    /// What the user has said, if it can be true of `machine`.
    fn describe(self, machine: &Machine) -> Result<RaidController> {
        let Self { controller_cache: cache, raid_level, raid_disks, raid_chunk, raid_device } =
            self;
        ensure!(
            cache.is_none_or(|cache| cache >= Bytes::mib(1)),
            "--controller-cache must be at least 1M; give a unit, as in 256M"
        );
        let stripe = match (raid_level, raid_disks, raid_chunk) {
            (Some(level), Some(disks), Some(chunk)) => {
                Some(Stripe::new(level, disks, chunk).map_err(|why| anyhow!(why))?)
            }
            _ => None,
        };
        let device = raid_device.as_deref().map(|name| name.strip_prefix("/dev/").unwrap_or(name));
        if let Some(name) = device {
            ensure!(
                cache.is_some() || raid_level.is_some(),
                "--raid-device needs --raid-level or --controller-cache"
            );
            ensure!(
                machine.device(name).is_some(),
                "there is no whole disk called {}",
                printable(name)
            );
        }
        Ok(RaidController { device: device.map(String::from), cache, stripe })
    }
}

pub fn main(args: Args) -> Result<ExitCode> {
    let folder = args.root.as_deref().unwrap_or(Path::new("/"));
    let root = match args.root {
        Some(_) => Root::at(folder.canonicalize().with_context(|| printable(folder))?),
        None => crate::live::root()?,
    };
    let (machine, counted_speeds) = unstall_collect::audit_with_speeds(&root);
    ensure!(
        !machine.devices.is_empty()
            || machine
                .settings
                .keys()
                .any(|key| key.starts_with("vm.") || key.starts_with("sysctl.d/")),
        "{} holds no proc/sys/vm, sys/block or etc/sysctl.d to check",
        printable(folder)
    );
    let controller = args.controller.describe(&machine)?;
    let mut facts = Facts { counted_speeds, controller, ..Facts::default() };
    if root.is_live() {
        match Speeds::load(args.state_dir.as_deref().unwrap_or(Path::new(STATE_DIR))) {
            Ok(speeds) => facts.learned_speeds = by_device(&root, &speeds, &machine),
            Err(error) => output::note(format_args!("measured speeds are left out: {error}")),
        }
    }
    let mut timeline = Timeline { machine, ..Timeline::default() };
    args.database.add_to(&mut timeline)?;
    let mut findings = diagnose_with(&timeline, &facts).findings;
    findings.retain(|finding| finding.id != REFERRAL);
    let (outlooks, limits) = (outlooks_with(&timeline, &facts), thresholds(&timeline));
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

/// Those of `speeds` that belong to a mounted device, by its present name.
fn by_device(root: &Root, speeds: &Speeds, machine: &Machine) -> BTreeMap<Arc<str>, Rate> {
    let speed = |DeviceInfo { name, .. }: &DeviceInfo| {
        let identity = Identity::of(root, name).or_else(|| Identity::of_bdi(root, name))?;
        Some((name.clone(), speeds.get(&identity)?.rate))
    };
    machine.devices.iter().filter(|device| !device.mounts.is_empty()).filter_map(speed).collect()
}
