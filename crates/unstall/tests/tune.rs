//! `unstall tune` refuses what it should, before it touches anything.
//!
//! Every path here is missing or in memory, so no fault could lead to a change on a real disk.
#![allow(clippy::unwrap_used)]

use std::process::{Command, Stdio};

/// The exit code and stderr.
fn refusal(arguments: &[&str]) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state");
    let mut command = Command::new(env!("CARGO_BIN_EXE_unstall"));
    command.arg("tune").args(arguments).arg("--state-dir").arg(&state).current_dir(&folder);
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.stdout.is_empty() && !state.exists());
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn without_a_terminal_changes_need_yes() {
    for flag in ["--apply", "--measure"] {
        let (code, said) = refusal(&["missing", flag]);
        assert_eq!(code, Some(1));
        assert!(said.contains(flag) && said.contains("add --yes"), "{said}");
    }
}

#[test]
fn a_path_without_a_disk_is_named_with_the_cause() {
    for (path, cause) in [
        ("missing\u{1b}[2J", "No such file"),
        ("/dev/null", "device node"),
        ("/proc", "lives in memory"),
    ] {
        let (code, said) = refusal(&[path]);
        assert_eq!(code, Some(1));
        assert!(said.contains(cause) && !said.contains('\u{1b}'), "{said}");
    }
}

#[test]
fn options_that_make_no_sense_are_bad_usage() {
    let all = "--persist,--yes,--backlog 0s,--latency 0ms,--speed 0,--speed fast,--size 1M,\
        --format yaml,--format sh --json,--format sh --apply";
    for options in all.split(',') {
        let arguments: Vec<_> = ["missing"].into_iter().chain(options.split(' ')).collect();
        assert_eq!(refusal(&arguments).0, Some(2), "{options}");
    }
}
