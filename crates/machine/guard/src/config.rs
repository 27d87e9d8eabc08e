//! The configuration file: what it says, and what follows for one device.

mod values;

use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::Deserialize;
use unstall_core::Bytes;
use unstall_flood::Rule;
use unstall_host::Root;
use unstall_host::block::Disk;
use unstall_text::printable;
use unstall_timeline::DeviceInfo;

pub use self::values::NamedWriter;
use self::values::{Backlog, DeviceName, Latency, Share};
use crate::law::Policy;

/// The file that is read if no other is named. It need not exist.
pub const DEFAULT_PATH: &str = "/etc/unstall/guard.toml";
const SHARE: &str = "50%";
const SIZE_MAX: Bytes = Bytes::kib(64);

/// What the administrator has asked for.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    backlog: Option<Backlog>,
    latency: Option<Latency>,
    cap: Option<bool>,
    queue: Option<bool>,
    pace: Option<bool>,
    share: Option<Share>,
    /// Whether host-wide limits may be changed, on a kernel that cannot cap one device.
    pub host_limits: bool,
    /// Where to serve metrics.
    #[serde(deserialize_with = "values::address")]
    pub listen: Option<SocketAddr>,
    /// Where to write metrics for node_exporter.
    #[serde(deserialize_with = "values::absolute_path")]
    pub textfile: Option<PathBuf>,
    /// Whether to keep a flight recording.
    pub recording: bool,
    #[serde(rename = "device")]
    devices: Vec<Override>,
    /// Whose floods are paced, even on a device where others' are not.
    #[serde(rename = "writer")]
    pub writers: Vec<NamedWriter>,
    exempt: Vec<NamedWriter>,
}

/// How the floods on one device are paced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pacing {
    pub is_on: bool,
    /// A percentage, as it was written.
    pub share: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Override {
    name: DeviceName,
    ignore: Option<bool>,
    backlog: Option<Backlog>,
    latency: Option<Latency>,
    cap: Option<bool>,
    queue: Option<bool>,
    pace: Option<bool>,
    share: Option<Share>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            backlog: None,
            latency: None,
            cap: None,
            queue: None,
            pace: None,
            share: None,
            host_limits: false,
            listen: None,
            textfile: None,
            recording: true,
            devices: Vec::new(),
            writers: Vec::new(),
            exempt: Vec::new(),
        }
    }
}

impl Config {
    /// Reads the file at `path`. With `None`, reads [`DEFAULT_PATH`] if that exists.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let named = path.unwrap_or(Path::new(DEFAULT_PATH));
        let mut bytes = Vec::new();
        let read =
            File::open(named).and_then(|file| file.take(SIZE_MAX.0 + 1).read_to_end(&mut bytes));
        match read {
            Err(error) if path.is_none() && error.kind() == io::ErrorKind::NotFound => {
                Ok(Self::default())
            }
            Err(error) => Err(error).with_context(|| format!("cannot read {}", printable(named))),
            Ok(_) => Self::decode(&bytes).with_context(|| printable(named)),
        }
    }

    /// Reads the text of a file. The error is one line, which says where the fault is.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        Self::decode(text.as_bytes())
    }

    fn decode(bytes: &[u8]) -> anyhow::Result<Self> {
        if Bytes(bytes.len() as u64) > SIZE_MAX {
            bail!("the file is larger than {SIZE_MAX}");
        }
        let line = |at: usize| 1 + bytes.iter().take(at).filter(|&&byte| byte == b'\n').count();
        let text = match str::from_utf8(bytes) {
            Ok(text) => text,
            Err(error) => bail!("line {}: save the file as UTF-8", line(error.valid_up_to())),
        };
        toml::from_str(text).or_else(|error: toml::de::Error| {
            let at = error.span().map_or(0, |span| span.start);
            bail!("line {}: {}", line(at), printable(error.message()))
        })
    }

    /// The policy of a device that has no override.
    pub fn general(&self) -> Policy {
        let usual = Policy::default();
        Policy {
            backlog: self.backlog.map(|time| time.0),
            latency: self.latency.map(|time| time.0),
            cap: self.cap.unwrap_or(usual.cap),
            queue: self.queue.unwrap_or(usual.queue),
        }
    }

    /// The policy for `device`, or `None` to leave it alone. A later override wins, key by key.
    pub fn policy(&self, root: &Root, device: &DeviceInfo) -> Option<Policy> {
        let (mut policy, mut is_ignored) = (self.general(), false);
        for entry in self.devices.iter().filter(|entry| names(root, &entry.name.0, device)) {
            is_ignored = entry.ignore.unwrap_or(is_ignored);
            policy = Policy {
                backlog: entry.backlog.map(|time| time.0).or(policy.backlog),
                latency: entry.latency.map(|time| time.0).or(policy.latency),
                cap: entry.cap.unwrap_or(policy.cap),
                queue: entry.queue.unwrap_or(policy.queue),
            };
        }
        (!is_ignored).then_some(policy)
    }

    /// How `device` is paced. One that is ignored is not.
    pub(crate) fn pacing(&self, root: &Root, device: &DeviceInfo) -> Pacing {
        let entries =
            || self.devices.iter().rev().filter(|entry| names(root, &entry.name.0, device));
        let share = entries().find_map(|entry| entry.share.as_ref()).or(self.share.as_ref());
        Pacing {
            is_on: entries().find_map(|entry| entry.pace).or(self.pace).unwrap_or(true)
                && self.policy(root, device).is_some(),
            share: share.map_or(SHARE, |share| &share.0).to_owned(),
        }
    }

    /// The writers that are always paced, and those that never are.
    pub(crate) fn rules(&self) -> [Vec<Rule>; 2] {
        let rule = |writer: &NamedWriter| match writer.clone() {
            NamedWriter::Program(name) => Rule::Program(name),
            NamedWriter::Unit(name) => Rule::Unit(name),
            NamedWriter::Cgroup(path) => Rule::Cgroup(path),
        };
        [&self.writers, &self.exempt].map(|writers| writers.iter().map(rule).collect())
    }
}

/// Whether `name` means `device`. Nothing outside /dev and /sys is touched, so no stall delays it.
fn names(root: &Root, name: &str, device: &DeviceInfo) -> bool {
    let path = Path::new(name);
    let disk = || {
        let node = match path.is_absolute() {
            true if path.starts_with("/dev") => root.join(path).canonicalize().ok()?,
            true => return None,
            false => path.to_owned(),
        };
        Disk::named(root, node.file_name()?.to_str()?)
    };
    *device.name == *name
        || device.label.as_deref() == Some(name)
        || device.mounts.iter().any(|mount| Path::new(&mount.point) == path)
        || disk().is_some_and(|disk| *disk.name == *device.name)
}

#[cfg(test)]
mod tests;
