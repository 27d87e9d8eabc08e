//! What the cases share: devices that keep time but no data, and tables.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use unstall_core::Bytes;

use crate::backend::{Backend, FileId, Synced};
use crate::builder::Builder;
use crate::cache::Cache;
use crate::config::Mechanism;

/// A device. Each call says when it will be done.
pub trait Model: Send + 'static {
    const FILE_LEN: u64 = 0;
    const MAY_LOSE_WRITES: bool = false;

    fn read(&mut self, _file: FileId, _offset: u64, _len: u64) -> Instant {
        Instant::now()
    }
    fn write(&mut self, file: FileId, offset: u64, len: u64) -> Instant;
    fn sync(&mut self, file: FileId) -> Instant;
}

/// Makes callers wait as the model says.
pub struct Modelled<M>(Mutex<M>);

impl<M: Model> Modelled<M> {
    pub fn new(model: M) -> Arc<Self> {
        Arc::new(Self(Mutex::new(model)))
    }

    pub fn model(&self) -> MutexGuard<'_, M> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn call(&self, call: impl FnOnce(&mut M) -> Instant) {
        let done = call(&mut self.model());
        sleep_until(done);
    }
}

impl<M: Model> Backend for Modelled<M> {
    fn len(&self, _: FileId) -> io::Result<u64> {
        Ok(M::FILE_LEN)
    }
    fn read(&self, file: FileId, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.fill(0);
        self.call(|model| model.read(file, offset, buffer.len() as u64));
        Ok(())
    }
    fn write(&self, file: FileId, offset: u64, data: &[u8]) -> io::Result<()> {
        self.call(|model| model.write(file, offset, data.len() as u64));
        Ok(())
    }
    fn sync(&self, file: FileId) -> io::Result<Synced> {
        self.call(|model| model.sync(file));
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
}

/// Something that does one piece of work at a time, in the order given.
pub struct Line {
    pub free_at: Instant,
}

impl Line {
    pub fn new() -> Self {
        Self { free_at: Instant::now() }
    }

    /// Adds work that can begin at `ready`, and says when it ends.
    pub fn add(&mut self, ready: Instant, work: Duration) -> Instant {
        self.free_at = self.free_at.max(ready) + work;
        self.free_at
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

/// Prints a Markdown table. Cells are given with ` | ` between them.
pub fn table(title: &str, head: &str, rows: impl IntoIterator<Item = String>) {
    println!("{title}\n\n| {head} |\n|---|{}", "---:|".repeat(head.matches('|').count()));
    rows.into_iter().for_each(|row| println!("| {row} |"));
    println!();
}

pub fn ms(time: Duration) -> String {
    let ms = time.as_secs_f64() * 1e3;
    format!("{ms:.*} ms", usize::from(ms < 100.0))
}
