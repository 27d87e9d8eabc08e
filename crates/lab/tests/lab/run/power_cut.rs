//! Whatever a job did survives a power cut once `run` has returned 0, seen or not.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use unstall_core::Bytes;
use unstall_lab::{Disk, Fs, Model};

use super::support::{HOLDS, Kit, NOBODY, as_nobody, flat, outcome, succeed};

/// As in `programs/change.c`.
const SIZE: usize = 256 << 10;
/// Each way, the file that it leaves, and the byte that this is full of.
const WAYS: [(&str, &str, u8); 9] = [
    ("write", "new", b'n'),
    ("direct", "new", b'n'),
    ("rewrite", "old", b'n'),
    ("stdio", "old", b'n'),
    ("mmap", "old", b'n'),
    ("reflink", "new", b'o'),
    ("sendfile", "new", b'o'),
    ("fallocate", "new", 0),
    ("rename", "new", b'o'),
];
/// Nobody else has processes under this id, so a limit on them counts the job's alone.
const LONE_USER: u32 = 64_123;

/// A file system whose power can be cut.
struct Machine {
    disk: Disk,
    home: TempDir,
    kind: &'static str,
}

impl Machine {
    fn new(kind: &'static str) -> Self {
        let disk = Disk::builder(Model::fast()).fs(Fs::Raw).size(Bytes::mib(512)).start().unwrap();
        let base = if kind == "overlay" { "ext4" } else { kind };
        succeed(Command::new(format!("mkfs.{base}")).arg("-q").arg(disk.device()));
        let machine = Self { disk, home: TempDir::new().unwrap(), kind };
        fs::set_permissions(&machine.home, Permissions::from_mode(0o755)).unwrap();
        machine.mount();
        machine
    }

    fn base(&self) -> PathBuf {
        self.home.path().join("base")
    }

    fn top(&self) -> PathBuf {
        if self.kind == "overlay" { self.home.path().join("overlay") } else { self.base() }
    }

    fn mount(&self) {
        fs::create_dir_all(self.base()).unwrap();
        succeed(Command::new("mount").arg(self.disk.device()).arg(self.base()));
        if self.kind == "overlay" {
            let mut mount = Command::new("mount");
            for layer in ["lower", "upper", "work"] {
                let folder = self.base().join(layer);
                fs::create_dir_all(&folder).unwrap();
                mount.arg("-o").arg(format!("{layer}dir={}", folder.display()));
            }
            fs::create_dir_all(self.top()).unwrap();
            succeed(mount.args(["-t", "overlay", "overlay"]).arg(self.top()));
        }
    }

    fn unmount(&self) -> bool {
        let unmount =
            |point: PathBuf| Command::new("umount").arg(point).status().unwrap().success();
        (self.kind != "overlay" || unmount(self.top())) && unmount(self.base())
    }

    /// Nothing more reaches the disk, and the file system is mounted again from what did.
    fn cut_power(&self) {
        if self.kind != "btrfs" {
            // Without `-f`, the log is not flushed.
            succeed(Command::new("xfs_io").args(["-x", "-c", "shutdown"]).arg(self.base()));
        }
        self.disk.fail_writes(true).unwrap();
        assert!(self.unmount());
        self.disk.fail_writes(false).unwrap();
        self.mount();
    }

    /// A new folder with a durable file `old`, whose pages are dirty if that is asked for.
    fn place(&self, name: &str, is_dirty: bool) -> PathBuf {
        let place = self.top().join(name);
        fs::create_dir(&place).unwrap();
        fs::set_permissions(&place, Permissions::from_mode(0o777)).unwrap();
        fs::write(place.join("old"), [b'o'; SIZE]).unwrap();
        rustix::fs::syncfs(File::open(&place).unwrap()).unwrap();
        if is_dirty {
            let file = File::options().write(true).open(place.join("old")).unwrap();
            std::os::unix::fs::FileExt::write_all_at(&file, &[b'd'; SIZE], 0).unwrap();
        }
        place
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        assert!(self.unmount() || std::thread::panicking());
    }
}

fn holds(file: &Path, byte: u8) -> bool {
    fs::read(file).is_ok_and(|bytes| bytes == [byte; SIZE])
}

