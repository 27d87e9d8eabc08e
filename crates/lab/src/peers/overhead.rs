//! What `unstall run` costs when there is nothing to pace.

use std::ffi::OsString;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use unstall_bench::{Arm, PacerReport};
use unstall_core::Bytes;
use unstall_text::{Align, Table, duration};

use super::figures::{cpu_per_second, median, percent};
use crate::tool;

const STARTS: usize = 51;
const SLEEP_S: &str = "5";

pub(super) fn measure(paced: &Arm) -> Result<Table> {
    let mut added = Vec::new();
    for _ in 0..STARTS {
        let (alone, _) = time(&Arm::stock(), &["true"])?;
        added.push(time(paced, &["true"])?.0.saturating_sub(alone));
    }
    let (wall, report) = time(paced, &["sleep", SLEEP_S])?;
    let report = report.unwrap_or_default();

    let mut table = Table::new([("Cost", Align::Left), ("Measured", Align::Right)]);
    for (name, figure) in [
        (format!("Time added to `true`, median of {STARTS}"), median(added).map(duration)),
        (format!("CPU over `sleep {SLEEP_S}`"), cpu_per_second(&report, wall).map(percent)),
        ("Resident meanwhile".into(), report.resident_bytes_max.map(|n| Bytes(n).to_string())),
    ] {
        table.row([name, figure.unwrap_or_else(|| "unknown".into())]);
    }
    Ok(table)
}

fn time(arm: &Arm, job: &[&str]) -> Result<(Duration, Option<PacerReport>)> {
    let words = arm.command(&job.iter().map(OsString::from).collect::<Vec<_>>());
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let start = Instant::now();
    tool::output(Command::new(program).args(arguments))?;
    Ok((start.elapsed(), arm.take_report()?))
}
