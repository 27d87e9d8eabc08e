//! `unstall drain` on temporary folders.
#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use rustix::fs::{CWD, FileType, Mode};
use serde_json::Value;
use tempfile::TempDir;
use unstall_host::file::cachestat;
use unstall_testing::can_run;

const SIZE: u64 = 1 << 20;

fn folder() -> TempDir {
    // The usual temporary folder may be in memory.
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn drain(options: &[&str], path: &Path) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unstall"));
    command.arg("drain").args(options).arg(path).output().unwrap()
}

fn drop_cache(path: &Path) -> Value {
    let output = drain(&["--json", "--drop-cache"], path);
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn cached(path: &Path) -> Option<u64> {
    Some(cachestat(File::open(path).unwrap(), 0..SIZE).ok()?.cached.0)
}

#[test]
fn only_the_regular_files_of_the_tree_are_evicted() {
    let top = folder();
    let (tree, outside) = (top.path().join("tree"), top.path().join("outside"));
    let inside = tree.join("a/b/odd\nname");
    fs::create_dir_all(inside.parent().unwrap()).unwrap();
    for path in [&inside, &outside] {
        fs::write(path, vec![7; SIZE as usize]).unwrap();
    }
    symlink(&outside, tree.join("file link")).unwrap();
    symlink(top.path(), tree.join("folder link")).unwrap();
    rustix::fs::mknodat(CWD, tree.join("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();

    let before = cached(&outside);
    let report = drop_cache(&tree);
    assert_eq!((&report["schema"], &report["written"]), (&1.into(), &true.into()));
    let cache = &report["cache"];
    assert_eq!((&cache["files"], &cache["skipped_unreadable"]), (&1.into(), &0.into()));
    assert_eq!(cached(&outside), before);
    if can_run(unstall_bench::Target::open(&tree))
        && can_run(cachestat(File::open(&inside).unwrap(), 0..SIZE))
    {
        assert_eq!(cache["dropped"]["host_wide"], false);
        assert_eq!((&cache["dropped"]["bytes"], cached(&inside)), (&SIZE.into(), Some(0)));
    }
    assert_eq!(fs::read(inside).unwrap(), vec![7; SIZE as usize]);
}

#[test]
#[ignore = "needs python3"]
fn a_lease_is_not_broken() {
    const HOLDER: &str = "import fcntl, sys
file = open(sys.argv[1], 'w')
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print(flush=True)
sys.stdin.read()
sys.exit(fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK)";
    let top = folder();
    let file = top.path().join("leased");
    let mut holder = Command::new("python3");
    holder.args(["-c", HOLDER]).arg(&file).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut holder = holder.spawn().unwrap();
    BufReader::new(holder.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let reports = [top.path(), &file].map(drop_cache);
    assert!(holder.wait().unwrap().success());
    assert_eq!(reports.map(|report| report["cache"]["skipped_leased"].clone()), [1, 1]);
}

#[test]
fn a_path_that_cannot_be_drained_is_named_with_the_cause() {
    let top = folder();
    for (path, cause) in [
        (top.path().join("gone\x1b"), r"gone\x1b: No such file"),
        ("/dev/null".into(), "/dev/null: not a file, a folder or a block device"),
    ] {
        let output = drain(&[], &path);
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
