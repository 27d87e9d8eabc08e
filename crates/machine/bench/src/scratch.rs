//! A folder that disappears with the benchmark, and running jobs in it through the janitor.

use std::ffi::OsString;
use std::fs;
use std::io::BufReader;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, ExitStatus, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use unstall_text::{printable, shell_words};

use crate::janitor::{self, Answer, JOB_FOLDER, Job};
use crate::leftovers::{self, Claim, Held};
use crate::{Helper, Target};

/// The environment variable that gives a job the path of its working folder.
pub const FOLDER_VARIABLE: &str = "UNSTALL_BENCH_DIR";

/// A folder on the disk under test. It is removed on drop, or when this process dies.
pub struct Scratch {
    // Declared first, so closed first: an open folder would keep the file system busy.
    pub(crate) handle: Held,
    path: PathBuf,
    janitor: Janitor,
}

impl Scratch {
    /// Creates a folder in `target`, with a janitor from `helper`.
    pub fn create(target: &Target, helper: &Helper) -> Result<Self> {
        let mut janitor = Janitor::start(helper, target.path())?;
        let (path, id): (OsString, (u64, u64)) = janitor
            .answer()
            .with_context(|| format!("cannot create a folder in {}", printable(target.path())))?;
        let path = PathBuf::from(path);
        janitor.folder = Some(path.clone());
        let handle = Held::open(&path).context("cannot open the scratch folder")?;
        ensure!(handle.id()? == id, leftovers::swapped());
        Ok(Self { handle, path, janitor })
    }

    /// The folder. Files put directly in it stay from one job to the next.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The subfolder in which jobs run.
    pub(crate) fn job_folder(&self) -> PathBuf {
        self.handle.join(JOB_FOLDER)
    }

    /// Empties the job folder, and waits until the file system has nothing left to write.
    pub(crate) fn reset(&self) -> Result<()> {
        let folder = self.job_folder();
        leftovers::remove_tree(&folder)
            .and_then(|()| fs::create_dir(&folder))
            .with_context(|| format!("cannot empty {}", printable(self.path.join(JOB_FOLDER))))?;
        self.sync()
    }

    pub(crate) fn sync(&self) -> Result<()> {
        rustix::fs::syncfs(&self.handle.0).context("the disk could not write its backlog")
    }

    /// Runs `command` in the job folder. Anything but success is an error.
    pub(crate) fn run(&mut self, command: &[OsString]) -> Result<()> {
        let (program, arguments) = command.split_first().context("the command is empty")?;
        let job = Job { program: program.clone(), arguments: arguments.to_vec() };
        // A dead janitor shows as a missing answer. Its broken pipe must not pass for stdout's.
        if let Some(pipe) = &self.janitor.process.stdin {
            let _ = janitor::send(pipe, &job);
        }
        let status = self.janitor.answer().map(ExitStatus::from_raw);
        let status = status.with_context(|| format!("cannot run {}", printable(program)))?;
        ensure!(status.success(), "{} failed ({status})", shell_words(command));
        Ok(())
    }
}

struct Janitor {
    process: Child,
    answers: BufReader<ChildStdout>,
    folder: Option<PathBuf>,
}

impl Janitor {
    fn start(helper: &Helper, parent: &Path) -> Result<Self> {
        let mut command = helper.janitor(parent);
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process =
            process.with_context(|| format!("cannot run {}", printable(&helper.0)))?;
        let answers = BufReader::new(process.stdout.take().context("the janitor has no pipe")?);
        Ok(Self { process, answers, folder: None })
    }

    fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        let answer: Option<Answer<T>> = janitor::receive(&mut self.answers);
        answer.context("the janitor process has died")?.map_err(|message| anyhow!(message))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes its stdin, which tells it to clean up. If it was killed, do that here.
        let _ = self.process.wait();
        if let Some(claim) = self.folder.take().and_then(Claim::abandoned) {
            let _ = claim.remove();
        }
    }
}
