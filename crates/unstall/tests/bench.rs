//! `unstall bench` as a user runs it.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

/// An empty folder on a disk. Outside CI, the test is skipped where the build folder is in memory.
macro_rules! disk_folder {
    () => {{
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        if !unstall_testing::can_run(unstall_bench::Target::open(folder.path())) {
            return;
        }
        folder
    }};
}

fn bench(folder: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unstall"));
    command.arg("bench").arg(folder.as_ref()).args(["--idle", "60ms"]).args(arguments);
    command
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn succeeds(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    output
}

fn json(command: &mut Command) -> Value {
    serde_json::from_slice(&succeeds(command).stdout).unwrap()
}

fn fails(command: &mut Command, code: i32, reason: &str) {
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), text(&output.stdout)), (Some(code), ""));
    assert!(text(&output.stderr).contains(reason), "{}", text(&output.stderr));
}

fn entries(folder: &TempDir) -> usize {
    fs::read_dir(folder).unwrap().count()
}

/// A benchmark whose job has written a file, and never ends.
struct Stuck {
    bench: Child,
    stderr: BufReader<ChildStderr>,
    janitor: Pid,
    job: Pid,
}

impl Stuck {
    fn start(folder: &TempDir) -> Self {
        let script = "echo data > file; sleep 600 & echo started $PPID $$ >&2; wait";
        let mut command = bench(folder, &["--neighbours", "commit", "--", "sh", "-c", script]);
        let mut bench = command.process_group(0).stderr(Stdio::piped()).spawn().unwrap();
        let mut stderr = BufReader::new(bench.stderr.take().unwrap());
        let line = (&mut stderr).lines().map(Result::unwrap).find(|l| l.starts_with("started"));
        let pid = |word: &str| Pid::from_raw(word.parse().unwrap()).unwrap();
        let pids: Vec<Pid> = line.unwrap().split(' ').skip(1).map(pid).collect();
        Self { bench, stderr, janitor: pids[0], job: pids[1] }
    }

    /// Waits for every process of the run: each of them holds stderr open.
    fn wait(mut self) -> String {
        let mut rest = String::new();
        self.stderr.read_to_string(&mut rest).unwrap();
        assert!(!self.bench.wait().unwrap().success());
        rest
    }
}

#[test]
fn json_has_both_arms_and_only_the_chosen_neighbours() {
    let folder = disk_folder!();
    let flags = ["--json", "--size", "1M", "--workload", "rewrite", "--neighbours", "commit,read"];
    let report = json(&mut bench(&folder, &flags));
    assert_eq!((&report["schema"], &report["workload"]), (&1.into(), &"rewrite".into()));
    assert!(report["idle"]["commit_count"].as_u64().unwrap() >= 2);
    for (index, name) in ["stock", "paced"].into_iter().enumerate() {
        let arm = &report["arms"][index];
        assert_eq!((&arm["name"], &arm["written_bytes"]), (&name.into(), &(1 << 20).into()));
        for field in ["bytes_per_s", "total_s", "tail_s", "commit_p99_s", "read_max_s"] {
            assert!(arm[field].is_number(), "{name} lacks {field}");
        }
        let waits =
            ["p50", "p90", "p99"].map(|name| arm[format!("commit_{name}_s")].as_f64().unwrap());
        assert!(waits.is_sorted(), "{waits:?}");
        assert_eq!(arm.get("append_p99_s"), None);
        assert_eq!(arm.get("pacer").is_some(), name == "paced");
    }
    assert_eq!(entries(&folder), 0);
}

#[test]
fn the_table_goes_to_stdout_and_plain_progress_to_stderr() {
    let folder = disk_folder!();
    let output = succeeds(&mut bench(&folder, &["--size", "512K", "--workload", "small-files"]));
    let (table, notes) = (text(&output.stdout), text(&output.stderr));
    for row in
        ["throughput", "tail", "peak backlog", "commit p90", "commit p99", "append p50", "read max"]
    {
        assert!(table.lines().any(|line| line.starts_with(row)), "{row} is not in {table}");
    }
    assert!(notes.contains("will write 512 KiB twice, 1.0 MiB in all"), "{notes}");
    assert!(!notes.contains(['\r', '\x1b']));
    assert_eq!(entries(&folder), 0);
}

