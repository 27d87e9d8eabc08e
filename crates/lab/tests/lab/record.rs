//! `unstall record` goes on when the disk under its output does not.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use unstall_core::{Bytes, Rate};
use unstall_lab::{Disk, Model, unstall_binary};
use unstall_recording::{Entry, Reader};
use unstall_testing::{comes_true, wait_for};
use unstall_timeline::Time;
use unstall_timeline::raw::Sample;

fn output(disk: &Disk) -> PathBuf {
    disk.path().join("recording")
}

fn record(disk: &Disk) -> Command {
    let mut command = Command::new(unstall_binary().unwrap());
    command.args(["record", "--no-trace", "--interval", "100ms", "--duration", "2m", "-o"]);
    command.arg(output(disk)).current_dir(disk.path()).stderr(Stdio::piped());
    command
}

/// Returns once it has opened its output.
fn start(disk: &Disk) -> (Child, BufReader<ChildStderr>) {
    let mut child = record(disk).spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap());
    notes.read_line(&mut String::new()).unwrap();
    (child, notes)
}

/// Its exit code and the rest of what it said.
fn stop((mut child, mut notes): (Child, BufReader<ChildStderr>)) -> (Option<i32>, String) {
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let mut said = String::new();
    notes.read_to_string(&mut said).unwrap();
    (child.wait().unwrap().code(), said)
}

fn samples(disk: &Disk) -> Vec<Sample> {
    let mut reader = Reader::new(File::open(output(disk)).unwrap()).unwrap();
    let samples = reader.by_ref().filter_map(|entry| match entry {
        Entry::Sample(sample) => Some(sample),
        Entry::Machine(_) => None,
    });
    let samples = samples.collect();
    assert!(reader.damage().is_empty(), "{}", reader.damage());
    samples
}

fn now() -> Time {
    SystemTime::now().into()
}

/// A thread of a running `record`, as its folder in /proc.
struct Thread(PathBuf);

impl Thread {
    fn named(name: &str, child: &Child) -> Self {
        let find = || {
            let threads = fs::read_dir(format!("/proc/{}/task", child.id())).unwrap();
            let mut threads = threads.map(|entry| Self(entry.unwrap().path()));
            threads.find(|thread| thread.field("status", "Name") == name)
        };
        wait_for(name, || find().is_some());
        find().unwrap()
    }

    fn field(&self, file: &str, name: &str) -> String {
        let text = fs::read_to_string(self.0.join(file)).unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap().trim().to_owned()
    }

    fn is_in_state(&self, state: char) -> bool {
        self.field("status", "State").starts_with(state)
    }

    /// Whether it wakes, makes a call that this counter of its I/O counts, and goes back to sleep.
    fn does_another_round(&self, counter: &str) -> bool {
        let is_asleep = || self.is_in_state('S');
        let before = comes_true(is_asleep).then(|| self.field("io", counter));
        before
            .is_some_and(|before| comes_true(|| self.field("io", counter) != before && is_asleep()))
    }
}

fn freeze(option: &str, path: &Path) {
    assert!(Command::new("fsfreeze").arg(option).arg(path).status().unwrap().success());
}

#[test]
#[ignore = "needs root"]
fn sampling_goes_on_while_no_write_can_finish() {
    let disk = Disk::builder(Model::flat()).start().unwrap();
    let recorder = start(&disk);
    let [writer, sampler] = ["recorder", "sampler"].map(|name| Thread::named(name, &recorder.0));
    freeze("--freeze", disk.path());
    // Nothing may panic before the thaw.
    let is_stuck = comes_true(|| writer.is_in_state('D'));
    let blocked = now();
    // A sample can sleep part of the way through, so one round proves little.
    let goes_on = (0..10).all(|_| sampler.does_another_round("syscr"));
    let (thawed, size) = (now(), fs::metadata(output(&disk)).map(|status| status.len()));
    freeze("--unfreeze", disk.path());
    assert_eq!(stop(recorder).0, Some(0));
    assert_eq!((is_stuck, goes_on, size.unwrap()), (true, true, 0));
    assert!(samples(&disk).iter().any(|sample| (blocked..thawed).contains(&sample.time)));
}

#[test]
#[ignore = "needs root"]
fn a_command_is_recorded_with_its_arguments_only_if_asked() {
    let disk = Disk::builder(Model::flat().with_speed(Rate::mib_per_s(8))).start().unwrap();
    disk.set_cap(Bytes::mib(2)).unwrap();
    for options in [&[][..], &["--arguments"]] {
        let dd = ["--", "dd", "if=/dev/zero", "of=data", "bs=64K", "count=192", "conv=fsync"];
        let mut child = record(&disk).args(options).args(dd).stderr(Stdio::null()).spawn().unwrap();
        // Others' backlog would keep it waiting.
        while child.try_wait().unwrap().is_none() {
            if disk.counters().unwrap().written >= Bytes::mib(12) {
                kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
            }
            sleep(Duration::from_millis(200));
        }
        child.wait().unwrap();
        let writers = samples(&disk).into_iter().flat_map(|sample| sample.writers);
        let dds: Vec<_> = writers.filter(|writer| writer.process.name == "dd").collect();
        assert!(!dds.is_empty());
        assert_eq!(dds.iter().any(|dd| dd.process.arguments.is_some()), !options.is_empty());
        disk.reset_counters().unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_is_said_once_and_loses_nothing_when_room_returns() {
    let disk = Disk::builder(Model::fast()).size(Bytes::mib(64)).start().unwrap();
    let ballast = File::create(disk.path().join("ballast")).unwrap();
    File::create(output(&disk)).unwrap();
    let mut size = 0;
    for step in [1 << 20, 1 << 10] {
        while rustix::fs::fallocate(&ballast, rustix::fs::FallocateFlags::empty(), size, step)
            .is_ok()
        {
            size += step;
        }
    }
    let hopeless = record(&disk).args(["--", "true"]).output().unwrap();
    assert!(hopeless.status.success());
    assert!(String::from_utf8_lossy(&hopeless.stderr).contains("could not be written"));

    let (mut recorder, mut said) = (start(&disk), String::new());
    recorder.1.read_line(&mut said).unwrap();
    let failed = now();
    assert!(said.contains("No space left"), "{said}");
    assert!(Thread::named("recorder", &recorder.0).does_another_round("syscw"), "no second try");
    ballast.set_len(0).unwrap();
    ballast.sync_all().unwrap();
    let (code, said) = stop(recorder);
    assert_eq!((code, said.lines().count()), (Some(0), 1), "{said}");
    let samples = samples(&disk);
    assert!(samples[0].time < failed && said.contains(&format!("recorded {} ", samples.len())));
}
