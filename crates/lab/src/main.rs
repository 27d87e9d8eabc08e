//! The `lab` command: parses arguments, and turns one result into an exit code.

use std::process::ExitCode;

use clap::Parser;
use unstall_lab::cli;

/// Modelled disks and a QEMU guest, for testing and measuring unstall
#[derive(Debug, Parser)]
#[command(name = "lab")]
enum Lab {
    /// Run a command beside a modelled disk (needs root)
    Disk(cli::DiskArgs),
    /// Under `lab disk`: print the disk's counters, change its speed or make it fail
    Ctl(cli::CtlArgs),
    /// Measure unstall beside other remedies, and print Markdown tables (needs root)
    Peers(unstall_lab::peers::Args),
    /// Measure the writer library beside other ways of writing a file (needs root)
    Writer(unstall_lab::writer_bench::Args),
    /// Predict the throughput and a neighbour's p99 on each disk model, on a simulated clock
    Simulate(cli::SimulateArgs),
    /// Run a shell script in a QEMU guest
    Guest(cli::GuestArgs),
    #[command(flatten)]
    Internal(cli::Internal),
}

fn main() -> ExitCode {
    let result = match Lab::parse() {
        Lab::Disk(args) => args.run(),
        Lab::Ctl(args) => args.run(),
        Lab::Peers(args) => args.run(),
        Lab::Writer(args) => args.run(),
        Lab::Simulate(args) => args.run(),
        Lab::Guest(args) => args.run(),
        Lab::Internal(process) => process.run(),
    };
    result.unwrap_or_else(|error| {
        eprintln!("lab: {error:#}");
        ExitCode::FAILURE
    })
}
