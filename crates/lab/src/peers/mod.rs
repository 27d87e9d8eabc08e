//! `lab peers`: the same jobs under unstall and under other remedies, as Markdown tables.

mod burst;
mod figures;
mod guard;
mod jobs;
mod overhead;
mod remedy;
mod site;
mod summary;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use unstall_bench::{Helper, MemoryFile, Neighbour, append_noise};
use unstall_core::{Bytes, parse_duration};
use unstall_text::{duration, shell_words};

use self::figures::{Row, Run};
use self::jobs::{Input, JOBS, Job};
use self::remedy::Remedy;
use self::site::Site;
pub(crate) use self::site::modelled_size;
use self::summary::Summary;
use crate::binaries::profile_dir;
use crate::{Fs, Model, unstall_binary};

const OWN: &str = "own";

/// The arguments of `lab peers`. Lists are separated by commas.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The disks; `own` is a folder on this machine's disk [default: all]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(disk_names()))]
    disk: Vec<String>,
    /// The file systems on the modelled disks
    #[arg(long, value_delimiter = ',', default_value = "ext4")]
    fs: Vec<Fs>,
    /// The jobs
    #[arg(long, value_delimiter = ',', default_value = "cp,dd")]
    #[arg(value_parser = PossibleValuesParser::new(JOBS.iter().map(|job| job.name)))]
    job: Vec<String>,
    /// The remedies; ratios need `stock` among them [default: all]
    #[arg(long, value_delimiter = ',')]
    arm: Vec<Remedy>,
    /// What each job writes [default: about 10 s of the disk's work]
    #[arg(long)]
    size: Option<Bytes>,
    /// How often to run each arm; every figure is the median
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Who else uses the disk meanwhile
    #[arg(long, value_delimiter = ',', default_value = "commit")]
    neighbours: Vec<Neighbour>,
    /// How long to measure the neighbours alone; `0s` leaves that out
    #[arg(long, value_parser = parse_duration, default_value = "3s")]
    idle: Duration,
    /// More flags for `unstall run`, separated by spaces
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, default_value = "")]
    unstall_args: String,
    /// The folder for the disk `own` [default: the build folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Measure only unstall's overhead, which otherwise comes last unless --disk is given
    #[arg(long, conflicts_with = "disk")]
    overhead: bool,
    /// Print one table at the end, with a line for each disk, job and remedy beside stock
    #[arg(long, conflicts_with = "overhead")]
    summary: bool,
}

fn disk_names() -> Vec<&'static str> {
    Model::named().into_iter().map(|(name, _)| name).chain([OWN]).collect()
}

