//! Keys, job control, progress and hints on a real terminal.

use std::os::unix::process::ExitStatusExt;

use crate::helper::helper;
use crate::pty::{ROWS, Terminal};
use crate::support::{HOLDS, UNSTALL, alone, folder, is_on_disk, run, shell, signal};

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const CTRL_Z: &str = "\x1a";

/// A shell with job control, in whose `script` `$RUN` stands for `unstall run` and its options.
fn job_shell(hold: &[&str], script: &str) -> Terminal {
    let script = script.replace("$RUN", &format!("\"$0\" run {} --", hold.join(" ")));
    Terminal::start(alone(&["sh", "-mc", &script, UNSTALL]))
}

#[test]
fn ctrl_c_ends_the_command_and_unstall_by_sigint() {
    for hold in HOLDS {
        let mut terminal = Terminal::start(run(hold, &["cat"]));
        terminal.press("ready\n");
        terminal.expect("ready");
        terminal.press(CTRL_C);
        assert_eq!(terminal.finish().0.signal(), Some(libc::SIGINT), "{hold:?}");
    }
}

#[test]
fn a_command_that_handles_ctrl_c_gets_it_once_and_carries_on() {
    for hold in HOLDS {
        let mut terminal = Terminal::start(helper(hold, "signals"));
        terminal.expect("ready");
        for _ in 0..5 {
            terminal.press(CTRL_C);
            terminal.expect("signal 2");
        }
        signal(terminal.child.id(), libc::SIGRTMAX());
        let (status, text) = terminal.finish();
        assert!(status.success() && text.matches("signal").count() == 5, "{status}: {text}");
    }
}

#[test]
fn ctrl_z_stops_the_job_and_fg_resumes_it() {
    for hold in HOLDS {
        let script = "$RUN cat; echo stopped $?; fg; echo stopped $?; fg; echo ended $?";
        let mut terminal = job_shell(hold, script);
        for word in ["first", "second"] {
            terminal.press(&format!("{word}\n"));
            terminal.expect(word);
            terminal.press(CTRL_Z);
            terminal.expect(&format!("stopped {}", 128 + libc::SIGTSTP));
        }
        terminal.press("third\n");
        terminal.expect("third");
        terminal.press(CTRL_D);
        terminal.expect("ended 0");
        assert!(terminal.finish().0.success());
    }
}

#[test]
fn a_command_that_stops_itself_stops_the_job_and_fg_resumes_it() {
    for hold in HOLDS {
        for (name, signal) in [("STOP", libc::SIGSTOP), ("TSTP", libc::SIGTSTP)] {
            let script = format!(
                "$RUN sh -c 'kill -{name} $$; kill -{name} $$; read x; echo got $x; exit 7'; \
                echo stopped $?; fg; echo stopped $?; fg; echo ended $?"
            );
            let mut terminal = job_shell(hold, &script);
            for _ in 0..2 {
                terminal.expect(&format!("stopped {}", 128 + signal));
            }
            terminal.press("this\n");
            terminal.expect("got this");
            terminal.expect("ended 7");
            assert!(terminal.finish().0.success());
        }
    }
}

#[test]
fn ctrl_c_reaches_a_command_that_has_left_the_group() {
    let mut terminal = Terminal::start(helper(&[], "signals-apart"));
    terminal.expect("ready");
    terminal.press(CTRL_C);
    terminal.expect("signal 2");
    signal(terminal.child.id(), libc::SIGRTMAX());
    let (status, text) = terminal.finish();
    assert!(status.success() && text.matches("signal").count() == 1, "{status}: {text}");
}

#[test]
fn a_pipe_out_of_the_job_gets_the_form_that_works() {
    for hold in HOLDS {
        let (status, text) = job_shell(hold, "$RUN seq 3 | cat >/dev/null").finish();
        assert!(status.success());
        assert!(text.contains("unstall run -- sh -c 'seq 3 | ... > FILE'"), "{text}");
    }
}

#[test]
fn the_status_line_keeps_to_its_own_row_and_gives_it_back() {
    const SAVE: &str = "\x1b7";
    const RESTORE: &str = "\x1b8";
    for hold in HOLDS {
        let folder = folder();
        if !is_on_disk(folder.path()) {
            return;
        }
        let script = "exec 3>file; printf 'half a '; while read x; do \
            dd if=/dev/zero bs=64K count=256 status=none >&3; done; echo line; seq 100";
        let mut job = shell(hold, script);
        job.current_dir(&folder);
        let mut terminal = Terminal::start(job);
        terminal.press("\n\n\n");
        terminal.expect("backlog");
        terminal.press(CTRL_D);
        let (status, text) = terminal.finish();
        assert!(status.success(), "{text:?}");

        // Whatever moves the cursor puts it back, apart from making room for the row.
        let plain = text.replace("\x1b[J\x1bD\x1b[A", "");
        let mut parts = plain.split(SAVE);
        let (mut scrolled, mut drawn) = (parts.next().unwrap().to_owned(), Vec::new());
        for (aside, after) in parts.map(|part| part.split_once(RESTORE).unwrap()) {
            drawn.push(aside);
            scrolled += after;
        }
        let numbers: String = (1..=100).map(|number| format!("{number}\n")).collect();
        let summary = scrolled.strip_prefix(&format!("half a line\n{numbers}unstall: "));
        assert!(summary.is_some_and(|line| line.contains("safely on")), "{scrolled:?}");
        let last_row = format!("\x1b[{ROWS};1H");
        for aside in drawn.iter().filter(|aside| aside.contains("unstall")) {
            assert!(aside.starts_with(&last_row) && !aside.contains('\n'), "{aside:?}");
        }
        assert_eq!(*drawn.last().unwrap(), format!("\x1b[r{last_row}\x1b[2K"));
    }
}
