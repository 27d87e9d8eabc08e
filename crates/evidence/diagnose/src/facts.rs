//! What is known of a machine besides its timeline: measured speeds, and what the user has said.

use std::collections::BTreeMap;
use std::sync::Arc;

use unstall_core::{Bytes, Rate};
use unstall_timeline::{DeviceInfo, Machine};

use crate::Stripe;
use crate::outlook::number;

/// Facts that no setting of the kernel holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// By device: the speed that `tune` or `guard` has measured.
    pub learned_speeds: BTreeMap<Arc<str>, Rate>,
    /// By device: the speed that its counters have shown since boot.
    pub counted_speeds: BTreeMap<Arc<str>, Rate>,
    /// As the user describes it.
    pub controller: RaidController,
}

/// A RAID controller, which the kernel cannot see into.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RaidController {
    /// The disk that its array appears as.
    pub device: Option<String>,
    /// The size of its write cache.
    pub cache: Option<Bytes>,
    /// The geometry of its array.
    pub stripe: Option<Stripe>,
}

impl RaidController {
    pub(crate) fn presents(&self, device: &DeviceInfo) -> bool {
        self.device.as_deref() == Some(&*device.name)
    }
}

impl Facts {
    /// Those that a recording, or a caller of the library, has put among the settings as text.
    pub(crate) fn from_settings(machine: &Machine) -> Self {
        let speeds = |name| {
            let of = |it: &DeviceInfo| Some((it.name.clone(), Rate(number(&it.settings, name)?)));
            machine.devices.iter().filter_map(of).collect()
        };
        let given = |name| number(&machine.settings, name);
        let stripe = || {
            let chunk = Bytes(given("controller.chunk")?);
            Stripe::new(given("controller.level")?, given("controller.disks")?, chunk).ok()
        };
        Self {
            learned_speeds: speeds("speed/learned"),
            counted_speeds: speeds("speed/counted"),
            controller: RaidController {
                device: machine.settings.get("controller.device").cloned(),
                cache: given("controller.cache").map(Bytes),
                stripe: stripe(),
            },
        }
    }
}
