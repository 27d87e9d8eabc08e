//! A running server, and the clients that talk to it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use unstall_core::Bytes;
use unstall_lab::{Disk, Fs, Model, unstall_binary};

/// The size of what is served: four times the cache.
pub const SIZE: Bytes = Bytes::mib(16);

/// A disk with `model`, and what to serve on it: the device itself, or an image.
pub fn target(model: Model, fs: Fs) -> (Disk, PathBuf) {
    let size = if fs == Fs::Raw { SIZE } else { Bytes::mib(320) };
    let disk = Disk::builder(model).fs(fs).size(size).start().unwrap();
    let path = if fs == Fs::Raw { disk.device().into() } else { disk.path().join("image") };
    if fs != Fs::Raw {
        let image = File::create_new(&path).unwrap();
        image.set_len(SIZE.0).unwrap();
        image.sync_all().unwrap();
    }
    (disk, path)
}

pub fn noise(size: Bytes) -> Vec<u8> {
    let mut bytes = vec![0; size.0 as usize];
    File::open("/dev/urandom").unwrap().read_exact(&mut bytes).unwrap();
    bytes
}

pub struct Server {
    process: Child,
    home: TempDir,
}

impl Server {
    /// A server of `target`, under nohup, that listens, or what it said if it failed instead.
    pub fn start(target: &Path) -> Result<Self, String> {
        Self::start_with(target, &["--cache", "4M"])
    }

    pub fn start_with(target: &Path, options: &[&str]) -> Result<Self, String> {
        let home = tempfile::tempdir_in("/dev/shm").unwrap();
        let socket = home.path().join("socket");
        let process = Command::new("nohup")
            .arg(unstall_binary().unwrap())
            .arg("serve")
            .arg(target)
            .args(options)
            .arg("--socket")
            .arg(&socket)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(home.path().join("said")).unwrap())
            .spawn()
            .unwrap();
        let (mut server, began) = (Self { process, home }, Instant::now());
        while UnixStream::connect(&socket).is_err() {
            if let Some(status) = server.process.try_wait().unwrap() {
                assert!(!status.success(), "it gave up with status 0: {}", server.said());
                return Err(server.said());
            }
            assert!(began.elapsed() < Duration::from_secs(60), "the server never listened");
            sleep(Duration::from_millis(5));
        }
        Ok(server)
    }

    pub fn uri(&self) -> String {
        format!("nbd+unix:///?socket={}", self.home.path().join("socket").display())
    }

    /// Runs a client, and returns what it said if it fails.
    pub fn client(&self, program: &str, arguments: &[&str]) -> Result<(), String> {
        let mut command = Command::new(program);
        let output = command.args(arguments).current_dir(&self.home).env("LC_ALL", "C").output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(()) } else { Err(said) }
    }

    /// Writes `data` at the start with nbdcopy.
    pub fn copy_in(&self, data: &[u8], options: &[&str]) -> Result<(), String> {
        fs::write(self.home.path().join("source"), data).unwrap();
        self.client("nbdcopy", &[options, &["source", &self.uri()]].concat())
    }

    pub fn copy_out(&self) -> Vec<u8> {
        self.client("nbdcopy", &[&self.uri(), "copy"]).unwrap();
        fs::read(self.home.path().join("copy")).unwrap()
    }

    /// Sends FLUSH and nothing else, on a new connection.
    pub fn flush(&self) -> Result<(), String> {
        self.copy_in(&[], &["--flush"])
    }

    /// Runs qemu-io's `commands`. It sends FLUSH when it closes.
    pub fn qemu_io(&self, commands: &[&str]) -> Result<(), String> {
        let uri = self.uri();
        let mut arguments = vec!["--format=raw", "--cache=unsafe", "--discard=unmap", &uri];
        arguments.extend(commands.iter().flat_map(|command| ["-c", command]));
        self.client("qemu-io", &arguments)
    }

    pub fn hang_up(&self) {
        kill_process(Pid::from_child(&self.process), Signal::HUP).unwrap();
    }

    /// Sends SIGTERM, and returns what the server said if it then fails.
    pub fn stop(mut self) -> Result<(), String> {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        if self.process.wait().unwrap().success() { Ok(()) } else { Err(self.said()) }
    }

    fn said(&self) -> String {
        fs::read_to_string(self.home.path().join("said")).unwrap()
    }
}

/// Dropping is a modelled power cut: what is only in the cache is lost.
impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
