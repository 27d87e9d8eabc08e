//! The counters of each device.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use unstall_core::Bytes;
use unstall_host::Root;
use unstall_timeline::raw::{Device, Queue};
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
            let mut words = line.split_ascii_whitespace();
            let Some(name) = words.nth(2) else { continue };
            name.hash(&mut strangers);
            match map.index(name).or_else(|| map.index(&name.replace('/', "!"))) {
                Some(at) => {
                    let counts = machine.devices[at].settings.get("queue/iostats");
                    // Stacked drivers of older kernels count whatever this switch says.
                    if counts.is_none_or(|on| on != "0") || map.nodes[at].kind != DeviceKind::Disk {
                        fill(&mut devices[at], words);
                    }
                }
                None => (words.nth(4) == Some("0")).hash(&mut strangers),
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

fn fill<'a>(device: &mut Device, mut words: impl Iterator<Item = &'a str>) -> Option<()> {
    let columns: [Option<u64>; 17] = std::array::from_fn(|_| words.next()?.parse().ok());
    let time = |at: usize| columns[at].map(Duration::from_millis);
    let size = |at: usize| columns[at].map(|sectors| Bytes(sectors.saturating_mul(512)));
    (device.read, device.written) = (size(2), size(6));
    device.queue = Some(Queue {
        reads: columns[0]?,
        read_time: time(3)?,
        writes: columns[4]?,
        write_time: time(7)?,
        flushes: columns[15],
        flush_time: time(16).unwrap_or_default(),
        in_flight: columns[8]?,
        busy: time(9)?,
        weighted: time(10)?,
    });
    Some(())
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
