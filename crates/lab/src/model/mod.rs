//! What a modelled disk is like. Everything below here is pure: time goes in as an argument.

mod drive;
mod timing;

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unstall_core::{Bytes, Rate};

use crate::wire::{AsBytes, AsRate};
pub use drive::Counters;
pub(crate) use drive::{Done, Drive};
pub(crate) use timing::Op;

/// The timing of a disk. Start from a named model; every field may then be changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The sustained speed of the medium, shared by reads and writes on all channels.
    #[serde(with = "AsRate")]
    pub speed: Rate,
    /// How many requests are served at once. The others wait in order of arrival.
    pub channels: usize,
    /// Added to every read and write. It occupies a channel, but not the medium.
    pub latency: Duration,
    /// The cost of a request that does not start where the previous one ended.
    pub seek: Duration,
    /// The least time from one read or write to the next, as under a quota of requests.
    pub spacing: Duration,
    /// A volatile cache in front of the medium.
    pub cache: Option<Cache>,
    /// Credit for going faster than `speed`.
    pub burst: Option<Burst>,
}

/// A volatile write cache. It drains at the medium's speed, and a flush waits until it is empty.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cache {
    /// How much it holds.
    #[serde(with = "AsBytes")]
    pub size: Bytes,
    /// How fast it accepts writes while it has room.
    #[serde(with = "AsRate")]
    pub speed: Rate,
}

/// A bucket of credit that starts full, pays for every byte and refills at the sustained speed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Burst {
    /// The size of the bucket.
    #[serde(with = "AsBytes")]
    pub credit: Bytes,
    /// The speed while credit lasts, as a multiple of the sustained speed.
    pub factor: f64,
}

impl Model {
    /// Every named model.
    pub fn named() -> [(&'static str, Self); 8] {
        [
            ("flat", Self::flat()),
            ("seeking", Self::seeking()),
            ("cloud", Self::cloud()),
            ("cached", Self::cached()),
            ("hard", Self::hard()),
            ("quota", Self::quota()),
            ("burst", Self::burst()),
            ("fast", Self::fast()),
        ]
    }

    /// 40 MiB/s, one request at a time.
    pub fn flat() -> Self {
        Self {
            speed: Rate::mib_per_s(40),
            channels: 1,
            latency: Duration::ZERO,
            seek: Duration::ZERO,
            spacing: Duration::ZERO,
            cache: None,
            burst: None,
        }
    }

    /// 80 MiB/s, and 4 ms a seek.
    pub fn seeking() -> Self {
        Self { speed: Rate::mib_per_s(80), seek: Duration::from_millis(4), ..Self::flat() }
    }

    /// 125 MiB/s over 16 channels, and 2 ms a request.
    pub fn cloud() -> Self {
        let latency = Duration::from_millis(2);
        Self { speed: Rate::mib_per_s(125), channels: 16, latency, ..Self::flat() }
    }

    /// 40 MiB/s behind a volatile cache of 32 MiB that fills at 400 MiB/s.
    pub fn cached() -> Self {
        let cache = Cache { size: Bytes::mib(32), speed: Rate::mib_per_s(400) };
        Self { cache: Some(cache), ..Self::flat() }
    }

    /// A hard disk: the seeking one, with the cache of the cached one.
    pub fn hard() -> Self {
        Self { cache: Self::cached().cache, ..Self::seeking() }
    }

    /// The cloud disk, limited to 3,000 requests a second.
    pub fn quota() -> Self {
        Self { spacing: Duration::from_secs(1) / 3000, ..Self::cloud() }
    }

    /// 80 MiB/s for the first 240 MiB of a steady stream, then 20 MiB/s.
    pub fn burst() -> Self {
        let burst = Burst { credit: Bytes::mib(180), factor: 4.0 };
        Self { speed: Rate::mib_per_s(20), burst: Some(burst), ..Self::flat() }
    }

    /// 1 GiB/s, one request at a time.
    pub fn fast() -> Self {
        Self::flat().with_speed(Rate::mib_per_s(1024))
    }

    /// The same model with another sustained speed.
    pub fn with_speed(self, speed: Rate) -> Self {
        Self { speed, ..self }
    }
}

impl FromStr for Model {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = Self::named();
        let found = named.iter().find(|(name, _)| *name == text).map(|(_, model)| *model);
        let names = named.map(|(name, _)| name).join(", ");
        found.ok_or_else(|| format!("{text:?} is not one of {names}"))
    }
}
