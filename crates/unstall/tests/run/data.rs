//! Files and pipes carry the same bytes, and end the same way.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;

use crate::support::{Dialogue, HOLDS, MIB, alone, folder, quietly, run, shell, wait_for};

#[test]
fn no_read_or_write_of_dd_is_cut_short() {
    for hold in HOLDS {
        let folder = folder();
        let options = [hold, &["--backlog", "10ms"]].concat();
        let dd = ["dd", "if=/dev/urandom", "of=noise", "bs=1M", "count=48", "status=noxfer"];
        let output = run(&options, &dd).current_dir(&folder).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{hold:?}: {said}");
        assert!(said.starts_with("48+0 records in\n48+0 records out\n"), "{hold:?}: {said}");
        assert_eq!(fs::metadata(folder.path().join("noise")).unwrap().len(), 48 * MIB as u64);
    }
}

#[test]
fn bytes_cross_a_pipeline_unchanged() {
    let expected = quietly(&mut alone(&["seq", "1500000"]));
    for hold in HOLDS {
        let folder = folder();
        let mut job =
            shell(&[hold, &["--quiet"]].concat(), "seq 1500000 | tee copy | dd bs=1M status=none");
        assert!(quietly(job.current_dir(&folder)) == expected, "{hold:?}");
        assert!(fs::read_to_string(folder.path().join("copy")).unwrap() == expected, "{hold:?}");
    }
}

#[test]
fn an_inherited_file_keeps_its_offset_for_the_caller() {
    let expected = format!("before\n{}after\n", quietly(&mut alone(&["seq", "1500000"])));
    for hold in HOLDS {
        let folder = folder();
        let path = folder.path().join("out");
        let mut file = File::create(&path).unwrap();
        file.write_all(b"before\n").unwrap();
        quietly(run(hold, &["seq", "1500000"]).stdout(file.try_clone().unwrap()));
        file.write_all(b"after\n").unwrap();
        assert!(fs::read_to_string(path).unwrap() == expected, "{hold:?}");
    }
}

#[test]
fn a_reader_sees_the_end_as_soon_as_the_command_closes_its_output() {
    for hold in HOLDS {
        let script = "echo last; exec >&-; timeout 120 cat >/dev/null";
        let mut job = Dialogue::start(&mut shell(hold, script));
        assert_eq!(job.line().unwrap(), "last");
        assert_eq!(job.line(), None);
        assert!(job.child.wait().unwrap().success(), "{hold:?}");
    }
}

#[test]
fn a_writer_sees_a_broken_pipe_as_soon_as_the_command_closes_its_input() {
    for hold in HOLDS {
        let mut job = Dialogue::start(&mut shell(hold, "exec <&-; exec yes"));
        let mut input = job.child.stdin.take().unwrap();
        wait_for("EPIPE", || input.write(b"x").is_err_and(|e| e.kind() == ErrorKind::BrokenPipe));
        assert_eq!(job.line().unwrap(), "y");
        let mut child = { job }.child;
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGPIPE), "{hold:?}");
    }
}
