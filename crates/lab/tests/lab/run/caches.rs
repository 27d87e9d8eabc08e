//! A disk's volatile cache is flushed while somebody else writes, and rarely otherwise.

use std::fs::File;
use std::io::Write;
use std::thread;

use rustix::fs::{Advice, fadvise};
use unstall_core::Bytes;
use unstall_lab::{Disk, Model};

use super::support::{Kit, succeed, wait_for};

/// Three times the cache, in about 340 windows.
pub const SIZE: Bytes = Bytes::mib(96);

pub fn cached() -> Disk {
    Disk::builder(Model::cached()).start().unwrap()
}

/// Runs `copy` beside a writer who never flushes, and checks that little is unflushed as a rule.
pub fn assert_flushed_in_company(disk: &Disk, copy: impl FnOnce() + Send) {
    let (mut log, mut seen) = (File::create(disk.path().join("log")).unwrap(), Vec::new());
    thread::scope(|scope| {
        let copy = scope.spawn(copy);
        wait_for("the copy", || {
            log.write_all(&[1; 4096]).unwrap();
            fadvise(&log, 0, None, Advice::DontNeed).unwrap();
            seen.push(disk.counters().unwrap().unflushed);
            copy.is_finished()
        });
    });
    seen.sort();
    assert!(seen[seen.len() * 3 / 4] < Bytes::mib(4), "{seen:?}");
}

#[test]
#[ignore = "lab tier: needs root"]
fn little_is_unflushed_beside_another_writer() {
    let (kit, disk) = (Kit::new(SIZE), cached());
    let mut copy = kit.run(&[], disk.path(), "cp $SOURCE copy");
    assert_flushed_in_company(&disk, || succeed(&mut copy));
    kit.assert_copied(&disk.path().join("copy"));
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_job_that_is_alone_flushes_rarely_and_leaves_no_file() {
    let (kit, disk) = (Kit::new(SIZE), cached());
    let names = || disk.path().read_dir().unwrap().count();
    let before = names();
    succeed(&mut kit.run(&[], disk.path(), "cp $SOURCE copy"));
    let counters = disk.counters().unwrap();
    assert!(counters.flushes < 100, "{counters:?}");
    assert_eq!((counters.unflushed, names()), (Bytes::ZERO, before + 1));
}
