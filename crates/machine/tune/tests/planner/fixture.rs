//! Invented sites, and a model of what the kernel does with a plan.

use unstall_core::{Bytes, Rate};
use unstall_settings::{Identity, Key, Plan};
use unstall_timeline::{DeviceInfo, DeviceKind, Machine, MountInfo};
use unstall_tune::{Bdi, Goal, Memory, Site, advise};

pub fn layer(name: &str, kind: DeviceKind, members: &[&str], set: &[(&str, &str)]) -> DeviceInfo {
    DeviceInfo {
        name: name.into(),
        kind,
        members: members.iter().map(|&member| member.into()).collect(),
        settings: set.iter().map(|&(path, value)| (path.into(), value.into())).collect(),
        ..DeviceInfo::default()
    }
}

/// A disk with the kernel's defaults, apart from `own`.
pub fn disk(name: &str, own: &[(&str, &str)]) -> DeviceInfo {
    let stock = [
        ("queue/scheduler", "none [mq-deadline] bfq"),
        ("queue/nr_requests", "64"),
        ("queue/max_sectors_kb", "1280"),
        ("queue/max_hw_sectors_kb", "32767"),
        ("queue/rotational", "0"),
        ("queue/zoned", "none"),
    ];
    layer(name, DeviceKind::Disk, &[], &[&stock, own].concat())
}

pub fn mounted(mut device: DeviceInfo, point: &str, fs_type: &str) -> DeviceInfo {
    device.mounts.push(MountInfo { point: point.into(), fs_type: fs_type.into(), options: vec![] });
    device
}

/// The first of `devices`, on a stock host with 10,000 MiB to spare.
pub fn site(devices: Vec<DeviceInfo>) -> Site {
    let device = devices[0].clone();
    let (limit, background) = (Bytes::mib(2000), Bytes::mib(1000));
    let settings =
        ["vm.dirty_bytes", "vm.dirty_background_bytes"].map(|it| (it.into(), "0".into()));
    Site {
        bdi: Bdi {
            name: device.name.to_string(),
            strict: Some(false),
            max_ratio: Some(100),
            max_bytes: Some(limit),
            ..Bdi::default()
        },
        identities: devices.iter().map(|it| (it.name.to_string(), Identity::default())).collect(),
        swap: [].into(),
        memory: Memory { dirtyable: Bytes::mib(10_000), limit, background, ..Memory::default() },
        machine: Machine { devices, settings: settings.into(), ..Machine::default() },
        device,
    }
}

pub fn plain() -> Site {
    site(vec![disk("sda", &[])])
}

pub fn before_strict_caps(mut site: Site) -> Site {
    (site.bdi.strict, site.bdi.max_bytes) = (None, None);
    site
}

pub fn goal(mib_per_s: u64) -> Goal {
    Goal::new(Rate::mib_per_s(mib_per_s))
}

pub fn with_host(mib_per_s: u64) -> Goal {
    Goal { host: true, ..goal(mib_per_s) }
}

/// One line for each change, with sizes in MiB.
pub fn lines(plan: &Plan) -> Vec<String> {
    let each = plan.changes.iter().map(|change| match change.key.to_string() {
        key if key.ends_with("bytes") => {
            format!("{key} {}M", change.proposed.parse::<u64>().unwrap() >> 20)
        }
        key => format!("{key} {}", change.proposed),
    });
    each.collect()
}

pub fn proposals(site: &Site, goal: &Goal) -> Vec<String> {
    lines(&advise(site, goal).plan)
}

/// Panics on a value that the kernel would refuse.
pub fn apply(site: &mut Site, plan: &Plan) {
    for change in &plan.changes {
        let number = || change.proposed.parse::<u64>().unwrap();
        let (name, path) = match &change.key {
            Key::Sysctl(name) => {
                site.machine.settings.insert(name.clone(), change.proposed.clone());
                if !name.ends_with("_bytes") {
                    continue;
                }
                assert!(number() > 8192);
                ("", name.as_str())
            }
            Key::Device { name, path, .. } => (name.as_str(), path.as_str()),
        };
        let (bdi, memory) = (&mut site.bdi, &mut site.memory);
        match path {
            "vm.dirty_bytes" => {
                let growth = number() as f64 / memory.limit.0 as f64;
                bdi.max_bytes = bdi.max_bytes.map(|cap| cap.scale(growth));
                memory.limit = Bytes(number());
            }
            "vm.dirty_background_bytes" => memory.background = Bytes(number()),
            "bdi/strict_limit" => bdi.strict = Some(number() == 1),
            "bdi/max_bytes" => {
                assert!(number() <= memory.limit.0);
                bdi.max_bytes = Some(Bytes(number()));
                bdi.max_ratio = Some(number() * 100 / memory.limit.0);
            }
            "bdi/max_ratio" => {
                assert!((1..=100).contains(&number()));
                bdi.max_bytes = bdi.max_bytes.map(|_| Bytes(memory.limit.0 * number() / 100));
                bdi.max_ratio = Some(number());
            }
            _ => {
                assert!(path != "queue/nr_requests" || number() >= 4);
                let disk = site.machine.devices.iter_mut().find(|it| *it.name == *name).unwrap();
                let value = match path {
                    "queue/scheduler" => format!("none [{}]", change.proposed),
                    _ => change.proposed.clone(),
                };
                disk.settings.insert(path.into(), value);
            }
        }
    }
    site.device = site.machine.devices[0].clone();
}
