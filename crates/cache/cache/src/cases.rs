//! Measures the cache on the devices of three field reports, which are modelled.
//!
//! ```sh
//! cargo run --release -p unstall-cache --example cases -- [flash|checkpoint|backup]
//! ```
//!
//! With `RUNS=3` in the environment, each figure is the median of three runs.
//!
//! This is a second root of the library's modules, so that the switches can stay private.

#[allow(dead_code, unused_imports, reason = "the benchmark makes only some of the calls")]
#[path = "."]
mod library {
    pub mod backend;
    pub mod buffer;
    pub mod builder;
    pub mod cache;
    pub mod config;
    pub mod engine;
    pub mod job;
    pub mod stats;
    pub mod threads;
}

mod cases {
    pub mod backup;
    pub mod checkpoint;
    pub mod flash;
    pub mod models;
    pub mod rig;
}

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::{env, io};

use self::library::{backend, buffer, builder, cache, config, engine, job, stats, threads};

type Case = fn(usize) -> io::Result<()>;

const CASES: [(&str, Case); 3] = [
    ("flash", cases::flash::report),
    ("checkpoint", cases::checkpoint::report),
    ("backup", cases::backup::report),
];

fn main() -> ExitCode {
    let wanted: Vec<_> = env::args_os().skip(1).collect();
    if let Some(unknown) = wanted.iter().find(|word| CASES.iter().all(|(name, _)| word != name)) {
        eprintln!("there is no case {unknown:?}: choose from flash, checkpoint and backup");
        return ExitCode::from(2);
    }
    let runs = env::var_os("RUNS").unwrap_or_else(|| "1".into());
    let Some(runs) = runs.to_str().and_then(|runs| runs.parse::<NonZeroUsize>().ok()) else {
        eprintln!("RUNS must be a number from 1 up, not {runs:?}");
        return ExitCode::from(2);
    };
    for (name, report) in CASES {
        if (wanted.is_empty() || wanted.iter().any(|word| word == name))
            && let Err(error) = report(runs.get())
        {
            eprintln!("{name}: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
