//! Prints figures of a recording taken at 1 s: `measure FILE`.

use std::error::Error;
use std::fs;
use std::time::{Duration, Instant};

use unstall_recording::{Entry, Reader};

const WEEK: usize = 604_800;

fn uptimes(bytes: &[u8]) -> Result<Vec<Duration>, Box<dyn Error>> {
    let uptimes = Reader::new(bytes)?.filter_map(|entry| match entry {
        Entry::Sample(sample) => Some(sample.uptime),
        Entry::Machine(_) => None,
    });
    Ok(uptimes.collect())
}

fn main() -> Result<(), Box<dyn Error>> {
    let bytes = fs::read(std::env::args_os().nth(1).ok_or("usage: measure FILE")?)?;
    let times = uptimes(&bytes)?;
    let gaps = times.windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
    let gap = gaps.max().ok_or("too few samples")?;
    println!("{} samples, at most {gap:.3?} apart", times.len());

    let week = bytes.repeat(WEEK.div_ceil(times.len()));
    let began = Instant::now();
    let count = uptimes(&week)?.len();
    println!("repeated to {count} samples, they decode in {:.2?}", began.elapsed());
    Ok(())
}
