//! What the cases share: modelled devices on the real clock, and tables.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use unstall_core::Bytes;

use super::models::Model;
use crate::backend::{Backend, FileId, Synced};
use crate::builder::Builder;
use crate::cache::Cache;
use crate::config::Mechanism;

/// Makes callers wait as the model says.
pub struct Modelled<M>(Mutex<M>);

impl<M: Model> Modelled<M> {
    pub fn new(model: M) -> Arc<Self> {
        Arc::new(Self(Mutex::new(model)))
    }

    pub fn model(&self) -> MutexGuard<'_, M> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn call(&self, call: impl FnOnce(&mut M, Instant) -> Instant) {
        let done = call(&mut self.model(), Instant::now());
        sleep_until(done);
    }
}

impl<M: Model> Backend for Modelled<M> {
    fn len(&self, _: FileId) -> io::Result<u64> {
        Ok(M::FILE_LEN)
    }
    fn read(&self, file: FileId, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.fill(0);
        self.call(|model, now| model.read(now, file, offset, buffer.len() as u64));
        Ok(())
    }
    fn write(&self, file: FileId, offset: u64, data: &[u8]) -> io::Result<()> {
        self.call(|model, now| model.write(now, file, offset, data.len() as u64));
        Ok(())
    }
    fn sync(&self, file: FileId) -> io::Result<Synced> {
        self.call(|model, now| model.sync(now, file));
        Ok(Synced::Durable)
    }
    fn truncate(&self, _: FileId, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    fn delete(&self, _: FileId) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    fn may_lose_writes(&self) -> bool {
        M::MAY_LOSE_WRITES
    }
    fn syncs_in_flight(&self) -> usize {
        self.model().syncs_in_flight()
    }
    fn overlapping_sync(&self, file: FileId) -> io::Result<Synced> {
        self.sync(file)
    }
}

pub fn builder(size: Bytes, block: Bytes, without: &'static [Mechanism]) -> Builder {
    let mut builder = Cache::builder(size).block_size(block);
    builder.config.without = without;
    builder
}

pub fn sleep_until(time: Instant) {
    thread::sleep(time.saturating_duration_since(Instant::now()));
}

/// Runs `run` on every item at once, each on its own thread.
pub fn side_by_side<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    run: impl Fn(T) -> io::Result<R> + Sync,
) -> io::Result<Vec<R>> {
    thread::scope(|scope| {
        let run = &run;
        let threads: Vec<_> =
            items.into_iter().map(|item| scope.spawn(move || run(item))).collect();
        let panicked = |_| Err(io::Error::other("a thread panicked"));
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(panicked)).collect()
    })
}

/// Measures a table's rows `runs` times, and takes each cell's median by the number it starts with.
pub fn medians(runs: usize, rows: impl Fn() -> io::Result<Vec<String>>) -> io::Result<Vec<String>> {
    let tables = (0..runs).map(|_| rows()).collect::<io::Result<Vec<_>>>()?;
    let number = |cell: &str| cell.split([' ', '%']).next()?.parse::<f64>().ok();
    let median = |row: usize, column: usize| {
        let cells = tables.iter().filter_map(|table| table[row].split(" | ").nth(column));
        let mut cells: Vec<&str> = cells.collect();
        cells.sort_by(|one, other| {
            number(one).unwrap_or(0.0).total_cmp(&number(other).unwrap_or(0.0))
        });
        cells.get(runs / 2).copied()
    };
    let cells = |row| (0..).map_while(|column| median(row, column)).collect::<Vec<_>>().join(" | ");
    Ok((0..tables.first().map_or(0, Vec::len)).map(cells).collect())
}

/// Prints a Markdown table. Cells are given with ` | ` between them, and the first few are labels.
pub fn table(title: &str, head: &str, labels: usize, rows: impl IntoIterator<Item = String>) {
    let rule = "---|".repeat(labels) + &"---:|".repeat(head.split('|').count() - labels);
    println!("{title}\n\n| {head} |\n|{rule}");
    rows.into_iter().for_each(|row| println!("| {row} |"));
    println!();
}

pub fn ms(time: Duration) -> String {
    let ms = time.as_secs_f64() * 1e3;
    format!("{ms:.*} ms", usize::from(ms < 100.0))
}
