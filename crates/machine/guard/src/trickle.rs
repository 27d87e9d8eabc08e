//! Pacing the writers that the configuration names, as `unstall run --pid` does.

use std::io;
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use unstall_core::BacklogLaw;
use unstall_host::Root;
use unstall_host::process::{self, Family};
use unstall_pace::{Job, Options, Pacer};
use unstall_text::printable;
use unstall_timeline::{Process, Tick};

use crate::config::{Config, NamedWriter};

/// The most processes that are paced at once, each with its descendants.
const PACED_MAX: usize = 8;
const IDLE_MAX: Duration = Duration::from_secs(30);
/// The kernel cuts the name of a process to this many bytes.
const NAME_MAX: usize = 15;

/// Starts and ends pacers. Dropping it lets every writer run free.
#[derive(Debug)]
pub struct Trickler {
    root: Root,
    start: fn(u32, Options) -> io::Result<Running>,
    paced: Vec<Paced>,
    /// Pacers that have been told to end, and may be waiting for a disk. They count to the limit.
    ending: Vec<JoinHandle<()>>,
}

#[derive(Debug)]
struct Paced {
    process: Process,
    backlog: Duration,
    family: Family,
    members: Vec<u32>,
    idle: Duration,
    running: Running,
}

/// A thread that paces until `_leash` is dropped, so that no stall holds up its owner.
#[derive(Debug)]
struct Running {
    _leash: Sender<()>,
    thread: JoinHandle<()>,
}

fn start(pid: u32, options: Options) -> io::Result<Running> {
    let pacer = Pacer::start(Job::ProcessOnDisks(pid), options, None)?;
    let (_leash, released) = mpsc::channel();
    let thread = thread::Builder::new().name("trickle".into()).spawn(move || {
        let _ = released.recv();
        pacer.abandon();
    })?;
    Ok(Running { _leash, thread })
}

impl Default for Trickler {
    fn default() -> Self {
        Self::new(Root::live())
    }
}

impl Trickler {
    /// For the processes under `root`. Only those of the running kernel can be paced.
    pub fn new(root: Root) -> Self {
        let start =
            if root.is_live() { start } else { |_, _| Err(io::ErrorKind::Unsupported.into()) };
        Self { root, start, paced: Vec::new(), ending: Vec::new() }
    }

    /// Follows the writers of `tick`, and returns a line for the log about each change.
    ///
    /// `is_allowed` says whether `--only` admits a device. A pacer follows its writer to any disk,
    /// so none runs while the machine has a device that is not admitted.
    pub fn update(
        &mut self,
        config: &Config,
        tick: &Tick,
        is_allowed: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let is_confined =
            tick.devices.iter().any(|device| !device.is_member && !is_allowed(&device.name));
        let backlog = config.general().backlog.unwrap_or(BacklogLaw::TARGET);
        let mut lines = Vec::new();
        let mut log = |process: &Process, what: &str| {
            lines.push(format!("{} ({}): {what}", printable(&process.name), process.pid));
        };
        self.ending.retain(|thread| !thread.is_finished());

        for mut paced in std::mem::take(&mut self.paced) {
            paced.members = paced.family.members(&self.root);
            let writes = tick.writers.iter().any(|one| paced.members.contains(&one.process.pid));
            paced.idle = if writes { Duration::ZERO } else { paced.idle + tick.interval };
            let reason = if !process::is_alive(&self.root, paced.process.pid) {
                "it has exited"
            } else if is_confined {
                "a device outside --only has appeared"
            } else if paced.backlog != backlog || !self.is_named(config, &paced.process) {
                "the configuration has changed"
            } else if paced.idle >= IDLE_MAX {
                "it has stopped writing"
            } else {
                self.paced.push(paced);
                continue;
            };
            log(&paced.process, &format!("trickle ended: {reason}"));
            self.ending.push(paced.running.thread);
        }

        for writer in tick.writers.iter().filter(|_| !is_confined) {
            let (process, pid) = (&writer.process, writer.process.pid);
            if self.paced.len() + self.ending.len() >= PACED_MAX
                || self.paced.iter().any(|paced| paced.members.contains(&pid))
                || !self.is_named(config, process)
                || !process::is_alive(&self.root, pid)
            {
                continue;
            }
            let family = Family::of(&self.root, pid);
            let members = family.members(&self.root);
            // That would be the whole machine, or guard's own journal.
            if pid == 1 || process::own_id(&self.root).is_some_and(|own| members.contains(&own)) {
                continue;
            }
            let options =
                Options { backlog, latency: None, share: None, rate: None, drop_cache: false };
            match (self.start)(pid, options) {
                Ok(running) => {
                    let covered = self.paced.extract_if(.., |p| members.contains(&p.process.pid));
                    self.ending.extend(covered.map(|paced| paced.running.thread));
                    log(process, "trickle started: the configuration names this writer");
                    let (process, idle) = (process.clone(), Duration::ZERO);
                    self.paced.push(Paced { process, backlog, family, members, idle, running });
                }
                Err(error) => log(process, &format!("cannot trickle: {error}")),
            }
        }
        lines
    }

    fn is_named(&self, config: &Config, process: &Process) -> bool {
        let is_within = |test: &dyn Fn(&Path) -> bool| {
            let text = self.root.text(format!("proc/{}/cgroup", process.pid)).unwrap_or_default();
            text.lines().filter_map(|line| line.splitn(3, ':').nth(2)).map(Path::new).any(test)
        };
        config.writers.iter().any(|writer| match writer {
            NamedWriter::Program(name) => name.bytes().take(NAME_MAX).eq(process.name.bytes()),
            NamedWriter::Unit(name) => is_within(&|path| path.iter().any(|level| level == &**name)),
            NamedWriter::Cgroup(above) => is_within(&|path| path.starts_with(above)),
        })
    }
}

#[cfg(test)]
mod tests;
