//! Finding the server among this machine's processes, and the file systems that it writes to.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use unstall_core::Bytes;
use unstall_host::mounts::Mounts;
use unstall_host::{DeviceNumber, Root, memory};

/// A process with the backend's id and name is the backend if their ages differ by less.
const AGE_SLACK_S: f64 = 5.0;

/// A server's process on this machine.
pub struct Backend {
    folder: PathBuf,
    is_in_container: bool,
}

impl Backend {
    /// The process that knows itself as `pid`, and started `age_s` before `uptime`.
    pub fn find(pid: u32, age_s: f64, uptime: Duration) -> Option<Self> {
        let start_s = uptime.as_secs_f64() - age_s;
        let identify = |folder: PathBuf| {
            let stat = fs::read_to_string(folder.join("stat")).ok()?;
            let (head, rest) = stat.rsplit_once(") ")?;
            let ticks: f64 = rest.split(' ').nth(19)?.parse().ok()?;
            let started_s = ticks / rustix::param::clock_ticks_per_second() as f64;
            if !(head.contains("(post") && (started_s - start_s).abs() < AGE_SLACK_S) {
                return None;
            }
            let status = fs::read_to_string(folder.join("status")).ok()?;
            let ids = |key| status.lines().find_map(|line| line.strip_prefix(key));
            let ids: Vec<_> = ids("NSpid:").or(ids("Pid:"))?.split_whitespace().collect();
            (ids.last()?.parse() == Ok(pid))
                .then_some(Self { folder, is_in_container: ids.len() > 1 })
        };
        identify(format!("/proc/{pid}").into()).or_else(|| {
            fs::read_dir("/proc").ok()?.flatten().find_map(|entry| identify(entry.path()))
        })
    }

    /// Those of its data and its WAL. Only its own user and root can see where `pg_wal` leads.
    pub fn file_systems(&self, data_directory: Option<&str>) -> [Option<DeviceNumber>; 2] {
        let cwd = self.folder.join("cwd");
        let data = fs::read_link(&cwd).ok().or_else(|| self.resolve(Path::new(data_directory?)));
        let link = fs::read_link(cwd.join("pg_wal")).or_else(|error| match &data {
            Some(data) if error.kind() != ErrorKind::InvalidInput && !self.is_in_container => {
                fs::read_link(data.join("pg_wal"))
            }
            _ => Err(error),
        });
        let wal = data.as_ref().and_then(|data| match link {
            Ok(target) => self.resolve(&data.join(target)),
            Err(error) if error.kind() == ErrorKind::InvalidInput => Some(data.join("pg_wal")),
            Err(_) => None,
        });
        let mounts = Mounts::parse(&fs::read(self.folder.join("mountinfo")).unwrap_or_default());
        [data, wal].map(|path| Some(mounts.containing(&path?)?.device))
    }

    /// The limit on its cgroup's memory.
    pub fn memory_limit(&self) -> Option<Bytes> {
        let (root, pid) = (Root::live(), self.folder.file_name()?.to_str()?.parse().ok()?);
        memory::cgroup_limit(&root, &Mounts::read(&root).ok()?, pid)
    }

    /// `path` without links, as far as they can be followed from here.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        if self.is_in_container {
            return Some(path.into());
        }
        path.ancestors()
            .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)))
    }
}
