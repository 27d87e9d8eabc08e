//! A Linux guest under QEMU that runs one script as root, for what must not touch the host.
//!
//! The guest sees the host's /usr and the build's binaries read-only, has throttled disks from
//! /dev/vda on, loads modules on demand, and has no network but loopback.

mod exchange;
mod kernel;
mod qemu;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::str::FromStr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::NamedTempFile;
use unstall_core::{Bytes, Rate};

use crate::binaries::profile_dir;
use exchange::Exchange;
pub use kernel::Kernel;

/// A guest gives a sign of life every 5 s, from about 7 s after its start.
const SILENCE_MAX: Duration = Duration::from_secs(60);
/// This long before its timeout, a guest is asked what its processes are waiting for.
const LISTING_TIME: Duration = Duration::from_secs(15);
const FROZEN: &str = "gave no sign of life";

/// A throttled virtio disk, kept in the host's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GuestDisk {
    /// Its size.
    pub size: Bytes,
    /// The limit on writes; reads have none. Above 15 MiB/s, emulation is the bottleneck.
    pub speed: Rate,
}

impl FromStr for GuestDisk {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (size, speed) = text.split_once('@')?;
            Some(Self { size: size.parse().ok()?, speed: speed.parse().ok()? })
        };
        parse().ok_or_else(|| format!("{text:?} is not a size and a speed, such as 1G@10M"))
    }
}

/// How a guest's script ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Its exit status.
    pub status: u8,
    /// Its standard output and standard error, interleaved.
    pub output: String,
}

impl Outcome {
    /// The outcome of a script that succeeded, or else an error that quotes its output.
    pub fn success(self) -> Result<Self> {
        ensure!(self.status == 0, "the script exited with {}:\n{}", self.status, self.output);
        Ok(self)
    }

    /// The number that the script reported on a line `name=number`.
    pub fn figure(&self, name: &str) -> Result<u64> {
        let value = self.output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        let number = value.and_then(|value| value.parse().ok());
        number.with_context(|| format!("the script reported no {name}:\n{}", self.output))
    }
}

/// A guest that has not booted yet.
#[derive(Clone, Debug)]
#[must_use]
pub struct Guest {
    kernel: Kernel,
    disks: Vec<GuestDisk>,
    memory: Bytes,
    timeout: Duration,
    silence_max: Duration,
    binaries: Option<PathBuf>,
}

impl Guest {
    /// A guest with 1 GiB of memory, no disk and five minutes to finish.
    pub fn new(kernel: Kernel) -> Self {
        let (memory, timeout) = (Bytes::mib(1024), Duration::from_secs(300));
        let silence_max = SILENCE_MAX;
        Self { kernel, disks: Vec::new(), memory, timeout, silence_max, binaries: None }
    }

    /// Adds a disk: first /dev/vda, then /dev/vdb.
    pub fn disk(mut self, size: Bytes, speed: Rate) -> Self {
        self.disks.push(GuestDisk { size, speed });
        self
    }

    /// The guest's memory, which also holds its root file system and /tmp.
    pub fn memory(self, memory: Bytes) -> Self {
        Self { memory, ..self }
    }

    /// How long boot and script may take together.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long the guest may give no sign of life before it counts as frozen; a minute unless given.
    pub fn silence_max(self, silence_max: Duration) -> Self {
        Self { silence_max, ..self }
    }

    /// The folder that leads the guest's `PATH` as /build; the running program's own unless given.
    pub fn binaries(self, dir: impl Into<PathBuf>) -> Self {
        Self { binaries: Some(dir.into()), ..self }
    }

    /// Boots, runs `script` and stops. Fails on a timeout or a crash, but not on the script's status.
    pub fn run(&self, script: &Path, arguments: &[&str]) -> Result<Outcome> {
        let mut bytes = Vec::new();
        let mut status = self.stream(script, arguments, &mut bytes);
        // Under emulation, one processor now and then trips over code that the other is patching
        // (`int3`), or the whole machine stands still. A fault of unstall's would come back.
        if let Err(error) = &status
            && ["int3", FROZEN].iter().any(|sign| error.to_string().contains(sign))
        {
            eprintln!("lab: booting once more, after this: {error}");
            bytes.clear();
            status = self.stream(script, arguments, &mut bytes);
        }
        let output = String::from_utf8_lossy(&bytes).into_owned();
        let status = status.map_err(|error| anyhow!("{error:#}\nThe script said:\n{output}"))?;
        Ok(Outcome { status, output })
    }

