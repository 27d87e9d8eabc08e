//! What each mounted device can be made to wait for: its speed, its backlog, and their quotient.

use std::collections::BTreeMap;
use std::time::Duration;

use unstall_core::file_system::Family;
use unstall_core::{Bytes, Rate};
use unstall_timeline::{DeviceInfo, DeviceKind, Machine, Settings, Timeline};

use crate::{Facts, Stripe};

/// No real stack of devices is deeper, and an invented one may be a ring.
pub(crate) const DEPTH_MAX: usize = 8;
/// A lower bound stands for the speed unless the class of device is over this many times as fast.
/// A disk that has been idle for most of a long uptime has a bound that says nothing.
const BOUND_LOOSENESS_MAX: u64 = 10;
/// A disk may well be this many times as fast as is typical of its class.
const USUAL_SPREAD: u64 = 3;

/// Where a speed came from, most trusted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpeedSource {
    /// Measured earlier. The device's setting `speed/learned` may give it.
    Learned,
    /// Seen in a recording.
    Recorded,
    /// From its counters since boot: the least that they allow, if they may have wrapped. The
    /// setting `speed/counted` may give it.
    Counted,
    /// Typical of this class of device.
    Guess(&'static str),
}

/// The worst that the settings allow on one device.
#[derive(Clone, Copy, Debug)]
pub struct Outlook<'a> {
    /// The device.
    pub device: &'a DeviceInfo,
    /// How fast it writes.
    pub speed: Rate,
    /// How that is known.
    pub source: SpeedSource,
    /// How much the kernel would let pile up for it.
    pub backlog: Option<Bytes>,
    /// Whether a cap of its own lowers that.
    pub is_capped: bool,
}

impl Outlook<'_> {
    /// How long the largest backlog takes to write.
    pub fn stall(&self) -> Option<Duration> {
        self.backlog.map(|backlog| self.speed.time_for(backlog))
    }
}

/// The outlook of each device that is mounted for writing.
pub fn outlooks(timeline: &Timeline) -> Vec<Outlook<'_>> {
    outlooks_with(timeline, &Facts::from_settings(&timeline.machine))
}

/// [`outlooks`], with these `facts` in place of any among the settings.
pub fn outlooks_with<'a>(timeline: &'a Timeline, facts: &Facts) -> Vec<Outlook<'a>> {
    let limits = thresholds(timeline);
    let is_written = |d: &&DeviceInfo| d.mounts.iter().any(|m| !m.options.contains(&"ro".into()));
    let outlook = |device| {
        let (speed, source) = speed(timeline, facts, device);
        let backlog = limits.map(|(background, limit)| {
            let freerun = (background + limit).scale(0.5);
            let least = if is_strict(device) { Bytes::ZERO } else { freerun };
            limit.scale(share(device)).max(least)
        });
        let is_capped = backlog < limits.map(|(_, limit)| limit);
        Outlook { device, speed, source, backlog, is_capped }
    };
    timeline.machine.devices.iter().filter(is_written).map(outlook).collect()
}

/// The host's background threshold and dirty limit. Ratios alone do not tell them.
pub fn thresholds(timeline: &Timeline) -> Option<(Bytes, Bytes)> {
    let size = |name| number(&timeline.machine.settings, name).filter(|n| *n > 0).map(Bytes);
    let ticks = || timeline.ticks.iter().rev();
    let limit = size("vm.dirty_bytes")
        .or_else(|| size("memory.dirty_limit"))
        .or_else(|| ticks().find_map(|tick| tick.host.limit))?;
    let background = size("vm.dirty_background_bytes")
        .or_else(|| size("memory.background_threshold"))
        .or_else(|| ticks().find_map(|tick| tick.host.background_threshold));
    Some((background.filter(|it| *it < limit).unwrap_or(limit.scale(0.5)), limit))
}

pub(crate) fn number(settings: &Settings, name: &str) -> Option<u64> {
    settings.get(name)?.parse().ok()
}

/// The device's part of the dirty limit.
pub(crate) fn share(device: &DeviceInfo) -> f64 {
    let part = |name, whole: f64| Some(number(&device.settings, name)? as f64 / whole);
    part("bdi/max_ratio_fine", 1e6).or(part("bdi/max_ratio", 100.0)).unwrap_or(1.0).min(1.0)
}

