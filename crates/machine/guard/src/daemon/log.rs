//! The log. A reader that stops reading costs lines, and never holds up whoever logs.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::worker::Worker;

const LINES_MAX: usize = 1024;

/// Lines on their way to stderr.
#[derive(Clone)]
pub struct Log {
    worker: Worker<String>,
    lost: Arc<AtomicU64>,
}

impl Log {
    pub fn start() -> io::Result<Self> {
        let lost = Arc::new(AtomicU64::new(0));
        let missed = lost.clone();
        let worker = Worker::start("log", LINES_MAX, move |mut line: String| {
            if let count @ 1.. = missed.swap(0, Ordering::Relaxed) {
                line += &format!("unstall: {count} lines were lost: the log was not being read\n");
            }
            let _ = io::stderr().write_all(line.as_bytes());
        })?;
        Ok(Self { worker, lost })
    }

    pub fn say(&self, text: impl Display) {
        if !self.worker.offer(format!("unstall: {text}\n")) {
            self.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn flush(&self, patience: Duration) {
        self.worker.flush(patience);
    }
}
