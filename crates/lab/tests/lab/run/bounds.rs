//! The backlog and the window stay small, whatever does the writing.
//!
//! Without the shim a writer runs free until it is seen, and how long that takes depends on the
//! machine's load. So writers read from pipes, which are fed as a multiple of what the disk has
//! taken: too slowly to outrun the pacer's start, but far faster than the disk.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::thread;

use rustix::fs::{CWD, Mode, chmod, mkfifoat};
use unstall_core::Bytes;
use unstall_lab::Disk;

use super::support::{HOLDS, Kit, as_nobody, flat, wait_for};

const SPEED_MIB: u64 = 48;
/// On each disk. A writer that is not held gets 80 MiB ahead.
const SIZE: Bytes = Bytes::mib(96);
const HEAD_START: Bytes = Bytes::mib(8);
const FEED_FACTOR: f64 = 6.0;
/// 12 MiB.
const BACKLOG: [&str; 2] = ["--backlog", "250ms"];
const BACKLOG_MAX: Bytes = Bytes::mib(56);
const WINDOW_MAX: Bytes = Bytes::mib(12);
const DD: &str = "dd if=$IN of=$OUT bs=64K status=none";

/// What the files hold beyond what the device has taken. Reading in this order never overstates it.
fn backlog(disk: &Disk) -> Bytes {
    let files = fs::read_dir(disk.path()).unwrap().flatten();
    let size: Bytes = files.map(|file| Bytes(file.metadata().unwrap().len())).sum();
    size - disk.counters().unwrap().written
}

/// Feeds one of the disk's `writers`.
fn feed(pipe: &Path, data: &[u8], disk: &Disk, writers: usize) {
    const PART: usize = 1 << 20;
    let mut pipe = File::options().write(true).open(pipe).unwrap();
    for (index, part) in data.chunks(PART).enumerate() {
        let fed = Bytes((index * PART * writers) as u64);
        wait_for("the disk", || {
            fed <= HEAD_START + disk.counters().unwrap().written.scale(FEED_FACTOR)
        });
        pipe.write_all(part).unwrap();
    }
}

/// Copies of `script`, each of which copies `$IN` to `$OUT`.
struct Job {
    script: &'static str,
    disks: usize,
    writers_per_disk: usize,
    prepare: fn(&mut Command) -> &mut Command,
    backlog_max: Bytes,
}

impl Job {
    fn new(script: &'static str) -> Self {
        Self { script, disks: 1, writers_per_disk: 1, prepare: |c| c, backlog_max: BACKLOG_MAX }
    }

    fn check_under_both_holds(&self) {
        HOLDS.into_iter().for_each(|hold| self.check(hold));
    }

    fn check(&self, hold: &[&str]) {
        let kit = Kit::new(Bytes(SIZE.0 / self.writers_per_disk as u64));
        let data = fs::read(kit.source()).unwrap();
        let disks: Vec<_> = (0..self.disks).map(|_| flat(SPEED_MIB)).collect();
        let (mut script, mut writers) = (String::new(), Vec::new());
        for (n, disk) in disks.iter().cycle().take(self.disks * self.writers_per_disk).enumerate() {
            let (input, output) =
                (disk.path().join(format!("in{n}")), disk.path().join(format!("out{n}")));
            script += &format!("(IN={input:?} OUT={output:?}; {}) & ", self.script);
            if self.script.contains("$IN") {
                mkfifoat(CWD, &input, Mode::empty()).unwrap();
                chmod(&input, Mode::from_raw_mode(0o644)).unwrap();
            }
            writers.push((disk, input, output));
        }
        // Niced, so that on a loaded machine the writers wait for a core before the pacer does.
        let mut command =
            kit.run(&[hold, &BACKLOG].concat(), Path::new("/"), "nice sh -c \"$JOB\"");
        let mut child = (self.prepare)(command.env("JOB", script + "wait")).spawn().unwrap();
        let mut peak = Bytes::ZERO;
        thread::scope(|scope| {
            for (disk, input, _) in writers.iter().filter(|(_, input, _)| input.exists()) {
                scope.spawn(|| feed(input, &data, disk, self.writers_per_disk));
            }
            wait_for("the job", || {
                peak = disks.iter().map(backlog).fold(peak, Bytes::max);
                child.try_wait().unwrap().is_some()
            });
        });
        assert!(child.wait().unwrap().success(), "{hold:?}");
        for (disk, _, output) in writers {
            let counters = disk.counters().unwrap();
            println!("{hold:?}: backlog {peak}, window {}", counters.window_max);
            assert!(counters.written >= SIZE, "{counters:?}");
            assert!(peak <= self.backlog_max && counters.window_max <= WINDOW_MAX);
            disk.set_model(None).unwrap();
            kit.assert_copied(&output);
        }
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn cp() {
    Job::new("cp $SOURCE $OUT").check(HOLDS[0]);
    Job::new("cp $IN $OUT").check(HOLDS[1]);
}

#[test]
#[ignore = "lab tier: needs root"]
fn dd() {
    Job::new(DD).check_under_both_holds();
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_pipeline_that_writes_through_stdio() {
    Job::new("cat $IN | tee $OUT >/dev/null").check_under_both_holds();
}

#[test]
#[ignore = "lab tier: needs root and a static busybox"]
fn a_static_program() {
    Job::new("busybox dd if=$IN of=$OUT bs=64K status=none").check(HOLDS[0]);
}

#[test]
#[ignore = "lab tier: needs root"]
fn four_writers() {
    let job = Job { writers_per_disk: 4, ..Job::new(DD) };
    job.check(HOLDS[0]);
    // The kernel hold stops one file's writer at a time, so only the window is bounded.
    Job { backlog_max: SIZE, ..job }.check(HOLDS[1]);
}

#[test]
#[ignore = "lab tier: needs root"]
fn two_disks_at_once() {
    Job { disks: 2, ..Job::new(DD) }.check_under_both_holds();
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_unprivileged_user() {
    Job { prepare: as_nobody, ..Job::new(DD) }.check_under_both_holds();
}
