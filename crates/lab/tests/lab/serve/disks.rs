//! The disk under the server: one that is taken, one with a volatile cache, and one that fails.

use std::fs;
use std::path::Path;
use std::process::Command;

use unstall_core::Bytes;
use unstall_lab::{Fs, Model};

use super::support::{Server, noise, target};

#[track_caller]
fn assert_refused(path: &Path, cause: &str) {
    let said = Server::start(path).err().expect("it was served");
    assert!(said.contains(path.to_str().unwrap()) && said.contains(cause), "{said}");
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_mounted_device_is_refused() {
    let (disk, _) = target(Model::fast(), Fs::Ext4);
    assert_refused(disk.device(), "mounted");
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_read_only_device_is_refused() {
    let (_disk, device) = target(Model::fast(), Fs::Raw);
    let set =
        |flag| assert!(Command::new("blockdev").arg(flag).arg(&device).status().unwrap().success());
    set("--setro");
    // The flag outlives the loop device, so it is cleared before anything can fail.
    let said = std::panic::catch_unwind(|| Server::start(&device).err());
    set("--setrw");
    assert!(said.unwrap().expect("it was served").contains("read-only"));
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_second_server_is_refused_until_the_first_is_gone() {
    for fs in [Fs::Raw, Fs::Ext4] {
        let (_disk, path) = target(Model::fast(), fs);
        let first = Server::start(&path).unwrap();
        assert_refused(&path, "busy");
        drop(first);
        Server::start(&path).unwrap().stop().unwrap();
    }
}

#[test]
#[ignore = "lab tier: needs root and nbdcopy"]
fn flush_empties_the_disks_own_cache_too() {
    for fs in [Fs::Raw, Fs::Ext4] {
        let (disk, path) = target(Model::cached(), fs);
        let (server, data) = (Server::start(&path).unwrap(), noise(Bytes::mib(8)));
        server.copy_in(&data, &[]).unwrap();
        server.flush().unwrap();
        let counters = disk.counters().unwrap();
        assert!(counters.written >= Bytes::mib(8), "{fs:?}: {counters:?}");
        // ext4 may since have written a block of its own.
        assert!(counters.unflushed < Bytes::kib(64), "{fs:?}: {counters:?}");
        drop(server);
        assert!(fs::read(&path).unwrap().starts_with(&data), "{fs:?}: FLUSH left data behind");
    }
}

#[test]
#[ignore = "lab tier: needs root and nbdcopy"]
fn a_failed_write_fails_every_later_flush_and_the_exit() {
    // Whole blocks go out directly, and the odd tail of an image through the page cache.
    for (fs, len) in [(Fs::Raw, 1 << 20), (Fs::Ext4, 1 << 20), (Fs::Ext4, 100)] {
        let (disk, path) = target(Model::fast(), fs);
        if fs != Fs::Raw {
            fs::write(&path, vec![1; len]).unwrap();
            rustix::fs::syncfs(fs::File::open(&path).unwrap()).unwrap();
        }
        let server = Server::start(&path).unwrap();
        server.flush().unwrap();
        disk.fail_writes(true).unwrap();
        server.copy_in(&vec![2; len], &["--flush"]).unwrap_err();
        assert!(disk.counters().unwrap().failed_writes > 0, "{fs:?}, {len}");
        disk.fail_writes(false).unwrap();
        for _ in 0..2 {
            let said = server.flush().unwrap_err();
            assert!(
                said.contains("flush") && said.contains("Input/output"),
                "{fs:?}, {len}: {said}"
            );
        }
        let said = server.stop().unwrap_err();
        assert!(said.contains(path.to_str().unwrap()), "{fs:?}, {len}: {said}");
    }
}
