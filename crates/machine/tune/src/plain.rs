//! Whose queue may be shortened. Whatever is not known to be plain is left alone.

use std::collections::BTreeSet;

use unstall_core::Bytes;
use unstall_text::printable;
use unstall_timeline::{DeviceInfo, DeviceKind, Machine};

/// No real stack is this deep, so it would be a cycle.
const STACK_MAX: usize = 64;

/// Why a queue is left alone. Each names the device concerned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    /// Requests that are larger than a path accepts fail that path.
    #[error("{0} is a multipath device, where smaller requests can fail paths")]
    Multipath(String),
    /// Parity RAID needs a long queue.
    #[error("{0} is parity RAID, which needs a long queue to gather whole stripes")]
    Parity(String),
    /// A controller does not say which level it keeps.
    #[error("{0} looks like hardware RAID, which may need a long queue to gather whole stripes")]
    Controller(String),
    /// A zoned disk needs its order kept.
    #[error("{0} is zoned, and its queue keeps the order of writes")]
    Zoned(String),
    /// Swap must not wait for a free request.
    #[error("{0} holds swap space, which must not wait for a place in the queue")]
    Swap(String),
    /// The disk serves something else too.
    #[error("{0} also serves {1}")]
    Shared(String, String),
    /// Stripes, pools and caches spread their load in ways that one speed does not describe.
    #[error("{0} is neither a plain disk nor a mirror of plain disks")]
    Complex(String),
    /// There is nothing to shorten.
    #[error("{0} has no queue that a scheduler could bound")]
    NoQueue(String),
}

/// The disks that hold the queue of `top`: itself, or those under its mirrors and simple mappings.
///
/// `swap` names the devices with swap space. One obstacle rules out all the disks, since a mirror
/// is as slow as its slowest half.
pub fn plain_disks<'a>(
    machine: &'a Machine,
    top: &'a DeviceInfo,
    swap: &BTreeSet<String>,
) -> Result<Vec<&'a DeviceInfo>, Obstacle> {
    let (mut stack, mut disks) = (vec![top], Vec::new());
    let mut next = 0;
    while let Some(&device) = stack.get(next) {
        next += 1;
        let name = || printable(&*device.name);
        if swap.contains(&*device.name) {
            return Err(Obstacle::Swap(name()));
        }
        if holds_queue(device)? {
            disks.push(device);
            continue;
        }
        for member in &device.members {
            let member = machine.device(member).filter(|_| stack.len() < STACK_MAX);
            let member = member.ok_or_else(|| Obstacle::Complex(name()))?;
            if !stack.iter().any(|known| known.name == member.name) {
                stack.push(member);
            }
        }
    }
    for device in &stack {
        // A loop device lives in a file, so it is a user of a file system like any other.
        let holder = machine.devices.iter().find(|other| {
            other.kind != DeviceKind::Loop
                && other.members.contains(&device.name)
                && !stack.iter().any(|known| known.name == other.name)
        });
        let holder = holder.map(|it| it.label.as_deref().unwrap_or(&it.name));
        let mount = device.mounts.first().filter(|_| device.name != top.name);
        if let Some(other) = holder.or(mount.map(|mount| mount.point.as_str())) {
            return Err(Obstacle::Shared(printable(&*device.name), printable(other)));
        }
    }
    if disks.is_empty() { Err(Obstacle::NoQueue(printable(&*top.name))) } else { Ok(disks) }
}

/// Whether a disk reports a stripe, or has the name of a RAID controller's volume.
fn is_array(disk: &DeviceInfo) -> bool {
    const SIGNS: [&str; 9] =
        ["RAID", "PERC", "LOGICAL", "LSI", "AVAGO", "BROADCOM", "ADAPTEC", "ARECA", "AMCC"];
    let text = |path| disk.settings.get(path).map_or(String::new(), |it| it.to_uppercase());
    let size = |path| Bytes(text(path).parse().unwrap_or(0));
    let (chunk, stripe) = (size("queue/minimum_io_size"), size("queue/optimal_io_size"));
    let name = text("device/vendor") + " " + &text("device/model");
    (chunk >= Bytes::kib(16) && stripe > chunk) || SIGNS.iter().any(|sign| name.contains(sign))
}

/// True for a disk, and false for a layer that passes every write on to each of its members.
fn holds_queue(device: &DeviceInfo) -> Result<bool, Obstacle> {
    let name = printable(&*device.name);
    let setting = |path| device.settings.get(path).map_or("", String::as_str);
    if !matches!(setting("queue/zoned"), "" | "none") {
        return Err(Obstacle::Zoned(name));
    }
    match (device.kind, setting("md/level"), setting("dm/uuid")) {
        (DeviceKind::Disk, ..) if is_array(device) => Err(Obstacle::Controller(name)),
        (DeviceKind::Disk | DeviceKind::Loop, ..) => Ok(true),
        (DeviceKind::Raid, "raid1", _) => Ok(false),
        (DeviceKind::Raid, "raid4" | "raid5" | "raid6", _) => Err(Obstacle::Parity(name)),
        (DeviceKind::Mapper, _, uuid) if uuid.contains("mpath-") => Err(Obstacle::Multipath(name)),
        (DeviceKind::Mapper, _, uuid)
            if device.members.len() == 1
                && (uuid.starts_with("LVM-") || uuid.starts_with("CRYPT-")) =>
        {
            Ok(false)
        }
        (DeviceKind::Raid | DeviceKind::Mapper | DeviceKind::Btrfs, ..) => {
            Err(Obstacle::Complex(name))
        }
        _ => Err(Obstacle::NoQueue(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controllers_volume_is_not_a_plain_disk() {
        let holds = |settings: &[(&str, &str)]| {
            let settings =
                settings.iter().map(|&(path, value)| (path.into(), value.into())).collect();
            holds_queue(&DeviceInfo { kind: DeviceKind::Disk, settings, ..Default::default() })
                .is_ok()
        };
        let sizes = |chunk| [("queue/minimum_io_size", chunk), ("queue/optimal_io_size", "458752")];
        assert!(holds(&sizes("4096")) && !holds(&sizes("65536")));
        assert!(
            holds(&[("device/model", "WDC WD40EFRX")]) && !holds(&[("device/model", "PERC H730")])
        );
    }
}
