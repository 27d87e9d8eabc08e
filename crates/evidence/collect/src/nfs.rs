//! What judging an NFS client's or server's settings needs. No export or mount is looked up.

use std::path::Path;

use unstall_host::Root;
use unstall_host::mounts::unescaped;
use unstall_timeline::{Machine, MountStats};

use crate::machine::{setting, with_devices};
use crate::topology::Topology;
use crate::{exports, inside};

/// [`describe`](crate::describe), with TCP's buffers and the settings `nfs.async/PATH`, and for
/// devices `nfs/round_trip_us`, `nfs/export` and `nfs/async`. This also reads /etc and /var.
pub fn describe_with_nfs(root: &Root) -> Machine {
    let (map, devices) = Topology::read(root);
    let mut machine = with_devices(root, devices);
    let place = |path: &Path| map.index(&map.holding(path)?.name);

    let stats = ["proc/self/mountstats", "proc/1/mountstats"];
    let stats = stats.iter().find_map(|path| inside::text(root, path)).unwrap_or_default();
    for mount in MountStats::all(&stats) {
        if let Some((at, time)) = place(&unescaped(&mount.point)).zip(mount.quickest) {
            let settings = &mut machine.devices[at].settings;
            settings.insert("nfs/round_trip_us".into(), time.as_micros().to_string());
        }
    }
    for name in ["tcp_rmem", "tcp_wmem"] {
        let sizes = setting(root, format!("proc/sys/net/ipv4/{name}"));
        machine.settings.extend(sizes.map(|sizes| (format!("net.ipv4.{name}"), sizes)));
    }

    for export in exports::read(root) {
        if export.is_async {
            let name = format!("nfs.async/{}", export.path.display());
            machine.settings.entry(name).or_insert(export.place);
        }
        let points = map.mounts.iter().filter(|_| export.crosses_mounts).map(|it| &*it.point);
        for path in
            [&*export.path].into_iter().chain(points.filter(|it| it.starts_with(&export.path)))
        {
            let Some(at) = place(path) else { continue };
            for name in ["nfs/export"].into_iter().chain(export.is_async.then_some("nfs/async")) {
                let entry = machine.devices[at].settings.entry(name.into());
                entry.or_insert_with(|| path.display().to_string());
            }
        }
    }
    machine
}
