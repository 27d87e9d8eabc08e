//! What reaches the disk of a client's TRIM.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use unstall_core::Bytes;
use unstall_lab::{Fs, Model};

use super::support::{SIZE, Server, noise, target};

/// The kernel's count of a device's discard requests, and their size. It counts zeroing as writes.
fn discards(device: &Path) -> (u64, Bytes) {
    let stat = Path::new("/sys/block").join(device.file_name().unwrap()).join("stat");
    let stat = fs::read_to_string(stat).unwrap();
    let field = |index| stat.split_whitespace().nth(index).unwrap().parse::<u64>().unwrap();
    (field(11), Bytes(field(13) * 512))
}

#[test]
#[ignore = "lab tier: needs root, nbdcopy and qemu-io"]
fn a_trim_is_a_discard_on_a_device_and_zeroing_is_not() {
    let (_disk, device) = target(Model::fast(), Fs::Raw);
    let (server, data) = (Server::start(&device).unwrap(), noise(SIZE));
    server.copy_in(&data, &["--flush"]).unwrap();
    let (requests, bytes) = discards(&device);
    // The second covers one whole block of the cache, and parts of its two neighbours.
    server.qemu_io(&["discard 4M 2M", "discard 512 8192", "write -z -u 8M 1M"]).unwrap();
    server.stop().unwrap();
    assert_eq!(discards(&device), (requests + 2, bytes + Bytes::mib(2) + Bytes::kib(4)));
    let found = fs::read(&device).unwrap();
    for kept in [0..4096, 8192..4 << 20, 6 << 20..8 << 20, 9 << 20..SIZE.0 as usize] {
        assert!(found[kept.clone()] == data[kept.clone()], "{kept:?} was changed");
    }
}

#[test]
#[ignore = "lab tier: needs root, nbdcopy and qemu-io"]
fn a_trim_frees_an_images_space() {
    let (_disk, image) = target(Model::fast(), Fs::Ext4);
    let server = Server::start(&image).unwrap();
    server.copy_in(&noise(SIZE), &["--flush"]).unwrap();
    let used = || Bytes(fs::metadata(&image).unwrap().blocks() * 512);
    let before = used();
    server.qemu_io(&["discard 4M 2M"]).unwrap();
    // ext4 may take a block to describe the hole.
    assert!((before - used()).0.abs_diff(Bytes::mib(2).0) <= 4096, "{before}, then {}", used());
    assert_eq!(fs::metadata(&image).unwrap().len(), SIZE.0);
}

#[test]
#[ignore = "lab tier: needs root and qemu-io"]
fn data_that_is_trimmed_in_the_cache_is_never_written() {
    let (disk, device) = target(Model::fast(), Fs::Raw);
    // Nothing expires, however long qemu-io takes.
    let server = Server::start_with(&device, &["--cache", "4M", "--backlog", "1h"]).unwrap();
    server.qemu_io(&["write 0 512k", "discard 0 384k"]).unwrap();
    server.stop().unwrap();
    assert_eq!(disk.counters().unwrap().written, Bytes::kib(128));
}
