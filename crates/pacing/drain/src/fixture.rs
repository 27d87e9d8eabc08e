//! An invented machine: a system disk, and a USB stick with two partitions, one of them encrypted.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;
use unstall_host::Root;

const MACHINE: &[(&str, &str)] = &[
    ("sys/devices/ata1/sda/dev", "8:0"),
    ("sys/devices/ata1/sda/size", "100"),
    ("sys/devices/usb1/idVendor", "0bda"),
    ("sys/devices/usb1/sdb/dev", "8:16"),
    ("sys/devices/usb1/sdb/size", "100"),
    ("sys/devices/usb1/sdb/sdb1/dev", "8:17"),
    ("sys/devices/usb1/sdb/sdb1/partition", "1"),
    ("sys/devices/usb1/sdb/sdb2/dev", "8:18"),
    ("sys/devices/usb1/sdb/sdb2/partition", "2"),
    ("sys/devices/usb1/sdb/sdb2/holders/dm-0", ""),
    ("sys/devices/virtual/dm-0/dev", "253:0"),
    ("sys/devices/virtual/dm-0/size", "50"),
    ("sys/block/sda", "->../devices/ata1/sda"),
    ("sys/block/sdb", "->../devices/usb1/sdb"),
    ("sys/block/dm-0", "->../devices/virtual/dm-0"),
    ("sys/dev/block/8:0", "->../../block/sda"),
    ("sys/dev/block/8:17", "->../../block/sdb/sdb1"),
    ("sys/dev/block/253:0", "->../../block/dm-0"),
    ("proc/swaps", "Filename Type Size Used Priority\n"),
    (
        "proc/self/mountinfo",
        "1 0 8:0 / / rw - ext4 /dev/sda rw\n\
         2 1 0:40 / /net rw - nfs server:/ rw\n\
         3 1 8:17 / /media/stick rw - vfat /dev/sdb1 rw\n\
         4 1 253:0 / /media/secret rw - ext4 /dev/dm-0 rw\n\
         5 1 0:41 / /tmp rw - tmpfs none rw\n\
         6 1 8:0 /srv /bound ro - ext4 /dev/sda rw\n\
         7 1 0:42 / /image ro - erofs image ro\n",
    ),
];

/// The machine, with `changes` on top. Content that starts with `->` makes a symbolic link.
pub fn machine(changes: &[(&str, &str)]) -> (TempDir, Root) {
    let folder = TempDir::new().unwrap();
    for (path, content) in MACHINE.iter().chain(changes) {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content.strip_prefix("->") {
            Some(target) => symlink(target, path).unwrap(),
            None => fs::write(path, content).unwrap(),
        }
    }
    let root = Root::at(folder.path());
    (folder, root)
}
