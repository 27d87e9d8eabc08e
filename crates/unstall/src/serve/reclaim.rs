//! Keeps the server out of memory reclaim, which may be waiting for the server.

use anyhow::{Context, Result};
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::process::{Resource, Rlimit, configure_io_flusher_behavior, setrlimit};

/// Stops this thread, and those it starts, from waiting for I/O when they need memory.
pub fn become_flusher() -> Result<()> {
    configure_io_flusher_behavior(true).context("cannot set PR_SET_IO_FLUSHER")
}

/// Brings in all that is mapped now, and keeps later pages once they are used.
pub fn lock_memory() -> Result<()> {
    // Under a limit, locking future pages would make allocations fail.
    let unlimited = Rlimit { current: None, maximum: None };
    setrlimit(Resource::Memlock, unlimited)
        .and_then(|()| mlockall(MlockAllFlags::CURRENT))
        .and_then(|()| mlockall(MlockAllFlags::FUTURE | MlockAllFlags::ONFAULT))
        .context("cannot lock the server's memory")
}

/// The kernel would pick the server for its size, and lose the data that it holds for others.
pub fn avoid_oom_kill() -> Result<()> {
    std::fs::write("/proc/self/oom_score_adj", "-1000").context("cannot opt out of OOM kills")
}
