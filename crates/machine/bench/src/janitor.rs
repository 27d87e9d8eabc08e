//! The process that outlives a killed benchmark, to end its job and remove its files.
//!
//! Workload files need names, because the pacer lets deleted files go. So that none is ever without
//! an owner, the janitor creates the scratch folder itself, and starts every job, in a session of
//! its own. It reads one [`Job`] a line from stdin and answers each on stdout. When stdin closes,
//! for whatever reason, it ends everything else in that session and removes the folder.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use unstall_host::Root;

use crate::FOLDER_VARIABLE;
use crate::leftovers::Claim;

/// A killed job may sit in the kernel until the disk catches up; this allows it a minute.
const KILL_ROUNDS: u32 = 6000;
const KILL_PAUSE: Duration = Duration::from_millis(10);

/// The subfolder in which jobs run.
pub(crate) const JOB_FOLDER: &str = "job";

/// A command to run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) program: OsString,
    pub(crate) arguments: Vec<OsString>,
}

/// The first answer is the scratch folder's path and id; each later one is a job's wait status.
pub(crate) type Answer<T> = Result<T, String>;

pub(crate) fn send(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
    pipe.flush()
}

/// The next message, or `None` once the other side has gone.
pub(crate) fn receive<T: DeserializeOwned>(mut pipe: impl BufRead) -> Option<T> {
    let mut line = String::new();
    pipe.read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

/// Serves one benchmark whose scratch folder goes in `parent`.
pub(crate) fn serve(parent: &Path) -> io::Result<()> {
    let session = process::setsid()?;
    process::set_child_subreaper(Some(session))?;
    // A service manager signals every process at once. Handlers, unlike SIG_IGN, are not inherited.
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    // `killall -9 unstall` goes by this name.
    rustix::thread::set_name(c"bench-janitor")?;

    let claim = match Claim::create(parent) {
        Ok(claim) => claim,
        Err(error) => return answer::<OsString>(Err(error)),
    };
    let _ = answer(claim.folder.id().map(|id| (claim.path.as_os_str(), id)));
    while let Some(job) = receive::<Job>(io::stdin().lock()) {
        let started = start(&job, &claim).and_then(|mut child| {
            thread::Builder::new().spawn(move || {
                let status = child.wait();
                end_others(session);
                answer(status.map(ExitStatusExt::into_raw))
            })
        });
        if let Err(error) = started {
            let _ = answer::<i32>(Err(error));
        }
    }
    end_others(session);
    claim.remove()
}

fn answer<T: Serialize>(result: io::Result<T>) -> io::Result<()> {
    let answer: Answer<T> = result.map_err(|error| error.to_string());
    send(io::stdout().lock(), &answer)
}

fn start(job: &Job, claim: &Claim) -> io::Result<Child> {
    let folder = claim.path.join(JOB_FOLDER);
    Command::new(&job.program)
        .args(&job.arguments)
        .current_dir(claim.folder.join(JOB_FOLDER))
        .env("PWD", &folder)
        .env(FOLDER_VARIABLE, &folder)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .process_group(0)
        .spawn()
}

/// Kills and reaps every other process in the janitor's session. All of them descend from a job.
fn end_others(session: Pid) {
    let in_session = |name: &String| {
        let stat = Root::live().text(format!("proc/{}/stat", name.parse::<u32>().ok()?)).ok()?;
        let its_session = stat.rsplit_once(')')?.1.split_whitespace().nth(3)?.parse().ok()?;
        let pid = Pid::from_raw(name.parse().ok()?)?;
        (Pid::from_raw(its_session) == Some(session) && pid != session).then_some(pid)
    };
    for _ in 0..KILL_ROUNDS {
        // Orphans come to the janitor, so having no child means that nothing is left.
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => return,
            }
        }
        let pids = Root::live().names("proc");
        let kill = |pid: &Pid| process::kill_process(*pid, Signal::KILL).is_ok();
        if pids.iter().filter_map(in_session).filter(kill).count() == 0 {
            return;
        }
        thread::sleep(KILL_PAUSE);
    }
}
