//! The JSON of the commands that need a disk keeps its fields.

#[path = "../../../unstall/tests/outputs/sample.rs"]
mod sample;

use std::process::Command;

use unstall_lab::{Disk, Model, unstall_binary};

use crate::tuning::Tuning;

#[test]
#[ignore = "lab tier: needs root"]
fn json_keeps_its_fields() {
    let disk = Disk::builder(Model::flat()).start().unwrap();
    let tuning = Tuning::new(&disk);
    let unstall = |line: &str| {
        let mut command = Command::new(unstall_binary().unwrap());
        command.args(line.split(' ')).current_dir(disk.path()).output().unwrap()
    };
    for (name, output) in [
        ("run", unstall("run --report /dev/stdout -- dd if=/dev/zero of=data bs=1M count=48")),
        ("drain", unstall("drain --json --drop-cache .")),
        ("bench", unstall("bench --json --size 24M --idle 300ms --neighbours commit,read .")),
        ("tune", tuning.tune(&["--json", "--speed", "40M", "--apply", "--yes"])),
        ("undo", tuning.undo(&["--json", "--yes"])),
    ] {
        assert!(output.status.success(), "{name}: {output:?}");
        sample::assert_keeps(name, &serde_json::from_slice(&output.stdout).unwrap());
    }

    // Overwriting needs no journal, so the file system stays writable.
    disk.fail_writes(true).unwrap();
    let overwrite = "dd if=/dev/zero of=data bs=1M count=1 conv=notrunc";
    let run = unstall(&format!("run --report /dev/stdout -- {overwrite}"));
    unstall(&format!("run --no-wait -- {overwrite}"));
    for (name, output) in [("run-failed", run), ("drain-failed", unstall("drain --json ."))] {
        assert!(!output.status.success(), "{name}: {output:?}");
        sample::assert_keeps(name, &serde_json::from_slice(&output.stdout).unwrap());
    }
}
