//! Where the flight recording goes.

use std::path::{Path, PathBuf};

use unstall_core::Bytes;
use unstall_settings::STATE_DIR;
use unstall_timeline::Machine;

use super::place::bottom;
use crate::status::{FLIGHT_FILE, FLIGHT_RUN_DIR};

/// Of both files together.
pub const SIZE_MAX: Bytes = Bytes::mib(32);

/// In the state folder, unless that is the usual one and steady writes would wear out a card.
pub fn default_path(machine: &Machine, state_dir: &Path) -> PathBuf {
    let mounts = machine.devices.iter().flat_map(|it| it.mounts.iter().map(move |m| (it, m)));
    let above = mounts.filter(|(_, mount)| state_dir.starts_with(&mount.point));
    let on_card = above.max_by_key(|(_, mount)| mount.point.len()).is_some_and(|(device, _)| {
        bottom(machine, device).iter().any(|disk| disk.name.starts_with("mmcblk"))
    });
    let is_usual = state_dir == Path::new(STATE_DIR);
    if on_card && is_usual { Path::new(FLIGHT_RUN_DIR) } else { state_dir }.join(FLIGHT_FILE)
}

#[cfg(test)]
mod tests {
    use unstall_timeline::{DeviceInfo, MountInfo};

    use super::*;

    #[test]
    fn a_card_is_spared() {
        let path = |mounts: &[(&str, &str)]| {
            let devices = mounts.iter().map(|&(name, point)| DeviceInfo {
                name: name.into(),
                mounts: vec![MountInfo { point: point.into(), ..MountInfo::default() }],
                ..DeviceInfo::default()
            });
            let machine = Machine { devices: devices.collect(), ..Machine::default() };
            default_path(&machine, Path::new(STATE_DIR))
        };
        assert!(path(&[("mmcblk0", "/"), ("sda", "/home")]).starts_with(FLIGHT_RUN_DIR));
        assert!(path(&[("mmcblk0", "/"), ("sda", "/var")]).starts_with(STATE_DIR));
    }
}
