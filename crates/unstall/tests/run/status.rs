//! unstall ends as its command does, and passes signals on.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::{CommandExt, ExitStatusExt};

use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSEGV, SIGTERM, SIGUSR1, SIGWINCH};
use unstall_host::Root;
use unstall_host::process::{self, Descriptor, Family};

use crate::helper::helper;
use crate::support::{Dialogue, HOLDS, folder, run, shell, signal, wait_for};

#[test]
fn the_exit_status_is_the_commands() {
    for hold in HOLDS {
        for code in [0, 1, 2, 125, 127, 143, 255] {
            let output = shell(hold, &format!("exit {code}")).output().unwrap();
            assert_eq!((output.status.code(), output.stderr), (Some(code), vec![]), "{hold:?}");
        }
    }
}

#[test]
fn a_command_that_cannot_start_gives_126_or_127() {
    let folder = folder();
    fs::write(folder.path().join("plain"), "true").unwrap();
    symlink("loop", folder.path().join("loop")).unwrap();
    let cases = [("./plain", 126), ("/", 126), ("./loop", 126), ("./absent", 127), ("", 127)];
    for hold in HOLDS {
        for (program, code) in cases {
            let output = run(hold, &[program]).current_dir(&folder).output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(code), "{program}: {said}");
            assert!(said.contains(program) && said.lines().count() == 1, "{said}");
            assert!(output.stdout.is_empty());
        }
    }
}

#[test]
fn death_by_a_signal_is_repeated_without_a_core_dump() {
    for hold in HOLDS {
        for signal in [SIGTERM, SIGKILL, SIGSEGV, SIGUSR1, libc::SIGPIPE, libc::SIGRTMAX()] {
            let status = shell(hold, &format!("ulimit -c 0; kill -{signal} $$")).status().unwrap();
            assert_eq!((status.signal(), status.core_dumped()), (Some(signal), false), "{hold:?}");
        }
    }
}

#[test]
fn sigterm_ends_the_command_and_then_unstall() {
    for hold in HOLDS {
        let mut job = Dialogue::start(&mut shell(hold, "echo $$; exec sleep 120"));
        let pid = job.line().unwrap();
        signal(job.child.id(), SIGTERM);
        assert_eq!(job.child.wait().unwrap().signal(), Some(SIGTERM));
        assert!(!fs::exists(format!("/proc/{pid}")).unwrap(), "{hold:?}");
    }
}

#[test]
fn each_signal_is_passed_on_once_and_the_command_decides() {
    for hold in HOLDS {
        let mut job = Dialogue::start(&mut helper(hold, "signals"));
        assert_eq!(job.line().unwrap(), "ready");
        for sent in [SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGWINCH, libc::SIGRTMIN()] {
            signal(job.child.id(), sent);
            assert_eq!(job.line().unwrap(), format!("signal {sent}"));
        }
        signal(job.child.id(), libc::SIGRTMAX());
        assert_eq!(job.line(), None);
        assert!(job.child.wait().unwrap().success());
    }
}

/// The helper `name`, under an unstall that leads its own process group and is past its start.
fn group(hold: &[&str], name: &str) -> Dialogue {
    let mut job = Dialogue::start(helper(hold, name).process_group(0));
    assert_eq!(job.line().unwrap(), "ready");
    expect_no_more(&mut job);
    job
}

/// Signals are taken lowest first, so any that is still on its way comes before this one.
#[track_caller]
fn expect_no_more(job: &mut Dialogue) {
    let last = libc::SIGRTMAX() - 1;
    signal(job.child.id(), last);
    assert_eq!(job.line().unwrap(), format!("signal {last}"));
}

fn end(mut job: Dialogue) {
    signal(job.child.id(), libc::SIGRTMAX());
    assert_eq!(job.line(), None);
    assert!(job.child.wait().unwrap().success());
}

fn witness_of(job: &Dialogue) -> u32 {
    let root = Root::live();
    let is_witness = |&pid: &u32| process::name(&root, pid).as_deref() == Some("signal-witness");
    Family::of(&root, job.child.id()).members(&root).into_iter().find(is_witness).unwrap()
}

#[test]
fn a_signal_to_the_whole_group_arrives_once() {
    for name in ["signals", "signals-apart"] {
        let mut job = group(&[], name);
        let pid = job.child.id() as i32;
        // Real-time signals queue, so a second copy cannot hide in the first.
        for sent in [SIGINT, SIGTERM, SIGUSR1, libc::SIGCONT, libc::SIGRTMIN()] {
            for target in [-pid, pid, -pid] {
                // SAFETY: takes no pointers.
                assert_eq!(unsafe { libc::kill(target, sent) }, 0);
                assert_eq!(job.line().unwrap(), format!("signal {sent}"), "{name} {target}");
                expect_no_more(&mut job);
            }
        }
        end(job);
    }
}

#[test]
fn the_witness_holds_nothing_and_goes_with_unstall() {
    let root = Root::live();
    let mut job = Dialogue::start(&mut shell(&[], "echo ready; exec cat"));
    assert_eq!(job.line().unwrap(), "ready");
    let mut witness = 0;
    wait_for("the witness to keep only its socket", || {
        witness = *Family::of(&root, job.child.id()).members(&root).get(2).unwrap_or(&0);
        Descriptor::all(&root, witness).len() == 1
    });
    let words = fs::read_to_string(format!("/proc/{witness}/cmdline")).unwrap();
    assert_eq!(words.trim_end_matches('\0'), "signal-witness");
    job.child.kill().unwrap();
    wait_for("the witness to go", || !process::is_alive(&root, witness));
    job.child.wait().unwrap();
}

#[test]
fn signals_are_passed_on_without_the_witness() {
    let mut job = group(&[], "signals");
    signal(witness_of(&job), SIGKILL);
    signal(job.child.id(), SIGTERM);
    assert_eq!(job.line().unwrap(), format!("signal {SIGTERM}"));
    end(job);
}

#[test]
fn away_from_a_terminal_a_stopped_command_can_be_continued_alone() {
    let mut job = Dialogue::start(shell(&[], "echo $$; kill -STOP $$; exit 7").process_group(0));
    let pid = job.line().unwrap();
    let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    wait_for("the stop", || status().contains("State:\tT"));
    // Time for unstall to stop by mistake.
    std::thread::sleep(std::time::Duration::from_millis(100));
    signal(pid.parse().unwrap(), libc::SIGCONT);
    wait_for("the end", || job.child.try_wait().unwrap().is_some());
    assert_eq!(job.child.wait().unwrap().code(), Some(7));
}
