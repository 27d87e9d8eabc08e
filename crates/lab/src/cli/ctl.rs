//! `lab ctl`: steers the disk of an enclosing `lab disk`, and prints its counters.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use unstall_core::Rate;

use crate::server::Order;

/// The arguments of `lab ctl`.
#[derive(Debug, clap::Args)]
pub struct CtlArgs {
    /// Change the sustained speed
    #[arg(long)]
    speed: Option<Rate>,
    /// Make writes fail, or work again
    #[arg(long)]
    fail_writes: Option<bool>,
    /// Zero the counters after printing them
    #[arg(long)]
    reset: bool,
}

impl CtlArgs {
    /// Prints the counters as JSON, and makes the changes.
    pub fn run(self) -> Result<ExitCode> {
        let socket = std::env::var_os("LAB_CONTROL").map(PathBuf::from);
        let socket = socket.context("LAB_CONTROL is not set: run this under `lab disk`")?;
        let counters = Order::Report.send(&socket)?;
        let orders = [
            self.speed.map(Order::Speed),
            self.fail_writes.map(Order::FailWrites),
            self.reset.then_some(Order::ResetCounters),
        ];
        for order in orders.into_iter().flatten() {
            order.send(&socket)?;
        }
        writeln!(io::stdout(), "{}", serde_json::to_string(&counters)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
