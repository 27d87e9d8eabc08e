//! nbdcopy, qemu-io and fio get back what they wrote.

use std::fs;
use std::process::Command;

use unstall_lab::{Fs, Model};

use super::support::{SIZE, Server, noise, target};

#[test]
#[ignore = "lab tier: needs root and nbdcopy"]
fn nbdcopy_round_trips_on_every_file_system_and_leaves_no_page_cache() {
    let mut data = noise(SIZE);
    // nbdcopy sends these as WRITE_ZEROES.
    data[3 << 20..7 << 20].fill(0);
    for fs in [Fs::Raw, Fs::Ext4, Fs::Xfs, Fs::Btrfs, Fs::Overlay] {
        let (_disk, path) = target(Model::fast(), fs);
        let server = Server::start(&path).unwrap();
        server.copy_in(&noise(SIZE), &[]).unwrap();
        server.hang_up();
        server.copy_in(&data, &["--connections=4", "--threads=4"]).unwrap();
        assert!(server.copy_out() == data, "{fs:?}: the copy differs");
        server.stop().unwrap();
        if fs != Fs::Raw {
            let pages = Command::new("fincore").args(["-no", "PAGES"]).arg(&path).output().unwrap();
            assert_eq!(pages.stdout.trim_ascii(), b"0", "{fs:?}: pages stayed in the page cache");
        }
        assert!(fs::read(&path).unwrap() == data, "{fs:?}: SIGTERM lost data");
    }
}

#[test]
#[ignore = "lab tier: needs root, nbdcopy and qemu-io"]
fn qemu_io_writes_zeroes_and_trims_parts_of_blocks() {
    for fs in [Fs::Raw, Fs::Ext4] {
        let (_disk, path) = target(Model::fast(), fs);
        let server = Server::start(&path).unwrap();
        let mut expected = noise(SIZE);
        server.copy_in(&expected, &["--flush"]).unwrap();
        let mut commands = vec!["discard 8M 2M".to_owned()];
        for (how, fill, offset, len) in [
            ("write -P 1", 1, 1, 4097),
            ("write -f -P 2", 2, 4000, 300),
            ("aio_write -P 3", 3, 1 << 20, 6 << 20),
            // qemu-io zeroes whole sectors only.
            ("write -z", 0, 201 * 512, 1401 * 512),
            ("write -z -u", 0, 4003 * 512, 6002 * 512),
            ("write -z -u", 0, 6 << 20, 1024),
            // What a trim leaves is unspecified.
            ("write -P 4", 4, 8 << 20, 2 << 20),
            ("write -P 5", 5, SIZE.0 as usize - 3, 3),
        ] {
            let read = format!("read -P {fill} {offset} {len}");
            commands.extend([format!("{how} {offset} {len}"), "aio_flush".into(), read]);
            expected[offset..offset + len].fill(fill);
        }
        server.qemu_io(&commands.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
        assert!(server.copy_out() == expected, "{fs:?}: the copy differs");
        server.flush().unwrap();
        drop(server);
        assert!(fs::read(&path).unwrap() == expected, "{fs:?}: FLUSH left data behind");
    }
}

#[test]
#[ignore = "lab tier: needs root and fio"]
fn fio_verifies_pipelined_random_writes_before_and_after_a_restart() {
    let (_disk, path) = target(Model::fast(), Fs::Ext4);
    for phase in ["--do_verify=1", "--verify_only"] {
        let server = Server::start(&path).unwrap();
        let job = format!(
            "--name=verify --ioengine=nbd --uri={} --rw=randwrite --bsrange=512-64k --iodepth=16 \
             --numjobs=4 --size=4M --offset_increment=4M --verify=crc32c --verify_fatal=1 {phase}",
            server.uri()
        );
        server.client("fio", &job.split(' ').collect::<Vec<_>>()).unwrap();
        server.stop().unwrap();
    }
}
