//! What `run` says on a terminal agrees with what happened.

use std::fs;
use std::path::Path;
use std::process::Command;

use unstall_core::Bytes;

use super::support::{Kit, flat};

/// What `unstall run WORDS` prints on a terminal.
fn shown(kit: &Kit, folder: &Path, words: &str) -> String {
    let line = format!("{} run {words}", kit.unstall().display());
    let mut command = Command::new("script");
    command.args(["-qec", &line, "/dev/null"]).current_dir(folder).env("TERM", "dumb");
    let output = command.env("SOURCE", kit.source()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

#[test]
#[ignore = "lab tier: needs root"]
fn writes_that_escape_are_in_the_total_and_get_a_remedy() {
    let (kit, disk) = (Kit::new(Bytes::mib(100)), flat(100));
    let text = shown(&kit, disk.path(), "--no-shim -- split -b 256K $SOURCE");
    let total = text.strip_prefix("unstall: ").and_then(|rest| rest.split_once(" MiB safely on"));
    assert!((100..=103).contains(&total.expect(&text).0.parse::<u32>().unwrap()), "{text}");
    assert!(!text.contains("backlog at most"), "{text}");
    assert!(
        text.contains("was not paced: split ") && text.contains("leave out --no-shim"),
        "{text}"
    );
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_idle_command_is_not_blamed_for_somebody_elses_copy() {
    let (kit, disk) = (Kit::new(Bytes::mib(24)), flat(100));
    let folder = tempfile::tempdir().unwrap();
    let (started, done) = (folder.path().join("started"), folder.path().join("done"));
    let text = std::thread::scope(|scope| {
        scope.spawn(|| {
            super::support::wait_for("the job", || started.exists());
            fs::copy(kit.source(), disk.path().join("copy")).unwrap();
            fs::write(&done, "").unwrap();
        });
        shown(&kit, folder.path(), "-- sh -c ': >started; until [ -e done ]; do sleep 0.01; done'")
    });
    assert!(text.starts_with("unstall: saw no buffered writes to pace"), "{text}");
    assert!(!text.contains("--pid"), "{text}");
}
