//! unstall keeps neither a mount busy nor a deleted file's space, and ties no disk to another.

use std::fs::File;
use std::process::Command;

use tempfile::TempDir;
use unstall_core::{Bytes, Rate};
use unstall_lab::{Disk, Fs, Model};

use super::support::{HOLDS, Kit, as_nobody, flat, outcome, succeed, wait_for};

/// Mounts, writes and runs `umount` several times, in a mount namespace that ends with the job.
fn unmounts(hold: &[&str], umount: &str) {
    let (kit, folder) = (Kit::new(Bytes::mib(12)), TempDir::new().unwrap());
    let disk = Disk::builder(Model::flat()).fs(Fs::Raw).size(Bytes::mib(256)).start().unwrap();
    assert!(Command::new("mkfs.ext4").arg("-q").arg(disk.device()).status().unwrap().success());
    let script = format!(
        "mkdir m; for n in 1 2 3 4 5 6; do mount $0 m; cp $SOURCE m/$n; {umount}; done; \
         mount -o ro $0 m; for n in 1 2 3 4 5 6; do cmp $SOURCE m/$n; done; umount m"
    );
    let mut command = Command::new("unshare");
    command.arg("--mount").arg(kit.unstall()).args(["run", "--quiet", "--backlog", "100ms"]);
    command.args(hold).args(["--", "sh", "-ec", &script]).arg(disk.device());
    command.current_dir(&folder).env("SOURCE", kit.source());
    assert_eq!(outcome(command.output()), (Some(0), String::new()));
}

#[test]
#[ignore = "lab tier: needs root"]
fn with_the_shim_umount_succeeds_at_once() {
    unmounts(HOLDS[0], "umount m");
    unmounts(HOLDS[0], "awk 'BEGIN { exit system(\"umount m\") }'");
}

#[test]
#[ignore = "lab tier: needs root"]
fn without_the_shim_the_mount_is_let_go_after_the_window() {
    unmounts(HOLDS[1], "timeout 60 sh -c 'until umount m 2>/dev/null; do sleep 0.02; done'");
}

#[test]
#[ignore = "lab tier: needs root"]
fn the_space_of_a_deleted_file_can_be_filled_again() {
    let kit = Kit::new(Bytes::mib(36));
    let script = "for n in 1 2 3 4 5 6; do rm -f copy*; cp $SOURCE copy$n; done";
    for hold in HOLDS {
        let model = Model::flat().with_speed(Rate::mib_per_s(120));
        let disk = Disk::builder(model).size(Bytes::mib(64)).start().unwrap();
        let options = [hold, &["--quiet", "--backlog", "50ms"]].concat();
        let result = outcome(kit.run(&options, disk.path(), script).output());
        assert_eq!(result, (Some(0), String::new()), "{hold:?}");
        kit.assert_copied(&disk.path().join("copy6"));
    }
}

/// Takes up all but `free` of the disk, without writing.
fn fill(disk: &Disk, free: Bytes) {
    let status = rustix::fs::statvfs(disk.path()).unwrap();
    let filler = File::create(disk.path().join("filler")).unwrap();
    let length = status.f_bavail * status.f_frsize - free.0;
    rustix::fs::fallocate(&filler, rustix::fs::FallocateFlags::empty(), 0, length).unwrap();
    filler.sync_all().unwrap();
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_program_without_the_shim_gets_deleted_space_back_at_once() {
    let kit = Kit::new(Bytes::ZERO);
    for (option, words) in [("-static", &[][..]), ("-pie", &["rm churned"])] {
        let program = kit.change_program(option);
        for (mib, free) in [(20, 24), (60, 112)] {
            let disk = Disk::builder(Model::fast()).size(Bytes::mib(256)).start().unwrap();
            fill(&disk, Bytes::mib(free));
            let mut command = Command::new(kit.unstall());
            command.args(["run", "--quiet", "--"]).arg(&program).arg("churn").arg(mib.to_string());
            let result =
                outcome(as_nobody(&mut command).args(words).env("PLACE", disk.path()).output());
            assert_eq!(result, (Some(0), String::new()), "{option}, {mib} MiB");
        }
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_frozen_disk_does_not_hold_up_a_delete_on_a_healthy_one() {
    let (kit, healthy, frozen) = (Kit::new(Bytes::mib(8)), flat(40), flat(40));
    let script = "cp $SOURCE $FROZEN/copy & cp $SOURCE copy; \
        until [ -e go ]; do sleep 0.01; done; rm copy; touch deleted; wait";
    let mut command = kit.run(&[], healthy.path(), script);
    // This reads the blocks that the copy will need, while the disk still answers.
    succeed(Command::new("cp").arg(kit.source()).arg(frozen.path().join("first")));
    rustix::fs::syncfs(File::open(frozen.path()).unwrap()).unwrap();
    frozen.set_speed(Rate(1)).unwrap();
    frozen.reset_counters().unwrap();
    let mut job = command.env("FROZEN", frozen.path()).spawn().unwrap();
    wait_for("a stuck window", || frozen.counters().unwrap().window_max > Bytes::ZERO);
    File::create(healthy.path().join("go")).unwrap();
    wait_for("the delete", || healthy.path().join("deleted").exists());
    assert_eq!(frozen.counters().unwrap().written, Bytes::ZERO);
    frozen.set_model(None).unwrap();
    assert!(job.wait().unwrap().success());
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_job_can_remount_what_it_wrote_to_as_read_only() {
    let (kit, disk) = (Kit::new(Bytes::mib(24)), flat(40));
    let script =
        "for n in 1 2 3; do cp $SOURCE $n; mount -o remount,ro .; mount -o remount,rw .; done";
    assert_eq!(outcome(kit.run(&[], disk.path(), script).output()), (Some(0), String::new()));
}

#[test]
#[ignore = "lab tier: needs root and a static busybox"]
fn a_static_writer_of_many_files_can_unmount_after_a_pause() {
    let (kit, folder) = (Kit::new(Bytes::mib(48)), TempDir::new().unwrap());
    let disk = Disk::builder(Model::flat()).fs(Fs::Raw).size(Bytes::mib(512)).start().unwrap();
    succeed(Command::new("mkfs.ext4").arg("-q").arg(disk.device()));
    let script = "mkdir m; mount $0 m; cd m; exec 3>first; cat $SOURCE >&3; sleep 0.2; exec 3>&-; \
        for n in $(seq 48); do head -c 1048576 $SOURCE >$n; done; sleep 0.5; cd ..; umount m";
    let mut command = Command::new("unshare");
    command
        .arg("--mount")
        .arg(kit.unstall())
        .args(["run", "--quiet", "--", "busybox", "sh", "-ec"]);
    command.arg(script).arg(disk.device()).current_dir(&folder).env("SOURCE", kit.source());
    assert_eq!(outcome(command.output()), (Some(0), String::new()));
}
