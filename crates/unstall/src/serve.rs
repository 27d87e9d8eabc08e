//! `unstall serve`: the write-back cache as an NBD device.

mod disk;
mod image;
mod reclaim;

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use unstall_cache::Cache;
use unstall_core::{Bytes, parse_duration};
use unstall_host::{Root, memory};
use unstall_nbd::{CONNECTIONS_MAX, Event, Socket};
use unstall_text::{printable, shell_words};

use self::disk::CachedDisk;
use crate::output::note;
use unstall_supervise::signals::ending_signals;

/// The cache is locked into memory at once, and must leave some for the programs that use it.
const CACHE_SHARE_MAX: f64 = 0.8;

#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "\
Examples:
  sudo unstall serve /dev/mmcblk0p3 --socket /run/card.sock --erase-block 4M

Attach it with `nbd-client -unix /run/card.sock /dev/nbd0`, and mount that."
)]
pub struct Args {
    /// The block device or disk image to serve
    file: PathBuf,
    /// The Unix socket to listen on, which only you can reach
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,
    /// How much memory the cache takes
    #[arg(long, value_name = "SIZE", default_value = "32M")]
    cache: Bytes,
    /// Unwritten data to allow, as time of the disk's work
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    backlog: Duration,
    /// Finish each erase block of this size before starting the next, such as 4M for an SD card
    ///
    /// To save erases during a copy, a block that keeps being rewritten may then stay unwritten for
    /// up to 30 s instead of 5 s, at the default backlog. A flush always writes it.
    #[arg(long, value_name = "SIZE")]
    erase_block: Option<Bytes>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let (name, socket_name) = (printable(&args.file), printable(&args.socket));
    let device = image::open(&args.file)?;
    let size = device.size();
    if let Some(available) = memory::available(&Root::live()) {
        ensure!(
            args.cache <= available.scale(CACHE_SHARE_MAX),
            "--cache {} is too much: this machine has {available} of memory available",
            args.cache
        );
    }
    // Threads inherit this, so it comes before the cache's.
    let is_flusher = reclaim::become_flusher();
    let mut builder = Cache::builder(args.cache).backlog(args.backlog).bound_commit_time();
    if let Some(erase_block) = args.erase_block {
        builder = builder.erase_block(erase_block);
    }
    let cache = builder.start(device).context("cannot start the cache")?;
    let protection = reclaim::lock_memory().and(is_flusher).and(reclaim::avoid_oom_kill());

    let stop = stop_on_signals()?;
    let socket =
        Socket::bind(&args.socket).with_context(|| format!("cannot listen on {socket_name}"))?;
    note(format_args!("serving {name} ({size}) with {} of cache on {socket_name}", args.cache));
    match protection {
        Ok(()) => {
            let words = ["nbd-client".as_ref(), "-unix".as_ref(), args.socket.as_os_str()];
            note(format_args!("to attach it here: {} /dev/nbd0", shell_words(words)));
        }
        Err(error) => note(format_args!(
            "{error:#}, so a mount on this machine can deadlock when memory is short. \
             That takes root and Linux 5.6; QEMU and nbdcopy are safe as it is."
        )),
    }

    let disk = CachedDisk { cache: &cache, size };
    let served = unstall_nbd::serve(socket, &disk, stop, |event| note(describe(&event)));
    let backlog = cache.stats().backlog;
    if backlog > Bytes::ZERO {
        note(format_args!("writing out the last {backlog}"));
    }
    cache.close().with_context(|| format!("data written to {name} was lost"))?;
    let summary = served.with_context(|| format!("stopped listening on {socket_name}"))?;
    note(format_args!(
        "{name} has everything. Clients read {} and wrote {}; flushes: {}; failed requests: {}",
        summary.read, summary.written, summary.flushes, summary.errors
    ));
    Ok(ExitCode::SUCCESS)
}

/// A stream that becomes readable at the first signal. Later ones do not cut the drain short.
fn stop_on_signals() -> Result<UnixStream> {
    let (stop, trigger) = UnixStream::pair()?;
    for signal in ending_signals() {
        signal_hook::low_level::pipe::register(signal, trigger.try_clone()?)?;
    }
    Ok(stop)
}

fn describe(event: &Event) -> String {
    match event {
        Event::DiskFailed(error) => format!("a request failed: {error}"),
        Event::ClientDropped(error) => format!("dropped a client: {error}"),
        Event::ClientRefused => format!("refused a client: {CONNECTIONS_MAX} are connected"),
    }
}
