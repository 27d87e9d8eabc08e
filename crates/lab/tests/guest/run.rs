//! `unstall run` holds a writer and keeps its bytes exact, whatever it writes to, on old kernels too.

use unstall_core::{Bytes, Rate};

use crate::support::on_both_kernels;

const DISK: Bytes = Bytes::mib(512);

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn no_read_is_cut_short() {
    for boot in on_both_kernels("run.sh", &["12"], |guest| guest.disk(DISK, Rate::mib_per_s(6))) {
        assert_eq!([boot.bytes("both"), boot.bytes("kernel")], [Bytes::mib(12); 2]);
    }
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn file_systems_and_stacks_are_paced() {
    let (size, speed) = (Bytes::mib(20), Rate::mib_per_s(4));
    let arguments = ["20", "ext4++", "vfat", "exfat", "f2fs", "raid1", "dm"];
    let boots = on_both_kernels("stacks.sh", &arguments, |g| g.disk(DISK, speed).disk(DISK, speed));
    for boot in boots {
        for stack in arguments[1..].iter().map(|stack| stack.trim_end_matches('+')) {
            let (stock, paced) = (boot.bytes(&format!("{stack}_stock")), format!("{stack}_both"));
            boot.assert_held(&paced, stock.scale(0.6));
            boot.assert_written(&paced, size);
            assert_eq!(boot.note(&paced), None);
        }
        for stack in ["vfat", "exfat", "f2fs"] {
            let stock = boot.bytes(&format!("{stack}_stock"));
            for way in ["sendfile", "stdio"] {
                boot.assert_held(&format!("{stack}_{way}"), stock.scale(0.6));
            }
        }
        boot.assert_held("ext4_kernel", boot.bytes("ext4_stock").scale(0.85));
        boot.assert_written("ext4_kernel", size);
    }
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn a_raw_device_is_paced_and_its_cache_flushed() {
    for boot in on_both_kernels("raw.sh", &["36"], |guest| guest.disk(DISK, Rate::mib_per_s(6))) {
        boot.assert_held("raw_both", boot.bytes("raw_stock").scale(0.6));
        boot.assert_written("raw_both", Bytes::mib(36));
    }
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn a_copy_larger_than_its_cgroup_stays_well_under_the_limit() {
    let speed = Rate::mib_per_s(12);
    for boot in on_both_kernels("cgroup.sh", &["80", "64"], |guest| guest.disk(DISK, speed)) {
        for name in ["cgroup_root", "cgroup_init"] {
            boot.assert_held(name, Bytes::mib(8).min(boot.bytes("cgroup_stock")));
            boot.assert_written(name, Bytes::mib(80));
        }
        assert_eq!(boot.outcome.figure("oom_kills").unwrap(), 0);
    }
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn a_disk_that_disappears_is_reported() {
    let cases = ["vfat", "ext4", "raw", "waiting", "offline", "finished"];
    let raw = "unstall: /dev/sd";
    // ext4 shuts down when its disk goes. If that falls between two windows, no file has an error.
    let paths = ["/mnt/vfat/copy", "/mnt/ext4", raw, raw, raw];
    for boot in on_both_kernels("unplug.sh", &cases, |guest| guest) {
        assert_eq!(boot.outcome.figure("finished_status").unwrap(), 0);
        assert_eq!(boot.note("finished"), None);
        assert!(boot.note("finished_note").unwrap().contains("removed before the job ended"));
        for (fs, path) in cases.into_iter().zip(paths) {
            assert_eq!(boot.outcome.figure(&format!("{fs}_status")).unwrap(), 125, "{fs}");
            let said = boot.note(fs).unwrap();
            assert!(said.contains(path) && said.contains("could not be written"), "{said}");
        }
        assert!(!boot.outcome.output.contains("(deleted)"));
    }
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn a_file_system_that_cannot_be_steered_is_found_out_and_still_synced() {
    let speed = Rate::mib_per_s(8);
    for boot in on_both_kernels("foreign.sh", &["2", "12"], |guest| guest.disk(DISK, speed)) {
        for (name, mib, cause) in [
            ("bindfs", 2, "fuse does its own write-back"),
            ("bindfs_many", 2, "fuse does its own write-back"),
            ("ntfs_3g", 2, "fuseblk does its own write-back"),
            ("deaf", 12, "the file system ignores requests to write back"),
        ] {
            let note = format!("{cause}, so it was not paced");
            assert_eq!(boot.note(name), Some(note.as_str()), "Linux {}", boot.kernel);
            boot.assert_written(name, Bytes::mib(mib));
        }
    }
}