fn every_way_survives_on(kind: &'static str) {
    let (kit, machine) = (Kit::new(Bytes::ZERO), Machine::new(kind));
    let (dynamic, fixed) = (kit.change_program("-pie"), kit.change_program("-static"));
    let can_reflink = matches!(kind, "xfs" | "btrfs");
    for (way, file, byte) in WAYS.into_iter().filter(|(way, ..)| can_reflink || *way != "reflink") {
        let arms = [
            ("alone", None, &dynamic, false),
            ("shim", Some(HOLDS[0]), &dynamic, false),
            ("no-shim", Some(HOLDS[1]), &dynamic, true),
            ("static", Some(HOLDS[0]), &fixed, false),
        ];
        for (arm, hold, program, starts_there) in arms {
            let place = machine.place(&format!("{way}-{arm}"), file == "old");
            let mut command =
                Command::new(if hold.is_some() { kit.unstall() } else { program.clone() });
            if let Some(hold) = hold {
                command.arg("run").args(hold).arg("--").arg(program);
            }
            // Otherwise nothing on the command line tells where the job writes.
            let folder = if starts_there { &place } else { Path::new("/proc") };
            let result =
                outcome(command.arg(way).env("PLACE", &place).current_dir(folder).output());
            assert_eq!(result, (Some(0), String::new()), "{kind}, {way}, {arm}");
            machine.cut_power();
            // Alone it is lost, or the power cut would prove nothing.
            assert_eq!(holds(&place.join(file), byte), hold.is_some(), "{kind}, {way}, {arm}");
        }
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn every_way_survives_on_ext4() {
    every_way_survives_on("ext4");
}

#[test]
#[ignore = "lab tier: needs root"]
fn every_way_survives_on_xfs() {
    every_way_survives_on("xfs");
}

#[test]
#[ignore = "lab tier: needs root"]
fn every_way_survives_on_btrfs() {
    every_way_survives_on("btrfs");
}

#[test]
#[ignore = "lab tier: needs root"]
fn every_way_survives_on_overlayfs() {
    every_way_survives_on("overlay");
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_copy_survives_on_a_mount_whose_top_folder_cannot_be_read() {
    let (kit, machine) = (Kit::new(Bytes::mib(2)), Machine::new("ext4"));
    let tree = kit.path("tree");
    fs::create_dir(&tree).unwrap();
    succeed(Command::new("split").args(["-n", "200"]).arg(kit.source()).current_dir(&tree));
    for (name, hold, mode) in
        [("a", HOLDS[0], 0o700), ("b", HOLDS[1], 0o700), ("c", HOLDS[1], 0o300)]
    {
        let place = machine.place(name, false);
        chown(&place, Some(NOBODY), None).unwrap();
        fs::set_permissions(&place, Permissions::from_mode(mode)).unwrap();
        fs::set_permissions(machine.top(), Permissions::from_mode(0o711)).unwrap();
        let script = format!("cp -a tree/* {}", place.display());
        let result = outcome(as_nobody(&mut kit.run(hold, &kit.path(""), &script)).output());
        assert_eq!(result, (Some(0), String::new()), "{name}");
        machine.cut_power();
        succeed(Command::new("diff").args(["-r", "-x", "old"]).args([&tree, &place]));
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_job_whose_pacer_cannot_start_runs_cleanly_and_is_still_synced() {
    let (kit, machine) = (Kit::new(Bytes::ZERO), Machine::new("ext4"));
    let program = kit.change_program("-pie");
    for limit in ["--nproc=2", "--nproc=3", "--nproc=4", "--nproc=5", "--fsize=262144"] {
        let place = machine.place(limit, false);
        let mut command = Command::new("prlimit");
        command.arg(limit).arg(kit.unstall()).args(["run", "--"]).arg(&program).arg("write");
        command.env("PLACE", &place).current_dir("/proc").uid(LONE_USER).gid(LONE_USER);
        let (code, said) = outcome(command.output());
        assert!(
            code == Some(0) && said.lines().all(|it| it.starts_with("unstall:")),
            "{limit}: {said}"
        );
        machine.cut_power();
        assert!(holds(&place.join("new"), b'n'), "{limit}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_unseen_rename_survives_beside_a_large_backlog_and_a_dead_disk() {
    let (kit, machine, other) = (Kit::new(Bytes::ZERO), Machine::new("xfs"), flat(40));
    let program = kit.change_program("-static");
    for (name, backlog) in [("dead", 1), ("flooded", 100)] {
        let place = machine.place(name, false);
        fs::write(other.path().join(name), vec![1; backlog << 20]).unwrap();
        other.set_speed(unstall_core::Rate(1)).unwrap();
        let mut command = Command::new(kit.unstall());
        command.args(["run", "--"]).arg(&program).arg("rename");
        let result = outcome(command.env("PLACE", &place).current_dir("/proc").output());
        // A sync that was left behind must not get to do the work.
        machine.disk.fail_writes(true).unwrap();
        other.set_model(None).unwrap();
        assert_eq!(result, (Some(0), String::new()), "{name}");
        machine.cut_power();
        assert!(holds(&place.join("new"), b'o'), "{name}");
        other.set_model(Some(Model::flat())).unwrap();
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_unseen_rename_survives_on_a_file_system_whose_large_backlog_is_left_alone() {
    let kit = Kit::new(Bytes::ZERO);
    let program = kit.change_program("-static");
    for kind in ["ext4", "xfs", "btrfs"] {
        let machine = Machine::new(kind);
        let place = machine.place("job", false);
        machine.disk.reset_counters().unwrap();
        fs::write(machine.top().join("theirs"), vec![1; 48 << 20]).unwrap();
        let mut command = Command::new(kit.unstall());
        command.args(["run", "--"]).arg(&program).arg("rename");
        let result = outcome(command.env("PLACE", &place).current_dir("/proc").output());
        assert_eq!(result, (Some(0), String::new()), "{kind}");
        assert!(machine.disk.counters().unwrap().written < Bytes::mib(8), "{kind}");
        machine.cut_power();
        assert!(holds(&place.join("new"), b'o'), "{kind}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn the_jobs_own_unseen_backlog_is_not_taken_for_a_strangers() {
    let (kit, machine, home) = (Kit::new(Bytes::mib(48)), Machine::new("ext4"), flat(200));
    let (place, program) = (machine.place("job", false), kit.change_program("-static"));
    // The job is not looked at while it writes, and a neighbour writes more to its working folder.
    let script = format!(
        ": >started; until [ -e go ]; do sleep 0.01; done; kill -STOP $PPID; \
         for n in $(seq 160); do {} write; mv $PLACE/new $PLACE/$n; done; kill -CONT $PPID",
        program.display()
    );
    let mut command = kit.run(&["--no-shim", "--quiet"], home.path(), &script);
    let mut job = command.env("PLACE", &place).spawn().unwrap();
    super::support::wait_for("the job", || home.path().join("started").exists());
    fs::copy(kit.source(), home.path().join("theirs")).unwrap();
    rustix::fs::syncfs(File::open(home.path()).unwrap()).unwrap();
    File::create(home.path().join("go")).unwrap();
    assert!(job.wait().unwrap().success());
    machine.cut_power();
    assert!((1..=160).all(|n| holds(&place.join(n.to_string()), b'n')));
}
