//! The command starts in the state that the caller set up.

use std::mem::zeroed;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::{HOLDS, alone, quietly, run};

/// `words` print the same under both holds as alone, with `prepare` run just before the exec.
#[track_caller]
fn same_as_alone(words: &[&str], prepare: fn(), keep: fn(&str) -> bool) {
    let observe = |mut command: Command| {
        // SAFETY: each `prepare` makes only async-signal-safe calls.
        unsafe {
            command.pre_exec(move || {
                prepare();
                Ok(())
            })
        };
        let output = quietly(&mut command);
        output.lines().filter(|line| keep(line)).map(str::to_owned).collect::<Vec<_>>()
    };
    let expected = observe(alone(words));
    assert!(!expected.is_empty());
    for hold in HOLDS {
        let seen = observe(run(hold, words));
        let difference = seen.iter().zip(&expected).find(|(seen, expected)| seen != expected);
        assert_eq!((seen.len(), difference), (expected.len(), None), "{hold:?} {words:?}");
    }
}

#[test]
fn blocked_and_ignored_signals_are_inherited() {
    fn unusual() {
        // SAFETY: the set is initialised before use, and no handler is installed.
        unsafe {
            let mut set = zeroed();
            libc::sigemptyset(&mut set);
            libc::sigaddset(&mut set, libc::SIGUSR2);
            libc::sigaddset(&mut set, libc::SIGTERM);
            libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGPIPE, libc::SIGCHLD] {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
    let keep = |line: &str| ["SigBlk", "SigIgn", "Umask"].iter().any(|key| line.starts_with(key));
    same_as_alone(&["cat", "/proc/self/status"], || (), keep);
    same_as_alone(&["cat", "/proc/self/status"], unusual, keep);
}

#[test]
fn open_and_closed_descriptors_are_inherited_and_none_is_added() {
    fn unusual() {
        // SAFETY: the process is about to exec, so nothing else uses these.
        unsafe {
            libc::dup2(1, 77);
            libc::close(0);
            libc::close(2);
        }
    }
    same_as_alone(&["ls", "/proc/self/fd"], || (), |_| true);
    same_as_alone(&["ls", "/proc/self/fd"], unusual, |_| true);
}

#[test]
fn limits_and_the_working_folder_are_inherited() {
    same_as_alone(&["sh", "-c", "pwd -P; cat /proc/self/limits"], || (), |_| true);
}

#[test]
fn the_environment_is_the_same_at_every_depth() {
    for words in [
        &["env"][..],
        &["env", "nice", "timeout", "120", "env"],
        &["sh", "-c", "env; sh -c 'env; (env) | cat'"],
        &["env", "-i", "ONLY=this", "env"],
        &["env", "LD_PRELOAD=", "env", "env"],
    ] {
        same_as_alone(words, || (), |_| true);
    }
}
