//! `lab simulate`: what the controller should achieve on each disk model.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use unstall_core::Share;
use unstall_text::{Align, Table, duration};

use crate::Model;
use crate::peers::modelled_size;
use crate::simulation::Scenario;

/// The arguments of `lab simulate`.
#[derive(Debug, clap::Args)]
pub struct SimulateArgs {
    /// How many seeds to run on each model; every figure is the median
    #[arg(long, default_value_t = 21, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    seeds: u64,
    /// As for `unstall run`
    #[arg(long)]
    share: Option<Share>,
}

impl SimulateArgs {
    /// Prints a Markdown table, for the copy that `lab peers --job cp` measures.
    pub fn run(self) -> Result<ExitCode> {
        let figures =
            ["Throughput", "Total", "p99", "Backlog"].map(|heading| (heading, Align::Right));
        let mut table = Table::new([("Disk", Align::Left)].into_iter().chain(figures));
        for (name, model) in Model::named() {
            let size = modelled_size(model);
            let mut scenario = Scenario::copy(model, size);
            scenario.settings.share = self.share;
            let runs: Vec<_> = (0..self.seeds).map(|seed| scenario.run(seed)).collect();
            let time = median(runs.iter().map(|run| run.time));
            let speed = size.per(time).context("the copy took no time")?;
            let p99 = median(runs.iter().map(|run| run.wait_p99()));
            let backlog = median(runs.iter().map(|run| model.speed.time_for(run.backlog_max())));
            table.row([
                name.to_owned(),
                speed.to_string(),
                duration(time),
                duration(p99),
                duration(backlog),
            ]);
        }
        io::stdout().write_all(table.markdown().as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn median(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times.get(times.len() / 2).copied().unwrap_or_default()
}
