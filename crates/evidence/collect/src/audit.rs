//! What a check of the settings needs besides: figures that drift, and files on a disk.
//!
//! The sampler reads none of this.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use unstall_core::Rate;
use unstall_host::Root;
use unstall_host::memory::cgroups_from;
use unstall_timeline::{DeviceInfo, DeviceKind, Machine, Settings};

use crate::counted::{CountedSpeed, Slowest};
use crate::devices::parse_line;
use crate::inside;
use crate::kept::numbers;
use crate::machine::setting;
use crate::nfs::describe_with_nfs;

/// Of two files with one name, that in the earlier folder counts.
const SYSCTL_FOLDERS: &str =
    "/etc/sysctl.d /run/sysctl.d /usr/local/lib/sysctl.d /usr/lib/sysctl.d /lib/sysctl.d";
const SYSCTL_LINES_MAX: usize = 1000;
const CGROUPS_MAX: usize = 4000;

/// [`describe_with_nfs`], and the settings `memory.*`, `cgroup.*`, `sysctl.d/N`, `udev/N` and
/// `speed/counted`.
///
/// A device whose busy time may have wrapped has `speed/counted_least` and `speed/counted_most`
/// in place of the last.
pub fn audit(root: &Root) -> Machine {
    let (mut machine, speeds) = audit_with_speeds(root);
    for device in &mut machine.devices {
        let speed = speeds.get(&device.name);
        device.settings.extend(speed.map(|speed| ("speed/counted".into(), speed.0.to_string())));
    }
    machine
}

/// [`audit`], with the speed that each device's counters show kept apart from its settings.
pub fn audit_with_speeds(root: &Root) -> (Machine, BTreeMap<Arc<str>, Rate>) {
    let mut machine = describe_with_nfs(root);
    add_memory(root, &mut machine.settings);
    if let Some((limit, name)) = least_cgroup(root) {
        machine.settings.insert("cgroup.least_memory".into(), limit.to_string());
        machine.settings.insert("cgroup.least_name".into(), name);
    }
    let lines = sysctl_lines(root).into_iter().enumerate();
    machine.settings.extend(lines.map(|(at, line)| (format!("sysctl.d/{at:04}"), line)));
    machine.settings.extend(crate::udev::writes_in_bytes(root));
    let diskstats = inside::text(root, "proc/diskstats").unwrap_or_default();
    let (uptime, mut speeds) = (uptime(root), BTreeMap::new());
    for (name, stats) in diskstats.lines().filter_map(parse_line) {
        // A loop device's counters span all the files that it has ever stood for.
        let is_it = |it: &&mut DeviceInfo| *it.name == *name && it.kind != DeviceKind::Loop;
        let Some(device) = machine.devices.iter_mut().find(is_it) else { continue };
        let Some(CountedSpeed { least, most }) =
            CountedSpeed::of(&stats, uptime, Slowest::of(device))
        else {
            continue;
        };
        if least == most {
            speeds.insert(device.name.clone(), least);
        } else {
            device.settings.insert("speed/counted_least".into(), least.0.to_string());
            device.settings.insert("speed/counted_most".into(), most.0.to_string());
        }
    }
    (machine, speeds)
}

fn uptime(root: &Root) -> Option<Duration> {
    let text = inside::text(root, "proc/uptime")?;
    Duration::try_from_secs_f64(text.split_ascii_whitespace().next()?.parse().ok()?).ok()
}

fn add_memory(root: &Root, settings: &mut Settings) {
    let text = |path| inside::text(root, path).unwrap_or_default();
    let keys = ["MemFree", "Active(file)", "Inactive(file)", "CommitLimit"];
    let [free, active, inactive, commit] =
        numbers(&text("proc/meminfo"), keys).map(|kib| Some(kib?.saturating_mul(1024)));
    let keys = ["nr_free_pages", "nr_dirty_threshold", "nr_dirty_background_threshold"];
    let [free_pages, limit, background] = numbers(&text("proc/vmstat"), keys);
    // A copy may come from a machine with larger pages, and tells free memory in both units.
    let page = match free.zip(free_pages).and_then(|(bytes, pages)| bytes.checked_div(pages)) {
        _ if root.is_live() => rustix::param::page_size() as u64,
        Some(32_768..) => 65_536,
        Some(12_288..) => 16_384,
        _ => 4096,
    };
    let dirtyable =
        [free, active, inactive].into_iter().try_fold(0u64, |sum, it| sum.checked_add(it?));
    for (name, bytes) in [
        ("memory.dirty_limit", limit.map(|pages| pages.saturating_mul(page))),
        ("memory.background_threshold", background.map(|pages| pages.saturating_mul(page))),
        ("memory.dirtyable", dirtyable),
        ("memory.commit_limit", commit),
    ] {
        settings.extend(bytes.map(|bytes| (name.into(), bytes.to_string())));
    }
}

/// The lowest memory limit of a version 2 cgroup, and that group's name.
fn least_cgroup(root: &Root) -> Option<(u64, String)> {
    let top = root.resolve("sys/fs/cgroup")?;
    let limited = cgroups_from(root, &top).take(CGROUPS_MAX).filter_map(|folder| {
        let limit = |file| setting(root, folder.join(file))?.parse::<u64>().ok();
        let least = ["memory.max", "memory.high"].into_iter().filter_map(limit).min()?;
        Some((least, format!("/{}", folder.strip_prefix(&top).ok()?.display())))
    });
    limited.min()
}

/// The lines on dirty data and overcommit as `KEY VALUE FILE:LINE`, in the order of applying.
///
/// To systemd-sysctl and sysctl, a byte order mark or a no-break space is part of the key.
fn sysctl_lines(root: &Root) -> Vec<String> {
    let mut by_name = BTreeMap::new();
    for folder in SYSCTL_FOLDERS.split(' ') {
        let names = inside::names(root, folder).into_iter();
        for name in names.filter(|name| name.ends_with(".conf") && !name.starts_with('.')) {
            by_name.entry(name.clone()).or_insert(Path::new(folder).join(name));
        }
    }
    let mut files: Vec<_> = by_name.into_values().collect();
    let old = root.resolve("/etc/sysctl.conf");
    if files.iter().all(|file| root.resolve(file) != old) {
        files.push("/etc/sysctl.conf".into());
    }
    let mut lines = Vec::new();
    for file in files {
        // A link to /dev/null masks a file.
        let real = root.resolve(&file).filter(|real| root.join(real).is_file());
        let text = real.and_then(|real| inside::text(root, real)).unwrap_or_default();
        let numbered = text.lines().zip(1..);
        let found = numbered.filter_map(|(line, at)| {
            let (key, value) = line.split_once('=')?;
            let key = key.trim_ascii().trim_start_matches('-').replace('/', ".");
            let is_ours = (key.starts_with("vm.dirty_") || key.starts_with("vm.overcommit_"))
                && key.bytes().all(|byte| byte.is_ascii_lowercase() || b"._".contains(&byte));
            let value = value.split_ascii_whitespace().next()?;
            is_ours.then(|| format!("{key} {value} {}:{at}", file.display()))
        });
        lines.extend(found.take(SYSCTL_LINES_MAX - lines.len()));
    }
    lines
}
