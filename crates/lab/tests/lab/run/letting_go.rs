//! unstall keeps neither a mount busy nor a deleted file's space.

use std::process::Command;

use tempfile::TempDir;
use unstall_core::{Bytes, Rate};
use unstall_lab::{Disk, Fs, Model};

use super::support::{HOLDS, Kit, outcome};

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
