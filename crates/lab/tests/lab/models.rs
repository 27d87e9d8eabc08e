//! Modelled disks keep their data, count it, and show their models to the kernel.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::Command;

use rustix::fs::{Advice, fadvise};
use unstall_core::{Bytes, Rate};
use unstall_lab::{Counters, Disk, Fs, Model};

fn noise(size: Bytes) -> Vec<u8> {
    let mut data = vec![0; size.0 as usize];
    File::open("/dev/urandom").unwrap().read_exact(&mut data).unwrap();
    data
}

fn raw_disk(model: Model) -> Disk {
    Disk::builder(model).fs(Fs::Raw).start().unwrap()
}

fn open(path: &Path) -> File {
    File::options().read(true).write(true).create(true).truncate(false).open(path).unwrap()
}

/// `dd` from /dev/zero to the device, past the page cache.
fn direct_write(disk: &Disk, operands: &[&str]) -> Command {
    let mut dd = Command::new("dd");
    dd.args(["if=/dev/zero", "oflag=direct", "status=none"]).args(operands);
    dd.arg(format!("of={}", disk.device().display()));
    dd
}

#[test]
#[ignore = "lab tier: needs root"]
fn every_file_system_returns_from_the_device_what_was_written() {
    let size = Bytes::mib(8);
    let data = noise(size);
    for (fs, magic) in [
        (Fs::Ext4, Some(libc::EXT4_SUPER_MAGIC)),
        (Fs::Xfs, Some(libc::XFS_SUPER_MAGIC)),
        (Fs::Btrfs, Some(libc::BTRFS_SUPER_MAGIC)),
        (Fs::Overlay, Some(libc::OVERLAYFS_SUPER_MAGIC)),
        (Fs::Raw, None),
    ] {
        let disk = Disk::builder(Model::flat()).fs(fs).start().unwrap();
        let path = if fs == Fs::Raw { disk.path().to_owned() } else { disk.path().join("file") };
        let mut file = open(&path);
        if let Some(magic) = magic {
            assert_eq!(rustix::fs::fstatfs(&file).unwrap().f_type, magic, "{fs:?}");
        }
        file.write_all(&data).unwrap();
        file.sync_all().unwrap();
        fadvise(&file, 0, None, Advice::DontNeed).unwrap();
        let mut back = vec![0; data.len()];
        file.read_exact_at(&mut back, 0).unwrap();

        assert!(back == data, "{fs:?} returned other data");
        let Counters { written, read, flushes, .. } = disk.counters().unwrap();
        assert!((size..size + Bytes::mib(2)).contains(&written), "{fs:?} wrote {written}");
        assert!(read >= size && flushes > 0, "{fs:?} read {read}, with {flushes} flushes");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn every_model_counts_exactly_and_a_flush_covers_all_that_was_written() {
    for (name, model) in Model::named() {
        let disk = raw_disk(model);
        assert!(direct_write(&disk, &["bs=64K", "count=32"]).status().unwrap().success());
        let Counters { written, writes, unflushed, window_max, .. } = disk.counters().unwrap();
        assert_eq!((written, writes, unflushed), (Bytes::mib(2), 32, Bytes::mib(2)), "{name}");
        assert!(window_max >= Bytes::kib(64), "{name}");

        disk.reset_counters().unwrap();
        open(disk.device()).sync_all().unwrap();
        let Counters { written, flushes, unflushed, .. } = disk.counters().unwrap();
        assert_eq!((written, flushes, unflushed), (Bytes::ZERO, 1, Bytes::ZERO), "{name}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn requests_pass_loop_and_fuse_in_parallel_and_fill_every_channel() {
    for (model, channels) in [(Model::cloud(), 16), (Model::flat(), 1)] {
        // Slow enough for all the requests of one large write to be there together.
        let disk = raw_disk(model.with_speed(Rate::mib_per_s(4)));
        disk.set_queue("max_sectors_kb", 64).unwrap();
        assert!(direct_write(&disk, &["bs=4M", "count=1"]).status().unwrap().success());
        let Counters { parallel_max, window_max, .. } = disk.counters().unwrap();
        assert_eq!(parallel_max, channels);
        assert!(window_max > Bytes::mib(1), "only {window_max} was in the device at once");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_new_speed_takes_effect_on_a_running_disk() {
    let disk = raw_disk(Model::fast());
    disk.set_speed(Rate(1)).unwrap();
    let mut dd = direct_write(&disk, &["bs=1M", "count=1"]).spawn().unwrap();
    while disk.counters().unwrap().window_max < Bytes::mib(1) {
        assert!(dd.try_wait().unwrap().is_none(), "a write of twelve days has finished");
    }
    assert_eq!(disk.counters().unwrap().written, Bytes::ZERO);

    disk.set_model(None).unwrap();
    assert!(dd.wait().unwrap().success());
    assert_eq!(disk.counters().unwrap().written, Bytes::mib(1));
}

#[test]
#[ignore = "lab tier: needs root"]
fn failed_writes_reach_fsync_and_store_nothing() {
    let disk = raw_disk(Model::flat());
    let device = open(disk.device());
    let write = |byte, offset| {
        device.write_all_at(&[byte; 4096], offset).unwrap();
        device.sync_all().map_err(|error| error.raw_os_error())
    };
    assert_eq!(write(1, 0), Ok(()));
    disk.fail_writes(true).unwrap();
    assert_eq!(write(2, 0), Err(Some(libc::EIO)));
    disk.fail_writes(false).unwrap();
    assert_eq!(write(3, 1 << 20), Ok(()));

    fadvise(&device, 0, None, Advice::DontNeed).unwrap();
    let mut back = [0; 4096];
    device.read_exact_at(&mut back, 0).unwrap();
    assert_eq!(back, [1; 4096]);
    let Counters { written, failed_writes, .. } = disk.counters().unwrap();
    assert_eq!((written, failed_writes), (Bytes::kib(8), 1));
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_cap_makes_the_writer_wait_for_the_device() {
    let data = noise(Bytes::mib(48));
    for fs in [Fs::Ext4, Fs::Btrfs] {
        let disk = Disk::builder(Model::flat()).fs(fs).start().unwrap();
        disk.set_cap(Bytes::mib(16)).unwrap();
        let mut file = open(&disk.path().join("file"));
        data.chunks(64 << 10).for_each(|chunk| file.write_all(chunk).unwrap());
        let written = disk.counters().unwrap().written;
        assert!(written > Bytes::mib(24), "{fs:?} had written only {written}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn preallocation_keeps_the_data() {
    let size = Bytes::mib(64);
    let disk = Disk::builder(Model::fast()).size(size).preallocate(true).start().unwrap();
    assert_eq!(fs::metadata(disk.path()).unwrap().dev(), disk.device().metadata().unwrap().rdev());
    assert!(Command::new("umount").arg(disk.path()).status().unwrap().success());
    let check = Command::new("e2fsck").arg("-fn").arg(disk.device()).output().unwrap();
    assert!(check.status.success(), "{check:?}");
}
