//! The settings that may be written, the order to write them in, and how the kernel keeps them.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::system::System;
use crate::{Change, Error, Identity, Key, Plan, Result};

/// Every setting that is ever written, in order. Names on one line are views of one state, and the
/// first that exists is the exact one.
///
/// Host limits come before `max_bytes`, which is stored as a share of them, and whatever resets
/// other settings comes before those.
const ALLOWED: &[&[&str]] = &[
    &[DIRTY_BYTES, DIRTY_RATIO],
    &["vm.dirty_background_bytes", "vm.dirty_background_ratio"],
    &["vm.dirty_expire_centisecs"],
    &["vm.dirty_writeback_centisecs"],
    &["net.ipv4.tcp_rmem"],
    &["net.ipv4.tcp_wmem"],
    &["device/queue_depth"],
    &["md/stripe_cache_size"],
    &[SCHEDULER],
    &["queue/nr_requests"],
    &["queue/wbt_lat_usec"],
    &["queue/iosched/read_expire"],
    &["queue/iosched/write_expire"],
    &["queue/iosched/writes_starved"],
    &["queue/iosched/front_merges"],
    &["queue/iosched/fifo_batch"],
    &["queue/iosched/low_latency"],
    &["queue/iosched/slice_idle_us"],
    &["queue/iosched/strict_guarantees"],
    &["queue/iosched/read_lat_nsec"],
    &["queue/iosched/write_lat_nsec"],
    &["queue/max_sectors_kb"],
    &["queue/read_ahead_kb"],
    &[MAX_RATIO_FINE, "bdi/max_ratio", MAX_BYTES],
    &["bdi/strict_limit"],
];
pub const DIRTY_BYTES: &str = "vm.dirty_bytes";
pub const DIRTY_RATIO: &str = "vm.dirty_ratio";
pub const MAX_RATIO_FINE: &str = "bdi/max_ratio_fine";
pub const SCHEDULER: &str = "queue/scheduler";
pub const MAX_BYTES: &str = "bdi/max_bytes";

/// A disk, or a file system's own bdi.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub identity: Identity,
}

impl Device {
    pub fn is_present(&self, system: &dyn System) -> bool {
        let now = system.identify(&self.name, self.identity.own_bdi);
        now.is_some_and(|now| now.is_same(&self.identity))
    }
}

/// A setting's name, and text for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value {
    pub name: String,
    pub text: String,
}

/// A value for the host or for one device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<Device>,
    #[serde(flatten)]
    pub value: Value,
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.device {
            Some(device) => write!(f, "{} {}", device.name, self.value.name),
            None => f.write_str(&self.value.name),
        }
    }
}

impl Setting {
    pub fn of(change: &Change) -> Result<Self> {
        let (device, name) = match change.key.clone() {
            Key::Sysctl(name) => (None, name),
            Key::Device { identity, name, path } => (Some(Device { name, identity }), path),
        };
        let setting = Self { device, value: Value { name, text: change.proposed.trim().into() } };
        setting.check().map(|()| setting)
    }

