//! A disk leaves nothing behind, however its owner ends.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use unstall_core::{Bytes, Rate};
use unstall_lab::{Disk, Fs, Model};

const LAB: &str = env!("CARGO_BIN_EXE_lab");

/// What a running disk has on the machine.
struct Traces {
    home: PathBuf,
    /// A device's name is soon used again, but an open file in /sys stays with the device itself.
    size: File,
}

impl Traces {
    fn of(mount_point: &Path, device: &Path) -> Self {
        let sysfs = Path::new("/sys/block").join(device.file_name().unwrap());
        let home = mount_point.parent().unwrap().to_owned();
        let traces = Self { home, size: File::open(sysfs.join("size")).unwrap() };
        assert_eq!(traces.left(), ["mount", "device", "server", "folder"]);
        traces
    }

    fn left(&self) -> Vec<&'static str> {
        let mentions_home = |path: PathBuf| {
            fs::read_to_string(path).is_ok_and(|text| text.contains(self.home.to_str().unwrap()))
        };
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        let found = [
            ("mount", mentions_home("/proc/self/mounts".into())),
            ("device", rustix::io::pread(&self.size, &mut [0; 32], 0).is_ok()),
            ("server", processes.any(|process| mentions_home(process.path().join("cmdline")))),
            ("folder", self.home.exists()),
        ];
        found.into_iter().filter_map(|(name, found)| found.then_some(name)).collect()
    }

    fn assert_gone_eventually(&self) {
        for _ in 0..600 {
            if self.left().is_empty() {
                return;
            }
            sleep(Duration::from_millis(100));
        }
        panic!("left behind: {:?}", self.left());
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn dropping_removes_a_disk_with_days_of_backlog() {
    let disk = Disk::builder(Model::flat()).fs(Fs::Overlay).start().unwrap();
    let traces = Traces::of(disk.path(), disk.device());
    fs::write(disk.path().join("file"), vec![1; 8 << 20]).unwrap();
    disk.set_speed(Rate(1)).unwrap();
    disk.fail_writes(true).unwrap();
    drop(disk);
    assert_eq!(traces.left(), [""; 0]);
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_file_that_outlives_its_disk_still_works_and_then_lets_it_go() {
    let disk = Disk::builder(Model::flat()).start().unwrap();
    let traces = Traces::of(disk.path(), disk.device());
    let mut file = File::create(disk.path().join("file")).unwrap();
    drop(disk);
    file.write_all(b"late").unwrap();
    file.sync_all().unwrap();
    drop(file);
    traces.assert_gone_eventually();
}

#[test]
#[ignore = "lab tier: needs root"]
fn killing_the_owner_and_its_job_removes_the_disk() {
    let job = r#"cd "$LAB_DIR"; echo "$LAB_DIR $LAB_DEV"; exec dd if=/dev/zero of=file bs=64K"#;
    let mut lab = Command::new(LAB);
    lab.args(["disk", "flat", "--size", "256M", "--cap", "8M", "--", "sh", "-c", job]);
    let mut lab = lab.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(lab.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (dir, device) = line.rsplit_once(' ').unwrap();
    let traces = Traces::of(dir.as_ref(), device.as_ref());
    kill_process_group(Pid::from_child(&lab), Signal::KILL).unwrap();
    lab.wait().unwrap();
    traces.assert_gone_eventually();
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_failed_start_says_why_and_leaves_no_folder() {
    let temp = tempfile::tempdir().unwrap();
    let mut lab = Command::new(LAB);
    lab.args(["disk", "flat", "--fs", "xfs", "--size", "2M", "--", "true"]);
    let output = lab.env("TMPDIR", temp.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("mkfs.xfs failed"), "{output:?}");
    assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 0);
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_job_steers_its_disk_and_its_status_comes_back() {
    let job = r#"put() { dd if=/dev/zero of="$LAB_DEV" bs=4K count=1 oflag=direct; }
        put && "$0" ctl --fail-writes true >/dev/null && ! put && "$0" ctl && exit 7"#;
    let mut lab = Command::new(LAB);
    let output = lab.args(["disk", "flat", "--fs", "raw", "--", "sh", "-c", job, LAB]).output();
    let output = output.unwrap();
    assert_eq!(output.status.code(), Some(7), "{output:?}");
    let counters: unstall_lab::Counters = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((counters.written, counters.failed_writes), (Bytes::kib(4), 1));
}