    /// As [`Self::run`], but passes the output to `sink` as it comes, and returns only the status.
    pub fn stream(&self, script: &Path, arguments: &[&str], sink: &mut dyn Write) -> Result<u8> {
        let exchange = Exchange::new(script, arguments)?;
        let kernel = self.kernel.prepare()?;
        let images: Vec<File> = self.disks.iter().map(image).collect::<Result<_>>()?;
        let image_path = |file: &File| format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());
        let (console, mut complaints) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let files = qemu::Files {
            kernel: &kernel,
            exchange: exchange.path(),
            binaries: &self.binaries.clone().map_or_else(profile_dir, Ok)?,
            console: console.path(),
            images: &images.iter().map(|file| image_path(file).into()).collect::<Vec<_>>(),
        };
        let mut command = qemu::command(self, &files);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(complaints.reopen()?);
        let qemu = Running(command.spawn().context("cannot run setpriv to start QEMU")?);
        let end = qemu.follow(self, &exchange, sink)?;
        if let Some(status) = exchange.status() {
            return Ok(status);
        }
        let mut log = fs::read(console.path())?;
        complaints.read_to_end(&mut log)?;
        let what = match end {
            End::Stopped => "stopped before its script ended".to_owned(),
            End::Frozen => format!("{FROZEN} for {:?}", self.silence_max),
            End::TimedOut => format!("did not finish in {:?}", self.timeout),
        };
        Err(anyhow!("the guest {what}\n{}", String::from_utf8_lossy(&log).trim_end()))
    }
}

fn image(disk: &GuestDisk) -> Result<File> {
    let image = File::from(memfd_create("guest-disk", MemfdFlags::CLOEXEC)?);
    image.set_len(disk.size.0).with_context(|| format!("cannot make a disk of {}", disk.size))?;
    Ok(image)
}

/// Why a guest is followed no longer.
enum End {
    Stopped,
    Frozen,
    TimedOut,
}

/// QEMU, which is killed when this is dropped.
struct Running(Child);

impl Running {
    /// Copies the script's output to `sink` as it grows, for as long as `guest` may run.
    fn follow(mut self, guest: &Guest, exchange: &Exchange, sink: &mut dyn Write) -> Result<End> {
        let (started, mut output) = (Instant::now(), exchange.output()?);
        let (mut beats, mut heard_at) = (0, started);
        loop {
            let has_stopped = self.0.try_wait()?.is_some();
            io::copy(&mut output, sink)?;
            let now = exchange.beats()?;
            if now != beats {
                (beats, heard_at) = (now, Instant::now());
            }
            if has_stopped {
                return Ok(End::Stopped);
            } else if heard_at.elapsed() > guest.silence_max {
                return Ok(End::Frozen);
            } else if started.elapsed() > guest.timeout {
                return Ok(End::TimedOut);
            } else if started.elapsed() + LISTING_TIME > guest.timeout {
                exchange.ask_for_processes()?;
            }
            sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_is_a_size_and_a_speed() {
        let disk = GuestDisk { size: Bytes::mib(1024), speed: Rate::mib_per_s(10) };
        assert_eq!("1G@10M".parse(), Ok(disk));
        for text in ["1G", "@10M", "1G@0", "1G@10M@1"] {
            assert!(text.parse::<GuestDisk>().unwrap_err().contains(text));
        }
    }

    #[test]
    fn a_figure_is_found_by_its_whole_name() {
        let outcome = Outcome { status: 0, output: "peak_max=1\npeak=2\nodd=x\n".to_owned() };
        assert_eq!(outcome.figure("peak").unwrap(), 2);
        assert!(outcome.figure("odd").is_err() && outcome.figure("max").is_err());
    }
}
