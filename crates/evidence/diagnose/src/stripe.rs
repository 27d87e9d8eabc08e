//! The geometry of a striped array.

use unstall_core::Bytes;
use unstall_timeline::{DeviceInfo, DeviceKind, Machine};

use crate::RaidController;
use crate::outlook::{DEPTH_MAX, number};

/// What a file system has to know of the array beneath it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stripe {
    /// The RAID level.
    pub level: u64,
    /// What is written to one disk before the next.
    pub chunk: Bytes,
    /// The disks that hold data, not parity or copies.
    pub width: u64,
}

impl Stripe {
    /// That of an array, or why there can be none.
    pub fn new(level: u64, disks: u64, chunk: Bytes) -> Result<Self, String> {
        let (least, width) = match level {
            0 => (2, disks),
            4 | 5 => (3, disks.saturating_sub(1)),
            6 => (4, disks.saturating_sub(2)),
            10 if disks % 2 == 1 => return Err("RAID 10 needs an even number of disks".into()),
            10 => (4, disks / 2),
            _ => return Err(format!("RAID {level} has no stripe here: give 0, 4, 5, 6 or 10")),
        };
        if !(least..=1024).contains(&disks) {
            return Err(format!("RAID {level} takes from {least} to 1024 disks, not {disks}"));
        }
        if !(4096..=1 << 30).contains(&chunk.0) || !chunk.0.is_multiple_of(4096) {
            return Err(format!("a chunk is a multiple of 4K up to 1G, such as 64K, not {chunk}"));
        }
        Ok(Self { level, chunk, width })
    }

    /// One full stripe of data.
    pub fn size(self) -> Bytes {
        Bytes(self.chunk.0 * self.width)
    }

    /// The one array that all of `device` lies on.
    pub(crate) fn beneath<'a>(
        machine: &'a Machine,
        controller: &RaidController,
        mut device: &'a DeviceInfo,
    ) -> Option<Self> {
        for _ in 0..DEPTH_MAX {
            match (device.kind, device.members.as_slice()) {
                _ if controller.presents(device) => return controller.stripe,
                (DeviceKind::Raid, _) => return Self::of_md(device),
                (DeviceKind::Mapper, [only]) => device = machine.device(only)?,
                _ => return None,
            }
        }
        None
    }

    fn of_md(device: &DeviceInfo) -> Option<Self> {
        const TWO_NEAR_COPIES: u64 = 0x102;
        let md = |name| number(&device.settings, name);
        let level = device.settings.get("md/level")?.strip_prefix("raid")?.parse().ok()?;
        if level == 10 && md("md/layout").is_some_and(|layout| layout != TWO_NEAR_COPIES) {
            return None;
        }
        Self::new(level, md("md/raid_disks")?, Bytes(md("md/chunk_size")?)).ok()
    }
}
