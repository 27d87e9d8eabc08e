//! The counters of each device.

use std::hash::{DefaultHasher, Hash, Hasher};

use unstall_core::Bytes;
use unstall_core::diskstats::DiskStats;
use unstall_host::Root;
use unstall_timeline::raw::Device;
use unstall_timeline::{DeviceKind, Machine, MountStats, NfsServer};

use crate::kept::{Buffer, Kept};
use crate::topology::Topology;

#[derive(Debug)]
pub struct DeviceCounters {
    diskstats: Kept,
    mountstats: Kept,
    nfsd: Kept,
    /// Differs once a disk that is not in the topology has come, gone or been written to.
    pub strangers: u64,
}

impl DeviceCounters {
    pub fn new(root: &Root) -> Self {
        let kept = |path| Kept::new(root.join(path));
        Self {
            diskstats: kept("proc/diskstats"),
            mountstats: kept("proc/self/mountstats"),
            nfsd: kept("proc/net/rpc/nfsd"),
            strangers: 0,
        }
    }

    pub fn nfs_server(&mut self, buffer: &mut Buffer) -> Option<Box<NfsServer>> {
        NfsServer::parse(self.nfsd.text(buffer)).map(Box::new)
    }

    pub fn read(&mut self, machine: &Machine, map: &Topology, buffer: &mut Buffer) -> Vec<Device> {
        let named = |name| Device { name, ..Device::default() };
        let mut devices: Vec<_> = map.nodes.iter().map(|node| named(node.name.clone())).collect();
        let mut strangers = DefaultHasher::new();
        for line in self.diskstats.text(buffer).lines() {
            let Some((name, stats)) = parse_line(line) else { continue };
            name.hash(&mut strangers);
            match map.index(name).or_else(|| map.index(&name.replace('/', "!"))) {
                Some(at) => {
                    let counts = machine.devices[at].settings.get("queue/iostats");
                    // Stacked drivers of older kernels count whatever this switch says.
                    if counts.is_none_or(|on| on != "0") || map.nodes[at].kind != DeviceKind::Disk {
                        devices[at].set_counters(&stats);
                    }
                }
                None => (stats.writes == Some(0)).hash(&mut strangers),
            }
        }
        self.strangers = strangers.finish();
        for (at, node) in map.nodes.iter().enumerate().filter(|(_, n)| n.kind == DeviceKind::Btrfs)
        {
            let members = || machine.devices[at].members.iter().filter_map(|name| map.index(name));
            let read = members().map(|member| devices[member].read).sum();
            let written: Option<Bytes> = members().map(|member| devices[member].written).sum();
            devices[at].read = read;
            devices[at].written = written.map(|all| Bytes(all.0 / node.copies));
        }
        if map.nodes.iter().any(|node| node.kind == DeviceKind::Network) {
            fill_nfs(&mut devices, map, self.mountstats.text(buffer));
        }
        devices
    }
}

/// The name and the counters in a line of /proc/diskstats, which starts with the device's number.
pub fn parse_line(line: &str) -> Option<(&str, DiskStats)> {
    let mut words = line.split_ascii_whitespace();
    Some((words.nth(2)?, DiskStats::parse(words)))
}

fn fill_nfs(devices: &mut [Device], map: &Topology, mountstats: &str) {
    for mount in MountStats::all(mountstats) {
        let node = map.holding(&unstall_host::mounts::unescaped(&mount.point));
        let node = node.filter(|node| node.kind == DeviceKind::Network);
        let Some(at) = node.and_then(|node| map.index(&node.name)) else { continue };
        (devices[at].read, devices[at].written) = (mount.read, mount.written);
        devices[at].nfs = Some(Box::new(mount.calls));
    }
}
