//! Whether TCP's buffers hold what is under way between an NFS client and its server.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_timeline::{DeviceInfo, Machine};

use crate::outlook::number;

/// Half of a buffer may be overhead. A speed that the buffer itself has limited comes out a little
/// under that, so a buffer counts as full from this share.
const FULL: f64 = 0.4;
/// Leaves room for twice the speed, so that a new measurement can show what the link does.
const ROOM: f64 = 4.0;
/// Beyond this, more connections do better than larger buffers.
const BUFFER_MAX: Bytes = Bytes::mib(128);

/// The way from an NFS mount to its server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// The network's delay, there and back.
    pub round_trip: Duration,
    /// What each connection has under way at full speed.
    pub in_flight: Bytes,
    /// The buffer that suits this.
    pub wanted: Bytes,
    /// The host's buffers, for sending and for receiving.
    pub buffers: Vec<Buffer>,
}

/// One of the sysctls that size TCP's buffers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// Its name.
    pub name: &'static str,
    /// The least, the first and the largest size.
    pub sizes: [u64; 3],
    /// Whether the largest size holds the link back, and can be raised.
    pub is_short: bool,
}

impl Link {
    /// Of a mount over TCP whose round trip is known, and which moves data at `speed`.
    pub fn of(machine: &Machine, device: &DeviceInfo, speed: Rate) -> Option<Self> {
        let round_trip = Duration::from_micros(number(&device.settings, "nfs/round_trip_us")?);
        let option =
            |key| device.mounts.first()?.options.iter().find_map(|it| it.strip_prefix(key));
        option("proto=").filter(|it| it.starts_with("tcp"))?;
        let connections = option("nconnect=").and_then(|it| it.parse::<u64>().ok()).unwrap_or(1);
        let in_flight = Bytes(speed.over(round_trip).0 / connections.max(1));
        let wanted = Bytes(in_flight.scale(ROOM).min(BUFFER_MAX).0.next_power_of_two());
        let buffer = |name| {
            let words = machine.settings.get(name)?.split_whitespace();
            let sizes: Vec<u64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
            let sizes: [u64; 3] = sizes.try_into().ok()?;
            let largest = Bytes(sizes[2]);
            let is_short = in_flight > largest.scale(FULL) && wanted > largest;
            Some(Buffer { name, sizes, is_short })
        };
        let names = ["net.ipv4.tcp_wmem", "net.ipv4.tcp_rmem"];
        Some(Self {
            round_trip,
            in_flight,
            wanted,
            buffers: names.into_iter().filter_map(buffer).collect(),
        })
    }
}

impl Buffer {
    /// The sysctl's text with `largest` as its last size.
    pub fn text(&self, largest: Bytes) -> String {
        format!("{} {} {}", self.sizes[0], self.sizes[1], largest.0)
    }

    /// The most that a connection may use now.
    pub fn largest(&self) -> Bytes {
        Bytes(self.sizes[2])
    }
}
