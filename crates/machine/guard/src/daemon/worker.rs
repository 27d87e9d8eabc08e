//! A thread for work that can block, behind a queue that cannot.

use std::io;
use std::sync::mpsc::{self, Sender, SyncSender};
use std::thread;
use std::time::Duration;

enum Message<T> {
    Job(T),
    Mark(Sender<()>),
}

/// The thread ends with the last clone.
pub struct Worker<T>(SyncSender<Message<T>>);

impl<T> Clone for Worker<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Worker<T> {
    pub fn start(
        name: &str,
        capacity: usize,
        mut work: impl FnMut(T) + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, messages) = mpsc::sync_channel(capacity);
        thread::Builder::new().name(name.into()).spawn(move || {
            for message in messages {
                match message {
                    Message::Job(job) => work(job),
                    Message::Mark(reached) => drop(reached),
                }
            }
        })?;
        Ok(Self(sender))
    }

    /// False if the queue is full.
    pub fn offer(&self, job: T) -> bool {
        self.0.try_send(Message::Job(job)).is_ok()
    }

    /// Waits for what was offered so far, unless the queue is full.
    pub fn flush(&self, patience: Duration) {
        let (mark, reached) = mpsc::channel();
        if self.0.try_send(Message::Mark(mark)).is_ok() {
            let _ = reached.recv_timeout(patience);
        }
    }
}

/// Drops what may wait for a stalled disk as it ends, and waits no longer than `patience` for that.
pub fn drop_within(patience: Duration, value: impl Send + 'static) {
    let (mark, reached) = mpsc::channel::<()>();
    if thread::Builder::new().spawn(move || drop((value, mark))).is_ok() {
        let _ = reached.recv_timeout(patience);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_worker_refuses_jobs_and_keeps_those_that_it_took() {
        let ((open, gate), (report, done)) = (mpsc::channel::<()>(), mpsc::channel());
        let work = move |job: u32| {
            let _ = gate.recv();
            report.send(job).unwrap();
        };
        let worker = Worker::start("test", 2, work).unwrap();
        let taken: Vec<_> = (0..100).filter(|&job| worker.offer(job)).collect();
        assert!((2..=3).contains(&taken.len()), "{taken:?}");
        drop((open, worker));
        assert_eq!(done.iter().collect::<Vec<_>>(), taken);
    }
}
