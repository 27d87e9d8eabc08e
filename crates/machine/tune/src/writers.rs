//! The cgroups with a memory limit that write much, and the devices that they write to.
//!
//! The kernel shrinks a dirty limit for every cgroup that has the memory controller. Without the io
//! controller, which systemd does not hand to rootless containers, a cgroup has no `io.stat`: its
//! writes are counted in that of the nearest cgroup above it that has one.

use std::path::Path;

use unstall_core::Bytes;
use unstall_diagnose::limits::CGROUP_FLOOR;
use unstall_host::Root;
use unstall_host::memory::cgroups_from;

const TOP: &str = "sys/fs/cgroup";

/// The memory limit of each cgroup, with the number of each device to which it may have written
/// more than the floor. One that writes less cannot have been held back by a limit above the floor.
pub(crate) fn limited_writers(root: &Root) -> Vec<(String, Bytes)> {
    let mut found = Vec::new();
    for group in cgroups_from(root, Path::new(TOP)) {
        let bounds = ["memory.max", "memory.high"].map(|file| root.value(group.join(file)));
        let Some(memory) = bounds.into_iter().flatten().min() else { continue };
        let mut levels = group.ancestors().take_while(|level| level.starts_with(TOP));
        let counted = levels.find_map(|it| Some((it, root.text(it.join("io.stat")).ok()?)));
        let Some((level, stat)) = counted else { continue };
        if level == group || written_by(root, &group) > CGROUP_FLOOR {
            found.extend(stat.lines().filter_map(|line| {
                let mut words = line.split_whitespace();
                let number = words.next()?;
                let written = words.find_map(|it| it.strip_prefix("wbytes=")?.parse().ok())?;
                (Bytes(written) > CGROUP_FLOOR).then(|| (number.into(), Bytes(memory)))
            }));
        }
    }
    found
}

/// What the processes of `group` have written to any device. Those that have ended, or that this
/// user may not look at, show in its page cache: the part that is neither mapped nor known to be read.
fn written_by(root: &Root, group: &Path) -> Bytes {
    let (mut read, mut written) = (Bytes::ZERO, Bytes::ZERO);
    for below in cgroups_from(root, group) {
        for pid in root.text(below.join("cgroup.procs")).unwrap_or_default().lines() {
            let io = root.text(format!("proc/{pid}/io")).unwrap_or_default();
            read += size(&io, "read_bytes:");
            written += size(&io, "write_bytes:");
        }
    }
    let stat = root.text(group.join("memory.stat")).unwrap_or_default();
    let cached = size(&stat, "file ") - size(&stat, "shmem ") - size(&stat, "file_mapped ");
    written.max(cached - read)
}

fn size(text: &str, key: &str) -> Bytes {
    Bytes(text.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok()).unwrap_or(0))
}
