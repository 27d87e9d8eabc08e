//! Reading a site from /proc and /sys.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use unstall_core::Bytes;
use unstall_host::Root;
use unstall_tune::{Error, Site};

const VMSTAT: &str = "nr_free_pages 700\nnr_inactive_file 200\nnr_active_file 100\n\
    nr_dirty_threshold 200\nnr_dirty_background_threshold 100\n";
const MOUNTS: &str = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:9 / /run rw - tmpfs tmpfs rw\n";

fn read(path: &str, extra: &[(&str, &str)]) -> Result<Site, Error> {
    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    };
    let stock = [
        ("proc/vmstat", VMSTAT),
        ("proc/self/mountinfo", MOUNTS),
        ("sys/block/sda/dev", "8:0\n"),
        ("sys/block/sda/sda1/partition", "1\n"),
        ("sys/block/sda/bdi/strict_limit", "1\n"),
        ("sys/block/sda/bdi/max_bytes", "4096\n"),
    ];
    stock.iter().chain(extra).for_each(|(path, text)| fs::write(at(path), text).unwrap());
    symlink(at("sys/block/sda"), at("sys/class/block/sda")).unwrap();
    symlink(at("sys/block/sda/sda1"), at("sys/class/block/sda1")).unwrap();
    symlink(at("sys/block/sda/sda1"), at("sys/dev/block/8:1")).unwrap();
    Site::read(&Root::at(folder.path()), Path::new(path))
}

#[test]
fn a_path_leads_to_its_whole_disk() {
    let site = read("/srv/data", &[]).unwrap();
    assert_eq!((&*site.device.name, &*site.bdi.name), ("sda", "sda"));
    assert_eq!((site.bdi.strict, site.bdi.max_bytes), (Some(true), Some(Bytes(4096))));
    assert_eq!(site.memory.dirtyable.0, site.memory.limit.0 * 5);
    assert!(site.swap.is_empty());
    assert!(matches!(read("/run/x", &[]), Err(Error::InMemory(_))));
}

#[test]
fn swap_is_found_in_partitions_and_in_files() {
    for line in ["/dev/sda1 partition 1 0 -2", "/swap\\040file file 1 0 -2"] {
        let swaps = format!("Filename Type Size Used Priority\n{line}\n");
        assert_eq!(read("/", &[("proc/swaps", &swaps)]).unwrap().swap, ["sda".into()].into());
    }
}

#[test]
fn only_containers_that_write_count() {
    let files = [
        ("sys/fs/cgroup/io.stat", ""),
        ("sys/fs/cgroup/idle/io.stat", "8:0 rbytes=99999999 wbytes=4096\n"),
        ("sys/fs/cgroup/idle/memory.max", "100\n"),
        ("sys/fs/cgroup/other/io.stat", "8:16 rbytes=0 wbytes=99999999\n"),
        ("sys/fs/cgroup/other/memory.max", "200\n"),
        ("sys/fs/cgroup/pods/io.stat", "8:0 rbytes=0 wbytes=99999999\n"),
        ("sys/fs/cgroup/pods/memory.max", "max\n"),
        ("sys/fs/cgroup/pods/db/io.stat", "8:0 rbytes=0 wbytes=99999999\n"),
        ("sys/fs/cgroup/pods/db/memory.max", "300\n"),
    ];
    let memory = read("/", &files).unwrap().memory;
    assert_eq!(memory.cgroup_on_device, Some(Bytes(300)));
    assert_eq!(memory.cgroup_on_host, Some(Bytes(200)));
}

#[test]
fn a_container_without_the_io_controller_counts_if_it_writes() {
    let least = |memory_stat: &str, io: &str, above: &str| {
        let files = [
            ("sys/fs/cgroup/io.stat", "8:0 rbytes=0 wbytes=99999999\n"),
            ("sys/fs/cgroup/user/io.stat", above),
            ("sys/fs/cgroup/user/me/box/memory.max", "300\n"),
            ("sys/fs/cgroup/user/me/box/memory.stat", memory_stat),
            ("sys/fs/cgroup/user/me/box/app/cgroup.procs", "7\n"),
            ("proc/7/io", io),
        ];
        read("/", &files).unwrap().memory.cgroup_on_device
    };
    let (here, elsewhere) = ("8:0 rbytes=0 wbytes=99999999\n", "8:16 rbytes=0 wbytes=99999999\n");
    let (cache, writes) = ("file 99999999\n", "read_bytes: 0\nwrite_bytes: 99999999\n");
    assert_eq!(least("", writes, here), Some(Bytes(300)));
    assert_eq!(least(cache, "", here), Some(Bytes(300)));
    assert_eq!(least(cache, writes, elsewhere), None);
    assert_eq!(least(cache, "read_bytes: 99999999\nwrite_bytes: 4096\n", here), None);
    assert_eq!(least("file 99999999\nshmem 50000000\nfile_mapped 49000000\n", "", here), None);
}