#[test]
fn a_command_runs_twice_in_an_empty_folder_and_its_files_are_counted() {
    let (folder, here) = (disk_folder!(), disk_folder!());
    let script = here.path().join("job.sh");
    let body = "#!/bin/sh -e\n[ \"$UNSTALL_BENCH_DIR\" -ef . ]\n[ -z \"$(ls -A)\" ]\n\
        head -c 65536 /dev/urandom > out\necho not json\necho ran >&2\n";
    fs::write(&script, body).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let output = succeeds(bench(&folder, &["--json", "--", "./job.sh"]).current_dir(&here));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(text(&output.stderr).lines().filter(|&line| line == "ran").count(), 2);
    assert_eq!(report["arms"][1]["written_bytes"], 65536);
    assert_eq!(entries(&folder), 0);
}

#[test]
fn unknown_figures_are_absent() {
    let folder = disk_folder!();
    let report = json(&mut bench(&folder, &["--json", "--neighbours", "append", "--", "true"]));
    assert_eq!((report.get("size_bytes"), report["arms"][0].get("bytes_per_s")), (None, None));
}

#[test]
fn a_closed_stdout_is_not_an_error() {
    let folder = disk_folder!();
    let (_, closed) = io::pipe().unwrap();
    succeeds(bench(&folder, &["--size", "4K", "--neighbours", "append"]).stdout(closed));
    assert_eq!(entries(&folder), 0);
}

#[test]
fn a_failing_or_missing_command_gives_no_results() {
    let folder = disk_folder!();
    fails(&mut bench(&folder, &["--", "sh", "-c", "echo > f; exit 7"]), 1, "exit status: 7");
    fails(&mut bench(&folder, &["--", "no-such-program"]), 1, "cannot run no-such-program");
    assert_eq!(entries(&folder), 0);
}

#[test]
fn unsuitable_places_and_sizes_are_refused_with_the_reason() {
    fails(&mut bench("/dev/null", &[]), 1, "is a device node");
    fails(&mut bench("/proc", &[]), 1, "lives in memory");
    let folder = disk_folder!();
    fails(&mut bench(folder.path().join("missing"), &[]), 1, "cannot use");
    fails(&mut bench(env!("CARGO_BIN_EXE_unstall"), &[]), 1, "is not a folder");
    fails(&mut bench(&folder, &["--size", "9000000T"]), 1, "of free space");
    fails(&mut bench(&folder, &["--size", "0"]), 2, "above zero");
    fails(&mut bench(&folder, &["--size", "1M", "--", "true"]), 2, "cannot be used with");
    assert_eq!(entries(&folder), 0);
}

#[test]
fn a_killed_run_leaves_no_file_and_no_job() {
    let folder = disk_folder!();
    for signal in [Signal::KILL, Signal::TERM] {
        let stuck = Stuck::start(&folder);
        assert_eq!(entries(&folder), 1);
        for ending in [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM] {
            kill_process(stuck.janitor, ending).unwrap();
        }
        kill_process_group(Pid::from_child(&stuck.bench), signal).unwrap();
        assert_eq!(stuck.wait(), "");
        assert_eq!(entries(&folder), 0);
    }
}

#[test]
fn the_next_run_sweeps_a_dead_runs_folder_but_not_a_live_ones() {
    let folder = disk_folder!();
    let (mut live, dead) = (Stuck::start(&folder), Stuck::start(&folder));
    // Stopped first, so that neither of the two can clean up after the other.
    kill_process(Pid::from_child(&dead.bench), Signal::STOP).unwrap();
    kill_process(dead.janitor, Signal::KILL).unwrap();
    kill_process(Pid::from_child(&dead.bench), Signal::KILL).unwrap();
    kill_process_group(dead.job, Signal::KILL).unwrap();
    dead.wait();
    assert_eq!(entries(&folder), 2);

    fails(&mut bench(&folder, &["--", "false"]), 1, "left by an earlier run");
    assert_eq!(entries(&folder), 1);
    live.bench.kill().unwrap();
    live.wait();
    assert_eq!(entries(&folder), 0);
}

#[test]
fn the_death_of_the_janitor_is_an_error_and_leaves_no_file() {
    let folder = disk_folder!();
    let stuck = Stuck::start(&folder);
    kill_process(stuck.janitor, Signal::KILL).unwrap();
    kill_process_group(stuck.job, Signal::KILL).unwrap();
    assert!(stuck.wait().contains("the janitor process has died"));
    assert_eq!(entries(&folder), 0);
}

#[test]
fn the_page_charts_both_arms_beside_the_table() {
    let folder = disk_folder!();
    let path = folder.path().join("bench.html");
    let job = ["--", "sh", "-c", "sleep 0.5 # <b>"];
    succeeds(bench(&folder, &["--html"]).arg(&path).args(job));
    let page = fs::read_to_string(path).unwrap();
    assert_eq!(page.matches("<path class=\"line").count(), 2);
    assert!(page.contains("<td>commit p99</td>") && page.contains("# &#60;b&#62;"));
}