    /// A plan's settings, in the order to write them.
    pub fn all_of(plan: &Plan) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for change in &plan.changes {
            let setting = Self::of(change)?;
            match all.iter().find(|other| other.shares_state(&setting)) {
                None => all.push(setting),
                Some(other) if *other == setting => {}
                Some(other) => return Err(Error::refused(setting, format!("contradicts {other}"))),
            }
        }
        all.sort_by_key(Self::rank);
        Ok(all)
    }

    /// Refuses whatever is not on the list. Both plans and journals pass through here.
    pub fn check(&self) -> Result<()> {
        let Value { name, text } = &self.value;
        let is_in_place = match &self.device {
            None => !name.contains('/'),
            Some(device) if !is_word(&device.name, "-_:!.") => false,
            Some(device) if device.identity.own_bdi => name.starts_with("bdi/"),
            Some(_) => name.contains('/'),
        };
        // The kernel would take a number with a leading zero as octal.
        let is_number = |word: &str| word.parse::<u64>().is_ok_and(|it| it.to_string() == word);
        let count = if name.starts_with("net.") { 3 } else { 1 };
        let is_numbers = text.split(' ').count() == count && text.split(' ').all(is_number);
        if self.rank().is_none() || !is_in_place {
            Err(Error::refused(self, "not a setting that unstall changes"))
        } else if !if name == SCHEDULER { is_word(text, "-_") } else { is_numbers } {
            Err(Error::refused(self, format!("`{text}` is not a value for it")))
        } else {
            Ok(())
        }
    }

    pub fn rank(&self) -> Option<usize> {
        ALLOWED.iter().position(|names| names.contains(&self.value.name.as_str()))
    }

    pub fn with(&self, value: Value) -> Self {
        Self { device: self.device.clone(), value }
    }

    pub fn named(&self, name: &str) -> Self {
        self.with(Value { name: name.into(), text: String::new() })
    }

    pub fn shares_device(&self, other: &Self) -> bool {
        match (&self.device, &other.device) {
            (Some(a), Some(b)) => a.name == b.name && a.identity.is_same(&b.identity),
            (a, b) => a == b,
        }
    }

    /// Whether writing one overwrites the other.
    pub fn shares_state(&self, other: &Self) -> bool {
        self.shares_device(other) && self.rank() == other.rank()
    }

    /// Whether the kernel may reset `other` when this changes.
    pub fn resets(&self, other: &Self) -> bool {
        let name = other.value.name.as_str();
        let follows = match self.value.name.as_str() {
            SCHEDULER => {
                matches!(name, "queue/nr_requests" | "queue/wbt_lat_usec") || other.is_tunable()
            }
            "queue/max_sectors_kb" => name == "queue/read_ahead_kb",
            _ => false,
        };
        follows && self.shares_device(other)
    }

    /// Whether it exists only under one scheduler.
    pub fn is_tunable(&self) -> bool {
        self.value.name.starts_with("queue/iosched/")
    }

    /// The present values of what this [resets](Self::resets).
    pub fn followers(&self, system: &dyn System) -> Vec<Self> {
        let all = ALLOWED.iter().map(|names| self.named(names[0]));
        all.filter(|it| self.resets(it)).filter_map(|it| Some(it.with(it.state(system)?))).collect()
    }

    pub fn is_present(&self, system: &dyn System) -> bool {
        self.device.as_ref().is_none_or(|device| device.is_present(system))
    }

    /// Its file.
    pub fn path(&self) -> String {
        let name = &self.value.name;
        match &self.device {
            None => format!("/proc/sys/{}", name.replace('.', "/")),
            Some(device) if device.identity.own_bdi => {
                format!("/sys/class/bdi/{}/{}", device.name, name.trim_start_matches("bdi/"))
            }
            Some(device) => format!("/sys/class/block/{}/{name}", device.name),
        }
    }

    /// What its file says now.
    pub fn read(&self, system: &dyn System) -> Option<String> {
        let text = system.read(&self.path())?;
        let chosen = text.split_once('[').and_then(|(_, rest)| Some(rest.split_once(']')?.0));
        Some(chosen.unwrap_or(&text).trim().replace('\t', " "))
    }

    /// The one write that would bring back the present state: the active member of a ratio and
    /// bytes pair, and for `max_bytes` the ratio that the kernel really stores.
    pub fn state(&self, system: &dyn System) -> Option<Value> {
        ALLOWED[self.rank()?].iter().find_map(|&name| {
            let value = Value { name: name.into(), text: self.named(name).read(system)? };
            let is_idle = name.ends_with("_bytes") && value.text == "0";
            (!is_idle && self.with(value.clone()).check().is_ok()).then_some(value)
        })
    }

    /// Whether the kernel has this value, as nearly as it can keep it.
    pub fn holds(&self, system: &dyn System) -> bool {
        let Some(text) = self.read(system) else { return false };
        match (text.parse::<u64>(), self.value.text.parse::<u64>()) {
            (Ok(now), Ok(wanted)) if self.value.name == MAX_BYTES => {
                now.abs_diff(wanted) <= wanted / 8
            }
            _ if self.device.is_none() => self.state(system).as_ref() == Some(&self.value),
            _ => text == self.value.text,
        }
    }

    /// Whether writing it passes through a state that cannot be foretold.
    pub fn is_roundabout(&self) -> bool {
        self.value.name == DIRTY_RATIO && self.value.text == "0"
    }

    /// Writes it and reads it back.
    pub fn write(&self, system: &dyn System) -> Result<()> {
        let text = &self.value.text;
        let put = |text| {
            system.write(&self.path(), text).map_err(|cause| match cause.kind() {
                io::ErrorKind::PermissionDenied => Error::refused(self, "changing it takes root"),
                _ => Error::refused(self, format!("the kernel refused {text}: {cause}")),
            })
        };
        if !self.is_present(system) {
            return Err(self.gone());
        }
        if self.is_roundabout() {
            // `dirty_bytes` is cleared only by a ratio that changes, and the idle ratio reads 0.
            put("1")?;
        }
        put(text)?;
        self.verify(system)
    }

    pub fn verify(&self, system: &dyn System) -> Result<()> {
        if self.holds(system) {
            return Ok(());
        }
        let found = self.read(system).unwrap_or_else(|| "nothing".into());
        Err(Error::refused(self, format!("wrote {}, but read back {found}", self.value.text)))
    }

    pub fn gone(&self) -> Error {
        Error::Gone(self.device.as_ref().map(|device| device.name.clone()).unwrap_or_default())
    }
}

/// Whether `text` is safe as one part of a path, and unquoted in a rule.
pub fn is_word(text: &str, marks: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}
