//! Measures the sampler. Build it with `--release`, and run it as root with one argument:
//!
//! - `drain`: the predicted drain time beside the real one, on modelled disks.
//! - `cost`: processor time per sample by the number of processes, and of invented devices.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::time::{ClockId, clock_gettime};
use unstall_collect::{Feed, Options, Sampler};
use unstall_host::Root;
use unstall_lab::{Disk, Model};
use unstall_text::{Align, Table};
use unstall_timeline::Deriver;

const SAMPLES: u32 = 20;

fn main() -> Result<()> {
    let table = match std::env::args().nth(1).as_deref() {
        Some("drain") => {
            errors(&[drain(Model::flat(), 200)?, drain(Model::seeking(), 400)?].concat())
        }
        Some("cost") => {
            let mut table = Table::new([("One sample", Align::Left), ("CPU", Align::Right)]);
            for (case, time) in [processes()?, devices()?].concat() {
                table.row([case, format!("{:.2} ms", time.as_secs_f64() * 1e3)]);
            }
            table
        }
        _ => bail!("say `drain` or `cost`"),
    };
    print!("{}", table.markdown());
    Ok(())
}

/// How far predictions were off, from pairs of predicted and real seconds.
fn errors(pairs: &[(f64, f64)]) -> Table {
    let (early, late): (Vec<_>, Vec<_>) = pairs.iter().copied().partition(|(_, real)| *real > 1.0);
    let percent = || early.iter().map(|(predicted, real)| (predicted / real - 1.0) * 100.0);
    let span = percent().reduce(f64::min).zip(percent().reduce(f64::max));
    let worst = late
        .iter()
        .map(|(predicted, real)| predicted - real)
        .max_by(|a, b| a.abs().total_cmp(&b.abs()));
    let mut table =
        Table::new([("Time to drain, predicted", Align::Left), ("Error", Align::Right)]);
    for (when, error) in [
        ("with over 1 s left", span.map(|(least, most)| format!("{least:+.0} to {most:+.0}%"))),
        ("in the last second", worst.map(|seconds| format!("{seconds:+.1} s"))),
    ] {
        table.row([when, error.as_deref().unwrap_or("unknown")]);
    }
    table
}

fn drain(model: Model, mib: u32) -> Result<Vec<(f64, f64)>> {
    let disk = Disk::builder(model).start()?;
    let feed = Feed::start(Root::live(), Options::default(), Duration::from_secs(1))?;
    let (mut deriver, mut predictions) = (Deriver::default(), Vec::new());
    let (machine, first) = feed.next(Duration::from_secs(10)).context("no sample")?;
    deriver.describe(&machine);
    deriver.push(first);
    let mut dd = Command::new("dd");
    dd.args([
        "if=/dev/zero",
        "of=bulk",
        "bs=1M",
        "conv=fsync",
        "status=none",
        &format!("count={mib}"),
    ]);
    let mut dd = dd.current_dir(disk.path()).spawn()?;
    while dd.try_wait()?.is_none() {
        let Some((_, sample)) = feed.next(Duration::from_millis(10)) else { continue };
        let tick = deriver.push(sample);
        let device = tick.devices.iter().find(|device| disk.device().ends_with(&*device.name));
        predictions
            .extend(device.and_then(|d| d.backlog_time()).map(|time| (Instant::now(), time)));
    }
    Ok(predictions
        .iter()
        .map(|(at, predicted)| (predicted.as_secs_f64(), at.elapsed().as_secs_f64()))
        .collect())
}

/// The mean processor time of a sample, with `before` run ahead of each and left out of it.
fn cost(root: Root, mut before: impl FnMut() -> Result<()>) -> Result<Duration> {
    let spent = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let mut sampler = Sampler::new(root, Options::default());
    let mut total = Duration::ZERO;
    for round in 0..2 * SAMPLES {
        before()?;
        let start = spent()?;
        sampler.sample();
        if round >= SAMPLES {
            total += spent()? - start;
        }
    }
    Ok(total / SAMPLES)
}

fn processes() -> Result<Vec<(String, Duration)>> {
    let mut costs = Vec::new();
    let disk = Disk::builder(Model::flat()).start()?;
    let commits = ["if=/dev/zero", "of=log", "bs=1M", "count=400", "oflag=dsync", "status=none"];
    // Each `cat` ends when its input is closed, so none outlives this program.
    let mut idlers: Vec<Child> = Vec::new();
    for count in [500, 5000] {
        while idlers.len() < count {
            idlers.push(Command::new("cat").stdin(Stdio::piped()).spawn()?);
        }
        let pause = || {
            std::thread::sleep(Duration::from_millis(30));
            Ok(())
        };
        let quiet = cost(Root::live(), pause)?;
        let mut dd = Command::new("dd").args(commits).current_dir(disk.path()).spawn()?;
        let busy = cost(Root::live(), pause);
        dd.kill().and(dd.wait())?;
        costs.push((format!("{count} processes, quiet"), quiet));
        costs.push((format!("{count} processes, one blocked"), busy?));
    }
    idlers.into_iter().try_for_each(|mut idler| idler.wait().map(drop))?;
    Ok(costs)
}

fn devices() -> Result<Vec<(String, Duration)>> {
    let mut costs = Vec::new();
    for count in [20, 200] {
        let tree = tempfile::tempdir()?;
        let mut stats = String::new();
        for disk in 0..count {
            fs::create_dir_all(tree.path().join(format!("sys/block/sd{disk}")))?;
            stats += &format!("8 {disk} sd{disk}{}\n", " 123456789".repeat(17));
        }
        fs::create_dir(tree.path().join("proc"))?;
        fs::write(tree.path().join("proc/diskstats"), stats)?;
        costs.push((format!("{count} invented devices"), cost(Root::at(tree.path()), || Ok(()))?));
    }
    Ok(costs)
}
