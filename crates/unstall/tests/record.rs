//! `unstall record` as a user meets it.
#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use unstall_recording::{Entry, Reader};

fn record(folder: &Path, words: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unstall"));
    command.args(["record", "--no-trace", "--interval", "50ms", "-o", "r"]).args(words);
    command.current_dir(folder).stderr(Stdio::piped()).stdout(Stdio::piped());
    command
}

fn samples(folder: &Path) -> usize {
    let reader = File::open(folder.join("r")).ok().and_then(|file| Reader::new(file).ok());
    reader.into_iter().flatten().filter(|entry| matches!(entry, Entry::Sample(_))).count()
}

fn line(pipe: &mut Option<impl std::io::Read>) -> String {
    BufReader::new(pipe.as_mut().unwrap()).lines().next().unwrap().unwrap()
}

fn terminate(child: &Child) {
    kill_process(Pid::from_child(child), Signal::TERM).unwrap();
}

#[test]
fn it_describes_the_machine_and_counts_what_it_added() {
    let folder = tempfile::tempdir().unwrap();
    let mut before = 0;
    for _ in 0..2 {
        let output = record(folder.path(), &["--duration", "200ms"]).output().unwrap();
        let (said, added) =
            (String::from_utf8(output.stderr).unwrap(), samples(folder.path()) - before);
        assert!(output.status.success() && added > 0, "{said}");
        assert!(said.contains(&format!("recorded {added} sample")), "{said}");
        before += added;
    }
    let first = Reader::new(File::open(folder.path().join("r")).unwrap()).unwrap().next();
    assert!(
        matches!(first, Some(Entry::Machine(it)) if it.settings.contains_key("vm.dirty_ratio"))
    );
}

#[test]
fn a_killed_recorder_leaves_its_samples_and_frees_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut first = record(folder.path(), &["--duration", "1m"]).spawn().unwrap();
    line(&mut first.stderr);
    let second = record(folder.path(), &["--duration", "0s"]).output().unwrap();
    while samples(folder.path()) == 0 && first.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(100));
    }
    first.kill().unwrap();
    assert_eq!(first.wait().unwrap().signal(), Some(libc::SIGKILL));
    assert!(String::from_utf8_lossy(&second.stderr).contains("another recorder"));
    let left = samples(folder.path());
    assert!(record(folder.path(), &["--duration", "0s"]).output().unwrap().status.success());
    assert!(left > 0 && samples(folder.path()) > left);
}

#[test]
fn a_command_keeps_its_output_and_its_status() {
    let folder = tempfile::tempdir().unwrap();
    let output = record(folder.path(), &["--", "sh", "-c", "echo hi; exit 7"]).output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(7), &b"hi\n"[..]));
    assert!(samples(folder.path()) >= 2);
    let missing = record(folder.path(), &["--", "./missing"]).output().unwrap();
    assert_eq!(missing.status.code(), Some(127));
    let outlasting = ["--duration", "0s", "--", "sh", "-c", "sleep 0.3; exit 3"];
    assert_eq!(record(folder.path(), &outlasting).output().unwrap().status.code(), Some(3));
}

#[test]
fn a_signal_reaches_the_command_and_the_recording_is_finished() {
    let folder = tempfile::tempdir().unwrap();
    let mut child =
        record(folder.path(), &["--", "sh", "-c", "echo; exec sleep 60"]).spawn().unwrap();
    line(&mut child.stdout);
    terminate(&child);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGTERM));
    assert!(samples(folder.path()) > 0);
}

#[test]
fn a_signal_is_the_normal_end_without_a_command() {
    let folder = tempfile::tempdir().unwrap();
    let mut child = record(folder.path(), &[]).spawn().unwrap();
    line(&mut child.stderr);
    terminate(&child);
    assert!(child.wait().unwrap().success() && samples(folder.path()) > 0);
}

#[test]
fn another_file_is_refused_before_the_command_runs() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("r"), "notes").unwrap();
    let output = record(folder.path(), &["--", "echo", "ran"]).output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    assert_eq!(output.stderr, b"unstall: cannot record to r: it is not a recording\n");
    assert_eq!(fs::read(folder.path().join("r")).unwrap(), b"notes");
}

#[test]
fn a_link_is_refused_and_a_damaged_start_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let record = |name: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_unstall"));
        command.args(["record", "--no-trace", "-o", name, "--", "true"]).current_dir(&folder);
        command.output().unwrap().status.success()
    };
    std::os::unix::fs::symlink("target", folder.path().join("link")).unwrap();
    assert!(!record("link") && !folder.path().join("target").exists());

    assert!(record("file"));
    let mut bytes = fs::read(folder.path().join("file")).unwrap();
    bytes[..4].fill(0);
    fs::write(folder.path().join("file"), &bytes).unwrap();
    assert!(record("file"));
    assert!(fs::read(folder.path().join("file")).unwrap().len() > bytes.len());
}
