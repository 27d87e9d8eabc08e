//! What the machine is, and how it is set.

use std::path::Path;

use unstall_core::Bytes;
use unstall_host::{Root, clock};
use unstall_timeline::{DeviceInfo, Machine, Settings};

use crate::inside;
use crate::kept::numbers;
use crate::topology::Topology;

const SYSCTLS: &str = "vm.dirty_background_bytes vm.dirty_background_ratio vm.dirty_bytes \
    vm.dirty_ratio vm.dirty_expire_centisecs vm.dirty_writeback_centisecs \
    vm.dirtytime_expire_seconds vm.highmem_is_dirtyable vm.min_free_kbytes vm.overcommit_kbytes \
    vm.overcommit_memory vm.overcommit_ratio vm.swappiness vm.vfs_cache_pressure \
    vm.watermark_scale_factor vm.zone_reclaim_mode kernel.hung_task_timeout_secs";

/// The machine whose files are under `root`.
pub fn describe(root: &Root) -> Machine {
    with_devices(root, Topology::read(root).1)
}

pub fn with_devices(root: &Root, devices: Vec<DeviceInfo>) -> Machine {
    let sysctl = |name: &str| setting(root, format!("proc/sys/{}", name.replace('.', "/")));
    let mut settings: Settings =
        SYSCTLS.split(' ').filter_map(|name| Some((name.into(), sysctl(name)?))).collect();
    for (name, path) in [
        ("cpufreq.governor", "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        ("cpufreq.driver", "sys/devices/system/cpu/cpu0/cpufreq/scaling_driver"),
        ("cpufreq.io_is_busy", "sys/devices/system/cpu/cpufreq/ondemand/io_is_busy"),
        ("transparent_hugepage.enabled", "sys/kernel/mm/transparent_hugepage/enabled"),
    ] {
        settings.extend(setting(root, path).map(|value| (name.into(), value)));
    }
    let stat = inside::text(root, "proc/stat").unwrap_or_default();
    let processors =
        stat.lines().filter(|line| line.starts_with("cpu") && !line.starts_with("cpu "));
    let [memory] = numbers(&inside::text(root, "proc/meminfo").unwrap_or_default(), ["MemTotal"]);
    Machine {
        name: sysctl("kernel.hostname"),
        kernel: sysctl("kernel.osrelease"),
        boot: sysctl("kernel.random.boot_id"),
        utc_offset_s: root.is_live().then(clock::utc_offset_s).flatten(),
        processors: processors.count().try_into().ok().filter(|&count| count > 0),
        memory: memory.map(|kib| Bytes(kib.saturating_mul(1024))),
        settings,
        devices,
        database: None,
    }
}

/// A file's trimmed text, unless there is none.
pub fn setting(root: &Root, path: impl AsRef<Path>) -> Option<String> {
    Some(inside::text(root, path)?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Gives `new` the old values of settings that the kernel works out from free memory, unless what
/// was asked for has changed too.
pub fn ignore_drift(new: &mut Machine, old: &Machine) {
    const DRIFTING: [&str; 2] = ["bdi/max_bytes", "bdi/min_bytes"];
    fn steady(settings: &Settings) -> impl Iterator<Item = (&String, &String)> {
        settings.iter().filter(|(name, _)| !DRIFTING.contains(&name.as_str()))
    }
    if new.settings != old.settings {
        return;
    }
    for (new, old) in new.devices.iter_mut().zip(&old.devices) {
        if new.name == old.name && steady(&new.settings).eq(steady(&old.settings)) {
            new.settings.clone_from(&old.settings);
        }
    }
}