impl Args {
    /// Measures, and prints each table as soon as it is complete.
    pub fn run(self) -> Result<ExitCode> {
        ensure!(self.size != Some(Bytes::ZERO), "the size must be above zero");
        ensure!(!self.fs.contains(&Fs::Raw), "the neighbours need a file system, and raw has none");
        if cfg!(debug_assertions) {
            eprintln!("lab: this is a debug build; figures to quote need --release");
        }
        let unstall = Helper(unstall_binary()?);
        print(&heading()?)?;
        if !self.overhead {
            let remedies = self.remedies();
            let mut summary = self.summary.then(Summary::new);
            for site in self.sites()? {
                self.compare_on(&site, &remedies, &unstall, summary.as_mut())?;
            }
            if let Some(summary) = summary {
                return print(&summary.markdown()).map(|()| ExitCode::SUCCESS);
            }
        }
        if self.disk.is_empty() {
            let table = overhead::measure(&Remedy::Unstall.arm(&unstall, &self.flags())?)?;
            print(&format!("### Overhead\n\n{}", table.markdown()))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn flags(&self) -> Vec<String> {
        self.unstall_args.split_whitespace().map(String::from).collect()
    }

    fn remedies(&self) -> Vec<Remedy> {
        let mut remedies = Remedy::value_variants().to_vec();
        remedies.retain(|remedy| self.arm.is_empty() || self.arm.contains(remedy));
        remedies.retain(|remedy| {
            let missing = remedy.missing_program();
            missing.inspect(|name| eprintln!("lab: left out {name}: not installed")).is_none()
        });
        remedies
    }

    fn sites(&self) -> Result<Vec<Site>> {
        let wanted = |name| self.disk.is_empty() || self.disk.iter().any(|disk| disk == name);
        let mut sites = Vec::new();
        for (name, model) in Model::named().into_iter().filter(|(name, _)| wanted(*name)) {
            sites.extend(self.fs.iter().map(|&fs| Site::Modelled { name, model, fs }));
        }
        if wanted(OWN) {
            sites.push(Site::own(&self.dir.clone().map_or_else(profile_dir, Ok)?)?);
        }
        Ok(sites)
    }

    fn compare_on(
        &self,
        site: &Site,
        remedies: &[Remedy],
        unstall: &Helper,
        mut summary: Option<&mut Summary>,
    ) -> Result<()> {
        let size = self.size.map_or_else(|| site.default_size(unstall), Ok)?;
        let source = MemoryFile::create()?;
        append_noise(&source.file, size).context("cannot hold the jobs' input in memory")?;
        let jobs = || JOBS.iter().filter(|job| self.job.iter().any(|name| name == job.name));
        let tree = tempfile::tempdir_in("/dev/shm")?;
        let input = Input { source: &source.path, size, tree: tree.path(), unstall };
        for supply in jobs().flat_map(|job| job.needs).collect::<BTreeSet<_>>() {
            supply.make(&input).with_context(|| format!("cannot make the input {supply:?}"))?;
        }
        let idle = (!self.idle.is_zero() && !self.summary)
            .then(|| site.stage(&input, &self.neighbours, None)?.idle(self.idle))
            .transpose()?;

        for job in jobs() {
            let title = format!("{site}: {}, {size}", job.title);
            let applies = |remedy: &&Remedy| remedy.applies(job, site.model().is_some());
            let mut rows: Vec<Row> =
                remedies.iter().filter(applies).map(|&remedy| Row::new(remedy)).collect();
            // Arms take turns, so that a slow spell of the machine falls on all of them.
            for _ in 0..self.runs {
                for row in &mut rows {
                    let what = format!("{title}, {}", row.remedy.label());
                    let run = self.once(site, job, row.remedy, &input).context(what.clone())?;
                    eprintln!("lab: {what}: {}", duration(run.outcome.total));
                    row.runs.push(run);
                }
            }
            if let Some(summary) = &mut summary {
                let case = [site.to_string(), job.title.into(), size.to_string()];
                summary.add(&case, &rows, site.model());
            } else if !rows.is_empty() {
                let table = figures::table(&rows, idle.as_ref(), site.model());
                print(&format!("### {title}\n\n{}", table.markdown()))?;
            }
        }
        Ok(())
    }

    fn once(&self, site: &Site, job: &Job, remedy: Remedy, input: &Input) -> Result<Run> {
        let mut stage = site.stage(input, &self.neighbours, job.setup)?;
        if remedy == Remedy::Cap {
            stage.cap(remedy::CAP)?;
        }
        if remedy == Remedy::Tune {
            stage.tune(input.unstall)?;
        }
        if remedy == Remedy::Guard {
            stage.guard(input.unstall)?;
        }
        let arm = match job.wraps_itself {
            true => remedy.arm_within(input.unstall, &self.flags()),
            false => remedy.arm(input.unstall, &self.flags())?,
        };
        stage.measure(&arm, &remedy.command(job, input), input.size)
    }
}

/// The command and the machine, which a published figure needs beside it.
fn heading() -> Result<String> {
    let memory = rustix::system::sysinfo();
    Ok(format!(
        "`lab {}` on Linux {}, {} cores, {} of memory.\n",
        shell_words(env::args_os().skip(1)),
        rustix::system::uname().release().to_string_lossy(),
        thread::available_parallelism()?,
        Bytes(memory.totalram as u64).scale(memory.mem_unit.into()),
    ))
}

fn print(section: &str) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{section}")?)
}
