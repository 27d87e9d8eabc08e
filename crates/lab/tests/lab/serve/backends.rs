//! The cache's backends by themselves, where no cache in front hides what they answer.

use std::fs;

use unstall_cache::{Backend, Device, FileId, Folder};
use unstall_lab::{Fs, Model};

use super::support::{SIZE, noise, target};

#[repr(align(4096))]
struct Block([u8; 4096]);

#[test]
#[ignore = "lab tier: needs root"]
fn a_punched_device_reads_as_zeros_to_the_byte() {
    let (_disk, path) = target(Model::fast(), Fs::Raw);
    let (device, mut expected) = (Device::open(&path).unwrap(), noise(SIZE));
    device.write(Device::FILE, 0, &expected).unwrap();
    for range in [3..9, 1000..1030, 4096..8192, 10_001..3_000_003, SIZE.0 - 700..SIZE.0] {
        expected[range.start as usize..range.end as usize].fill(0);
        device.punch(Device::FILE, range).unwrap();
    }
    device.sync(Device::FILE).unwrap();
    drop(device);
    assert!(fs::read(&path).unwrap() == expected);
}

#[test]
#[ignore = "lab tier: needs root"]
fn no_sync_succeeds_after_a_failed_write() {
    // A whole block goes out directly, and a part of one through the page cache.
    for (fs, len) in [(Fs::Raw, 4096), (Fs::Raw, 100), (Fs::Ext4, 4096), (Fs::Xfs, 100)] {
        let (disk, path) = target(Model::fast(), fs);
        let (backend, file): (Box<dyn Backend>, _) = match fs {
            Fs::Raw => (Box::new(Device::open(path).unwrap()), Device::FILE),
            _ => (Box::new(Folder::open(disk.path()).unwrap()), FileId(1)),
        };
        backend.write(file, 0, &Block([1; _]).0).unwrap();
        backend.sync(file).unwrap();
        disk.fail_writes(true).unwrap();
        backend.write(file, 0, &Block([2; _]).0[..len]).unwrap_err();
        disk.fail_writes(false).unwrap();
        for _ in 0..2 {
            let said = backend.sync(file).unwrap_err().to_string();
            assert!(said.contains("Input/output error"), "{fs:?}, {len}: {said}");
        }
    }
}
