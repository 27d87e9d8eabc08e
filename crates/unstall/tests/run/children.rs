//! A child keeps the shim however it is started, and neither it nor its parent can tell.

use crate::compiled::{Program, assert_same_lines};
use crate::support::quietly;

fn keeps_the_shim(ways: &[&str], expected: &str) {
    let Some(program) = Program::build("children") else { return };
    for way in ways {
        assert!(program.same_with_shim(&[way]).contains(expected), "{way}: no {expected:?}");
    }
}

#[test]
fn with_a_list_of_arguments() {
    keeps_the_shim(&["execl", "execl-short", "execlp", "execle", "execle-short"], "result -1");
}

#[test]
fn from_a_descriptor() {
    keeps_the_shim(&["fexecve", "fexecve-path", "execveat", "execveat-empty"], "result -1");
}

#[test]
fn through_system() {
    keeps_the_shim(&["system"], &format!("status {}, errno 0", 7 << 8));
}

#[test]
fn through_popen() {
    keeps_the_shim(&["popen"], "through the pipe");
}

#[test]
fn through_system_in_a_thread_that_is_cancelled() {
    keeps_the_shim(&["cancel"], "environment untouched\ncleaned up\ncancelled 1, children left 0");
}

#[test]
fn a_shell_that_would_give_the_shim_away_goes_without_it() {
    let Some(program) = Program::build("children") else { return };
    let args = ["unusual"];
    let expected = quietly(&mut program.alone(&args));
    assert!(expected.contains("the real shell"), "{expected}");
    assert_same_lines(&quietly(&mut program.run(&[], &args)), &expected, &args);
}
