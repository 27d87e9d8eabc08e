//! What guard tells Prometheus, by HTTP or through node_exporter's textfile collector.

mod format;
mod server;
#[cfg(test)]
mod tests;
mod textfile;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use unstall_core::{Bytes, Rate};
use unstall_flood::Totals;

use self::server::Server;
use self::textfile::Textfile;

/// The state of the host at one moment. What is `None` is left out of the metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// The host's dirty limit.
    pub host_limit: Option<Bytes>,
    /// The devices present.
    pub devices: Vec<DeviceMetrics>,
}

/// The state of one device.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceMetrics {
    /// The kernel's name for it.
    pub name: Arc<str>,
    /// What it has yet to write.
    pub backlog: Option<Bytes>,
    /// How fast it writes.
    pub speed: Option<Rate>,
    /// Its share of the host's limit.
    pub limit: Option<Bytes>,
    /// The cap that guard has set.
    pub cap: Option<Bytes>,
    /// Whether guard has shortened its queue.
    pub is_queue_short: bool,
    /// Whether a stall is under way.
    pub is_stalled: bool,
    /// How many stalls have ended.
    pub stalls: u64,
    /// Their total length.
    pub stalled: Duration,
    /// Whether a flood is being paced.
    pub is_pacing: bool,
    /// What has been paced.
    pub pacing: Totals,
    /// Whether a read flood is going on.
    pub is_read_flooded: bool,
    /// How many have begun.
    pub read_floods: u64,
}

/// Serves the latest snapshot from threads of its own, until it is dropped.
#[derive(Debug)]
pub struct Exporter {
    latest: Latest,
    server: Option<Server>,
    textfile: Option<Textfile>,
}

impl Exporter {
    /// Opens the outlets that are named. With neither, it starts no thread.
    pub fn start(listen: Option<SocketAddr>, textfile: Option<PathBuf>) -> anyhow::Result<Self> {
        let latest = Latest::default();
        let server = listen.map(|address| {
            TcpListener::bind(address)
                .and_then(|listener| Server::start(listener, latest.clone(), server::DEADLINE))
                .with_context(|| format!("cannot listen on {address}"))
        });
        let server = server.transpose()?;
        let textfile = textfile.map(|path| Textfile::start(path, latest.clone())).transpose()?;
        Ok(Self { latest, server, textfile })
    }

    /// Where it listens, with the port that the kernel chose if 0 was asked for.
    pub fn address(&self) -> Option<SocketAddr> {
        self.server.as_ref().map(Server::address)
    }

    /// Replaces the snapshot. It never waits for a client or a disk.
    pub fn publish(&self, snapshot: Snapshot) {
        let published = Arc::new((snapshot, SystemTime::now(), Instant::now()));
        *self.latest.lock() = Some(published);
        if let Some(textfile) = &self.textfile {
            textfile.wake();
        }
    }

    /// A line for the log, once each time that writing the textfile starts to fail.
    pub fn take_warning(&self) -> Option<String> {
        self.textfile.as_ref()?.take_warning()
    }
}

type Published = Option<Arc<(Snapshot, SystemTime, Instant)>>;

/// The newest snapshot and its time, by both clocks. The lock is held only to swap or copy the pointer.
#[derive(Clone, Debug, Default)]
struct Latest(Arc<Mutex<Published>>);

impl Latest {
    fn lock(&self) -> MutexGuard<'_, Published> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn age(&self) -> Option<Duration> {
        self.lock().as_ref().map(|published| published.2.elapsed())
    }

    fn render(&self) -> Option<String> {
        let published = self.lock().clone()?;
        // Encoding fails only if its output does, and a string takes everything.
        format::render(&published.0, published.1).ok()
    }
}
