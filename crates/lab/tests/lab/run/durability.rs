//! When `run` returns, the data is on the disk, unless it was told not to wait.

use unstall_core::Bytes;
use unstall_lab::{Disk, Fs, Model};

use super::support::{HOLDS, Kit, flat, outcome};

const SIZE: Bytes = Bytes::mib(12);

#[test]
#[ignore = "lab tier: needs root"]
fn nothing_is_left_in_memory_or_in_the_drives_cache() {
    let kit = Kit::new(SIZE);
    for hold in HOLDS {
        for (fs, script) in [
            (Fs::Ext4, "cp $SOURCE copy"),
            (Fs::Ext4, "split -b 64K $SOURCE"),
            (Fs::Xfs, "cp $SOURCE part; mv part copy"),
        ] {
            let disk = Disk::builder(Model::cached()).fs(fs).start().unwrap();
            let result = outcome(kit.run(hold, disk.path(), script).output());
            let counters = disk.counters().unwrap();
            assert_eq!(result.0, Some(0), "{}", result.1);
            // Bookkeeping that is safe in the journal is copied into place without a flush.
            let is_durable = counters.written >= SIZE && counters.unflushed < Bytes::kib(256);
            assert!(is_durable && counters.flushes > 0, "{hold:?} {script}: {counters:?}");
        }
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn no_wait_leaves_the_backlog_to_the_kernel() {
    let kit = Kit::new(SIZE);
    for hold in HOLDS {
        let disk = flat(2);
        let options = [hold, &["--no-wait", "--backlog", "60s"]].concat();
        let (code, said) = outcome(kit.run(&options, disk.path(), "cp $SOURCE copy").output());
        let written = disk.counters().unwrap().written;
        disk.set_model(None).unwrap();
        assert_eq!(code, Some(0), "{said}");
        assert!(written < SIZE, "{hold:?} waited for {written}");
        kit.assert_copied(&disk.path().join("copy"));
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_brief_write_is_made_durable_although_the_job_cancelled_more_of_somebody_elses() {
    let (kit, disk) = (Kit::new(SIZE), flat(40));
    std::fs::copy(kit.source(), disk.path().join("old")).unwrap();
    let script = format!("cd {}; rm old; head -c 1M $SOURCE > new", disk.path().display());
    let (code, said) = outcome(kit.run(HOLDS[1], "/".as_ref(), &script).output());
    assert_eq!(code, Some(0), "{said}");
    assert!(disk.counters().unwrap().written >= Bytes::mib(1));
}
