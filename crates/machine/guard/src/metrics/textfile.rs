//! The file for node_exporter. Its disk may be the stalled one, so a thread of its own writes it.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::Latest;

/// The least time between two writes.
const PERIOD: Duration = Duration::from_secs(10);

/// Keeps the file current until it is dropped. The file stays, and its timestamp shows its age.
#[derive(Debug)]
pub(super) struct Textfile {
    wake: SyncSender<()>,
    warnings: Receiver<String>,
}

impl Textfile {
    pub fn start(path: PathBuf, latest: Latest) -> anyhow::Result<Self> {
        let failure = format!("cannot write metrics to {path:?}");
        check(&path).context(failure.clone())?;
        let (wake, woken) = mpsc::sync_channel(1);
        let (warn, warnings) = mpsc::sync_channel(1);
        thread::Builder::new().name("textfile".into()).spawn(move || {
            let mut was_failing = false;
            while woken.recv().is_ok() {
                let result = latest.render().map_or(Ok(()), |page| replace(&path, &page));
                if let (Err(error), false) = (&result, was_failing) {
                    let _ = warn.try_send(format!("{failure}: {error}"));
                }
                was_failing = result.is_err();
                thread::sleep(PERIOD);
            }
        })?;
        Ok(Self { wake, warnings })
    }

    pub fn wake(&self) {
        // If the channel is full, a write is due already.
        let _ = self.wake.try_send(());
    }

    pub fn take_warning(&self) -> Option<String> {
        self.warnings.try_recv().ok()
    }
}

fn check(path: &Path) -> anyhow::Result<()> {
    ensure!(
        path.extension().is_some_and(|extension| extension == "prom"),
        "node_exporter reads only files whose names end in .prom"
    );
    let is_replaceable = fs::symlink_metadata(path).map_or(true, |status| status.is_file());
    ensure!(is_replaceable, "it is not a regular file");
    let (draft, _) = draft(path)?;
    Ok(fs::remove_file(draft)?)
}

/// A new file beside `path`, under a name that node_exporter ignores.
fn draft(path: &Path) -> io::Result<(PathBuf, fs::File)> {
    let draft = path.with_extension("prom.unstall-new");
    // Others may write in this folder: a link left under this name must not be followed.
    let _ = fs::remove_file(&draft);
    let file = fs::File::create_new(&draft)?;
    Ok((draft, file))
}

/// A reader sees the old page or the new one, whole.
pub(super) fn replace(path: &Path, page: &str) -> io::Result<()> {
    let (draft, mut file) = draft(path)?;
    // node_exporter runs as another user, whatever guard's umask.
    file.set_permissions(Permissions::from_mode(0o644))
        .and_then(|()| file.write_all(page.as_bytes()))
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}
