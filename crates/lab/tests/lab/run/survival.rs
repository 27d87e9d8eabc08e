//! A held writer carries on when unstall is killed or stopped.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use unstall_core::Bytes;

use super::support::{HOLDS, Kit, flat, outcome, wait_for};

fn carries_on_after(signal: Signal) {
    let kit = Kit::new(Bytes::mib(48));
    // Without the shim `dd` may be over before it is found, so the shell keeps the file open.
    let script = "exec 3>copy; dd if=$SOURCE bs=64K status=none >&3; read go; \
        env cp copy second; env | grep -e LD_PRELOAD -e UNSTALL_BOARD || env echo done";
    for hold in HOLDS {
        let disk = flat(8);
        let mut command = kit.run(&[hold, &["--quiet"]].concat(), disk.path(), script);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        wait_for("pacing", || disk.counters().unwrap().written > Bytes::mib(2));
        kill_process(Pid::from_child(&child), signal).unwrap();
        disk.set_model(None).unwrap();
        if signal == Signal::KILL {
            child.wait().unwrap();
        }
        writeln!(input).unwrap();

        let line = BufReader::new(output).lines().next();
        if signal == Signal::STOP {
            kill_process(Pid::from_child(&child), Signal::CONT).unwrap();
        }
        let code = (signal == Signal::STOP).then_some(0);
        assert_eq!(outcome(child.wait_with_output()), (code, String::new()), "{hold:?}");
        assert_eq!(line.unwrap().unwrap(), "done");
        kit.assert_copied(&disk.path().join("copy"));
        kit.assert_copied(&disk.path().join("second"));
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn the_job_outlives_sigkill() {
    carries_on_after(Signal::KILL);
}

#[test]
#[ignore = "lab tier: needs root"]
fn the_job_finishes_while_unstall_is_stopped() {
    carries_on_after(Signal::STOP);
}
