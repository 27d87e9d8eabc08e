//! Write errors reach the command, and what unstall sees or cannot see is reported.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::{Command, Stdio};

use unstall_core::Bytes;
use unstall_lab::{Disk, Model};

use super::support::{HOLDS, Kit, NOBODY, as_nobody, flat, outcome, wait_for};

const DD: &str = "dd of=precious bs=64K status=none";

/// Runs `script` on a disk that refuses the pacer's writes, and works again before stdin ends.
fn after_failed_writes(hold: &[&str], script: &str) -> (Option<i32>, String) {
    let (kit, disk) = (Kit::new(Bytes::mib(8)), flat(40));
    with_failed_writes(&kit, &disk, &mut kit.run(hold, disk.path(), script))
}

fn with_failed_writes(kit: &Kit, disk: &Disk, command: &mut Command) -> (Option<i32>, String) {
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    wait_for("the file", || disk.path().join("precious").exists());
    // With nothing of its own to write, the file system survives.
    rustix::fs::syncfs(File::open(disk.path()).unwrap()).unwrap();
    disk.fail_writes(true).unwrap();
    let _ = io::copy(&mut File::open(kit.source()).unwrap(), &mut input);
    wait_for("a failed write", || disk.counters().unwrap().failed_writes > 0);
    disk.fail_writes(false).unwrap();
    drop(input);
    outcome(child.wait_with_output())
}

/// Whether `program` complained of the file. A journal commit among the failures makes it read-only.
fn blames_the_file(said: &str, program: &str) -> bool {
    let is_error = |line: &str| line.contains("Input/output error") || line.contains("Read-only");
    said.lines()
        .any(|line| line.starts_with(program) && line.contains("precious") && is_error(line))
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_full_disk_fails_the_commands_write() {
    let kit = Kit::new(Bytes::mib(40));
    for hold in HOLDS {
        let disk = Disk::builder(Model::flat()).size(Bytes::mib(32)).start().unwrap();
        let (code, said) = outcome(kit.run(hold, disk.path(), "cp $SOURCE copy").output());
        assert_eq!(code, Some(1), "{hold:?}: {said}");
        assert!(said.starts_with("cp: ") && said.contains("No space left"), "{hold:?}: {said}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_io_error_reaches_the_commands_fsync() {
    for hold in HOLDS {
        let (code, said) = after_failed_writes(hold, &format!("{DD} conv=fsync"));
        assert!(code == Some(1) && blames_the_file(&said, "dd:"), "{hold:?} {code:?}: {said}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_io_error_reaches_a_command_that_reopens_the_file_to_fsync_it() {
    for hold in HOLDS {
        let (code, said) = after_failed_writes(hold, &format!("{DD} || true; sync precious"));
        assert!(code == Some(1) && blames_the_file(&said, "sync:"), "{hold:?} {code:?}: {said}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_io_error_that_the_command_misses_gives_125_and_the_files_name() {
    for hold in HOLDS {
        let options = [hold, &["--quiet"]].concat();
        let (code, said) = after_failed_writes(&options, &format!("{DD} || true"));
        assert!(code == Some(125) && blames_the_file(&said, "unstall:"), "{code:?}: {said}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_setuid_writer_runs_as_alone_and_gets_the_hint() {
    let kit = Kit::new(Bytes::mib(40));
    for hold in HOLDS {
        let disk = flat(40);
        // It belongs to a user who owns nothing else.
        let writer = disk.path().join("writer");
        fs::copy("/bin/dd", &writer).unwrap();
        chown(&writer, Some(NOBODY - 1), Some(NOBODY)).unwrap();
        fs::set_permissions(&writer, Permissions::from_mode(0o4750)).unwrap();
        let script = "./writer if=$SOURCE of=copy bs=64K conv=fsync status=none";
        let (code, said) = outcome(as_nobody(&mut kit.run(hold, disk.path(), script)).output());
        assert_eq!((code, said.lines().count()), (Some(0), 1), "{hold:?}: {said}");
        assert!(said.contains("writer runs with other") && said.contains("sudo unstall run --"));
        kit.assert_copied(&disk.path().join("copy"));
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_kernel_whose_syncfs_keeps_quiet_still_gives_up_the_error_of_one_file_among_many() {
    let (kit, disk) = (Kit::new(Bytes::mib(8)), flat(40));
    let script = format!("split -n 200 $SOURCE; sync -f .; {DD} || true");
    // This is how Linux before 5.8 looks: strace answers for the pacer, which hears of no error.
    let mut command = Command::new("setarch");
    command.args(["--uname-2.6", "strace", "-f", "-b", "execve", "-qq", "-o", "/dev/null"]);
    command.args(["-e", "inject=syncfs:retval=0", "-e", "inject=pread64:retval=0", "-P"]);
    command.arg(disk.path()).arg("-P").arg(disk.path().join("precious")).arg(kit.unstall());
    command.args(["run", "--", "sh", "-ec", &script]).env("SOURCE", kit.source());
    let (code, said) = with_failed_writes(&kit, &disk, command.current_dir(disk.path()));
    assert!(code == Some(125) && blames_the_file(&said, "unstall:"), "{code:?}: {said}");
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_error_of_a_small_write_that_was_never_seen_gives_125() {
    let (kit, disk) = (Kit::new(Bytes::ZERO), flat(40));
    let mut command = Command::new(kit.unstall());
    command.args(["run", "--"]).arg(kit.change_program("-static")).arg("write");
    disk.fail_writes(true).unwrap();
    let (code, said) = outcome(command.env("PLACE", disk.path()).current_dir("/proc").output());
    assert!(code == Some(125) && said.contains("could not be written"), "{code:?}: {said}");
}
