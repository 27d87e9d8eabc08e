//! Values that are checked as they are read, so that an error has its line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use unstall_core::parse_duration;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Backlog(pub Duration);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Latency(pub Duration);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct DeviceName(pub String);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Share(pub String);

/// A writer that the configuration names.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "WriterKeys")]
pub enum NamedWriter {
    /// By the name of its process.
    Program(String),
    /// By its systemd unit, suffix included.
    Unit(String),
    /// By its cgroup, or one above that.
    Cgroup(PathBuf),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WriterKeys {
    #[serde(deserialize_with = "program")]
    program: Option<String>,
    #[serde(deserialize_with = "unit")]
    unit: Option<String>,
    #[serde(deserialize_with = "cgroup")]
    cgroup: Option<PathBuf>,
}

impl TryFrom<WriterKeys> for NamedWriter {
    type Error = &'static str;

    fn try_from(keys: WriterKeys) -> Result<Self, Self::Error> {
        match (keys.program, keys.unit, keys.cgroup) {
            (Some(name), None, None) => Ok(Self::Program(name)),
            (None, Some(name), None) => Ok(Self::Unit(name)),
            (None, None, Some(path)) => Ok(Self::Cgroup(path)),
            _ => Err("a writer takes exactly one of `program`, `unit` and `cgroup`"),
        }
    }
}

fn time(text: &str, least: &str, most: &str) -> Result<Duration, String> {
    let parse = |text| parse_duration(text).map_err(|error| error.to_string());
    let (time, range) = (parse(text)?, parse(least)?..=parse(most)?);
    range.contains(&time).then_some(time).ok_or(format!("it must be from {least} to {most}"))
}

impl TryFrom<String> for Backlog {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        time(&text, "100ms", "1h").map(Self)
    }
}

impl TryFrom<String> for Latency {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        time(&text, "1ms", "10s").map(Self)
    }
}

impl TryFrom<String> for Share {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse::<unstall_core::Share>().map_err(|error| error.to_string())?;
        Ok(Self(text))
    }
}

impl TryFrom<String> for DeviceName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.trim() {
            "" => Err("expected a device, such as \"sdb\", a path in /dev or a mount point"),
            name => Ok(Self(name.to_owned())),
        }
    }
}

/// Reads a string through `convert`, which refuses whatever is not the `expected`.
fn checked<'de, D: Deserializer<'de>, T>(
    input: D,
    expected: &str,
    convert: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, D::Error> {
    convert(String::deserialize(input)?.trim())
        .map(Some)
        .ok_or_else(|| D::Error::custom(format_args!("expected {expected}")))
}

pub fn address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SocketAddr>, D::Error> {
    checked(input, "an address and a port, such as \"127.0.0.1:9779\"", |text| text.parse().ok())
}

pub fn absolute_path<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    let is_file = |text: &str| text.starts_with('/') && !text.ends_with('/');
    checked(input, "the full path of a file", |text| is_file(text).then(|| text.into()))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains('/')
}

fn program<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    checked(input, "a program's name without its folder, such as \"tar\"", |text| {
        is_name(text).then(|| text.to_owned())
    })
}

fn unit<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    checked(input, "a unit, such as \"containerd.service\"", |text| {
        let has_suffix = [".service", ".scope", ".slice"].iter().any(|end| text.ends_with(end));
        is_name(text).then(|| if has_suffix { text.to_owned() } else { format!("{text}.service") })
    })
}

fn cgroup<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    checked(input, "a cgroup below the root, such as \"/system.slice/backup.service\"", |text| {
        let path = text.strip_prefix("/sys/fs/cgroup").unwrap_or(text).trim_matches('/');
        (!path.is_empty()).then(|| format!("/{path}").into())
    })
}
