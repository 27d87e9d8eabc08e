//! `lab writer`: the writer library beside other ways of writing a file, as Markdown tables.

mod method;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{self, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use unstall_bench::{Arm, Helper, Neighbour, Outcome, Rig, Scratch, Target};
use unstall_core::{Bytes, Rate};
use unstall_text::{Align, Table, duration};

use self::method::Method;
use crate::{Disk, Fs, Model, unstall_binary};

/// The arguments of `lab writer`. Lists are separated by commas.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The modelled disks
    #[arg(long, value_delimiter = ',', default_value = "flat,seeking")]
    #[arg(value_parser = PossibleValuesParser::new(Model::named().map(|(name, _)| name)))]
    disk: Vec<String>,
    /// The file system on them
    #[arg(long, default_value = "ext4")]
    fs: Fs,
    /// The ways of writing [default: all]
    #[arg(long, value_delimiter = ',')]
    arm: Vec<Method>,
    /// What each writes, in whole MiB
    #[arg(long, default_value = "160M")]
    size: Bytes,
    /// How often to run each arm; every figure is the median
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Be the job: write a file in the working folder this way
    #[arg(long, hide = true)]
    job: Option<Method>,
}

impl Args {
    /// Measures, and prints each table as soon as it is complete.
    pub fn run(self) -> Result<ExitCode> {
        let is_whole = self.size > Bytes::ZERO && self.size.0.is_multiple_of(Bytes::mib(1).0);
        ensure!(is_whole, "the size must be a whole number of MiB, above zero");
        if let Some(method) = self.job {
            method.write("data".as_ref(), self.size).context("cannot write the file")?;
            return Ok(ExitCode::SUCCESS);
        }
        ensure!(self.fs != Fs::Raw, "the neighbour needs a file system, and raw has none");
        if cfg!(debug_assertions) {
            eprintln!("lab: this is a debug build; figures to quote need --release");
        }
        let helper = Helper(unstall_binary()?);
        let methods = if self.arm.is_empty() { Method::value_variants() } else { &self.arm };
        let is_wanted = |name: &str| self.disk.iter().any(|disk| disk == name);
        for (disk, model) in Model::named().into_iter().filter(|(name, _)| is_wanted(name)) {
            let mut rows: Vec<_> =
                methods.iter().map(|&method| (name(method), Vec::new())).collect();
            // Arms take turns, so that a slow spell of the machine falls on all of them.
            for _ in 0..self.runs {
                for (name, runs) in &mut rows {
                    runs.push(self.once(model, name, &helper).context(format!("{disk}, {name}"))?);
                }
            }
            let title = format!("{disk} ({}), {}", model.speed, self.size);
            writeln!(io::stdout().lock(), "### {title}\n\n{}", table(&rows).markdown())?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn once(&self, model: Model, method: &str, helper: &Helper) -> Result<Outcome> {
        let room = self.size.scale(4.0).max(Bytes::mib(4096));
        let disk = Disk::builder(model).fs(self.fs).size(room).start()?;
        disk.set_model(None)?;
        let scratch = Scratch::create(&Target::open(disk.path())?, helper)?;
        let mut rig = Rig::new(scratch, &[Neighbour::Commit])?;
        rig.settle()?;
        disk.set_model(Some(model))?;
        let mut job = vec![format!("/proc/{}/exe", process::id()).into()];
        job.extend(
            ["writer", "--job", method, "--size", &self.size.0.to_string()].map(OsString::from),
        );
        rig.measure(&Arm::stock(), &job, Some(self.size), |_| {})
    }
}

fn name(method: Method) -> String {
    format!("{method:?}").to_lowercase()
}

fn median<T: Ord + Copy>(runs: &[Outcome], figure: impl Fn(&Outcome) -> Option<T>) -> Option<T> {
    let mut figures = runs.iter().map(figure).collect::<Option<Vec<T>>>()?;
    figures.sort();
    figures.get(figures.len() / 2).copied()
}

fn table(rows: &[(String, Vec<Outcome>)]) -> Table {
    let figures = ["Throughput", "Of the best", "Commit p50", "Commit p99", "Largest backlog"];
    let columns = [("Arm", Align::Left)].into_iter().chain(figures.map(|f| (f, Align::Right)));
    let mut table = Table::new(columns);
    let best = rows.iter().filter_map(|(_, runs)| median(runs, Outcome::throughput)).max();
    for (name, runs) in rows {
        let speed = median(runs, Outcome::throughput);
        let percent = |(Rate(own), Rate(best))| format!("{:.1}%", own as f64 / best as f64 * 100.0);
        let wait = |pick: fn(&unstall_bench::Waits) -> Duration| {
            median(runs, |run| run.waits.get(&Neighbour::Commit).map(pick)).map(duration)
        };
        let cells = [
            Some(name.clone()),
            speed.map(|speed| speed.to_string()),
            speed.zip(best).map(percent),
            wait(|waits| waits.p50),
            wait(|waits| waits.p99),
            median(runs, |run| run.backlog_max).map(|backlog| backlog.to_string()),
        ];
        table.row(cells.map(|cell| cell.unwrap_or_else(|| "unknown".into())));
    }
    table
}