/// FUSE was strict before there was a file to say so.
pub(crate) fn is_strict(device: &DeviceInfo) -> bool {
    let is_fuse = device.kind == DeviceKind::Fuse
        || device.mounts.iter().any(|mount| Family::of(&mount.fs_type).starts_capped());
    number(&device.settings, "bdi/strict_limit").map_or(is_fuse, |flag| flag == 1)
}

/// Virtual disks claim to rotate, whatever lies beneath them.
pub(crate) fn is_spinning(device: &DeviceInfo) -> bool {
    device.kind == DeviceKind::Disk
        && number(&device.settings, "queue/rotational") == Some(1)
        && !is_virtual(device)
        && !is_flash_card(device)
}

fn is_virtual(device: &DeviceInfo) -> bool {
    let model = device.settings.get("device/model").map_or(String::new(), |it| it.to_lowercase());
    ["vd", "xvd", "rbd", "nbd"].iter().any(|prefix| device.name.starts_with(prefix))
        || ["virtual", "qemu", "vbox", "persistentdisk", "elastic"]
            .iter()
            .any(|w| model.contains(w))
}

fn is_flash_card(device: &DeviceInfo) -> bool {
    device.name.starts_with("mmcblk") || number(&device.settings, "removable") == Some(1)
}

/// `device` and everything beneath it, each once, upper layers first.
pub(crate) fn stack<'a>(machine: &'a Machine, device: &'a DeviceInfo) -> Vec<&'a DeviceInfo> {
    let (mut all, mut at) = (vec![device], 0);
    while let Some(&upper) = all.get(at) {
        for member in upper.members.iter().filter_map(|name| machine.device(name)) {
            all.extend(all.iter().all(|seen| seen.name != member.name).then_some(member));
        }
        at += 1;
    }
    all
}

fn speed(timeline: &Timeline, facts: &Facts, device: &DeviceInfo) -> (Rate, SpeedSource) {
    let given =
        |speeds: &BTreeMap<_, Rate>| speeds.get(&device.name).copied().filter(|it| it.0 > 0);
    let recorded = || {
        let ticks = timeline.ticks.iter().flat_map(|tick| &tick.devices);
        ticks.filter(|it| it.name == device.name).filter_map(|it| it.speed).max()
    };
    (given(&facts.learned_speeds).map(|speed| (speed, SpeedSource::Learned)))
        .or_else(|| Some((recorded().filter(|speed| speed.0 > 0)?, SpeedSource::Recorded)))
        .or_else(|| Some((given(&facts.counted_speeds)?, SpeedSource::Counted)))
        .unwrap_or_else(|| {
            let stack = stack(&timeline.machine, device);
            let leaves = stack.iter().filter(|it| it.members.is_empty());
            let (mib, class) = leaves.map(|it| typical(it)).min().unwrap_or(typical(device));
            let stripe = Stripe::beneath(&timeline.machine, &facts.controller, device);
            let width = stripe.map_or(1, |it| it.width);
            let guess = Rate::mib_per_s(mib * width);
            match wrapped_speed(device) {
                Some((least, _)) if least.0 >= guess.0 / BOUND_LOOSENESS_MAX => {
                    (least, SpeedSource::Counted)
                }
                // The low end is not to be believed, and the high end is usual for its class.
                Some((_, most)) if most.0 / USUAL_SPREAD <= guess.0 => {
                    (most, SpeedSource::Guess(class))
                }
                _ => (guess, SpeedSource::Guess(class)),
            }
        })
}

/// The least and the most that its counters allow, if its busy time may have wrapped.
pub(crate) fn wrapped_speed(device: &DeviceInfo) -> Option<(Rate, Rate)> {
    let rate = |name| number(&device.settings, name).map(|rate| Rate(rate.max(1)));
    rate("speed/counted_least").zip(rate("speed/counted_most"))
}

/// Sustained sequential writing in MiB/s, and the name of the class.
fn typical(device: &DeviceInfo) -> (u64, &'static str) {
    match device.kind {
        DeviceKind::Network => (100, "network"),
        DeviceKind::Fuse => (50, "FUSE"),
        _ if is_flash_card(device) => (15, "stick or card"),
        _ if is_virtual(device) => (200, "virtual disk"),
        _ if device.name.starts_with("nvme") => (1000, "NVMe"),
        _ if is_spinning(device) => (120, "hard disk"),
        DeviceKind::Disk if number(&device.settings, "queue/rotational") == Some(0) => (400, "SSD"),
        _ => (120, "unknown"),
    }
}
