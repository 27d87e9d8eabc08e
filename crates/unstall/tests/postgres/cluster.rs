//! A PostgreSQL server of the test's own, on a socket in a temporary folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// That of the role `watcher`, which has `pg_monitor` and nothing else.
pub const PASSWORD: &str = "hunter2 @'/";

pub struct Cluster {
    bin: PathBuf,
    folder: TempDir,
}

/// Debian's servers, and the one in `$UNSTALL_POSTGRES_BIN`.
pub fn each() -> impl Iterator<Item = Cluster> {
    let debian = fs::read_dir("/usr/lib/postgresql").expect("install postgresql");
    let debian = debian.map(|entry| entry.unwrap().path().join("bin"));
    let mut bins: Vec<_> = debian.filter(|bin| bin.join("initdb").exists()).collect();
    assert!(!bins.is_empty(), "install postgresql");
    bins.extend(std::env::var_os("UNSTALL_POSTGRES_BIN").map(PathBuf::from));
    bins.into_iter().map(Cluster::start)
}

pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Cluster {
    fn start(bin: PathBuf) -> Self {
        let cluster = Self { bin, folder: tempfile::tempdir().unwrap() };
        fs::set_permissions(cluster.path(), Permissions::from_mode(0o777)).unwrap();
        succeed(cluster.as_owner("initdb").args(["-NU", "postgres", "-A", "trust", "--no-locale"]));
        let access = "local all watcher scram-sha-256\nlocal all all trust\n";
        fs::write(cluster.path().join("data/pg_hba.conf"), access).unwrap();
        cluster.control("start");
        let password = PASSWORD.replace('\'', "''");
        cluster.sql(&format!("CREATE USER watcher PASSWORD '{password}' IN ROLE pg_monitor"));
        cluster
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A command that can reach this server, and no other.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().current_dir(self.path()).stdin(Stdio::null());
        command.env("PATH", format!("{}:/usr/bin:/bin", self.bin.display()));
        command.env("PGHOST", self.path()).env("PGDATA", self.path().join("data"));
        command.env("HOME", self.path()).envs([("PGUSER", "postgres"), ("PGDATABASE", "postgres")]);
        command
    }

    /// The server refuses to run as root.
    fn as_owner(&self, program: &str) -> Command {
        let is_root = rustix::process::geteuid().is_root();
        let mut command = self.command(if is_root { "setpriv" } else { "env" });
        if is_root {
            command.args(["--reuid=postgres", "--regid=postgres", "--clear-groups"]);
        }
        command.arg(self.bin.join(program));
        command
    }

    pub fn control(&self, action: &str) {
        let options = format!("-k {} -c listen_addresses= -c fsync=off", self.path().display());
        succeed(self.as_owner("pg_ctl").args(["-sl", "log", "-o", &options, action]));
    }

    pub fn sql(&self, query: &str) -> String {
        succeed(self.command("psql").args(["-XAtc", query])).trim().into()
    }

    pub fn unstall(&self, words: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_unstall"));
        command.args(words.split(' '));
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        drop(self.as_owner("pg_ctl").args(["-sm", "immediate", "stop"]).output());
    }
}
