//! One way of running a job: a name and a command prefix.

use std::ffi::OsString;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{Helper, MemoryFile};

/// A way of running a job, to compare with others.
#[derive(Debug)]
pub struct Arm {
    prefix: Vec<OsString>,
    report: Option<MemoryFile>,
}

impl Arm {
    /// The job with `prefix` in front of it.
    pub fn new<S: Into<OsString>>(prefix: impl IntoIterator<Item = S>) -> Self {
        Self { prefix: prefix.into_iter().map(Into::into).collect(), report: None }
    }

    /// The job alone.
    pub fn stock() -> Self {
        Self::new::<OsString>([])
    }

    /// The job under `unstall run` with `flags`.
    pub fn paced(unstall: &Helper, flags: &[String]) -> Result<Self> {
        let report = MemoryFile::create().context("cannot create a file for the pacer's report")?;
        let mut prefix = vec![unstall.0.clone().into(), "run".into(), "--quiet".into()];
        prefix.extend(["--report".into(), report.path.clone().into()]);
        prefix.extend(flags.iter().map(OsString::from).chain(["--".into()]));
        Ok(Self { prefix, report: Some(report) })
    }

    /// The command line that runs `job` this way.
    pub fn command(&self, job: &[OsString]) -> Vec<OsString> {
        [&self.prefix, job].concat()
    }

    /// The report of the run that just ended, if this arm writes one.
    pub fn take_report(&self) -> Result<Option<PacerReport>> {
        let Some(report) = &self.report else { return Ok(None) };
        let text = fs::read(&report.path)?;
        report.file.set_len(0)?;
        serde_json::from_slice(&text).map(Some).context("cannot read the pacer's report")
    }
}

/// What `unstall run --report` says about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PacerReport {
    /// How long it went on writing after the command had ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_s: Option<f64>,
    /// Its own CPU time, without the command's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_s: Option<f64>,
    /// Its largest resident size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resident_bytes_max: Option<u64>,
    /// The devices on which it saw writes.
    #[serde(default)]
    pub devices: Vec<PacedDevice>,
}

impl PacerReport {
    pub(crate) fn drain(&self) -> Duration {
        self.drain_s.and_then(|s| Duration::try_from_secs_f64(s).ok()).unwrap_or_default()
    }
}

/// One device in a [`PacerReport`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PacedDevice {
    /// The kernel's name for it.
    pub name: String,
    /// The window that the pacer ended with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_bytes: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_written_by_path_and_read_once() {
        let arm = Arm::paced(&Helper("/bin/unstall".into()), &["--no-wait".into()]).unwrap();
        let mut command = arm.command(&["true".into()]);
        let path = command.remove(4);
        assert_eq!(
            command,
            ["/bin/unstall", "run", "--quiet", "--report", "--no-wait", "--", "true"]
        );
        fs::write(path, r#"{"schema":1,"drain_s":1.5,"devices":[{"name":"sdb","x":1}]}"#).unwrap();
        let report = arm.take_report().unwrap().unwrap();
        assert_eq!((report.drain(), report.cpu_s), (Duration::from_millis(1500), None));
        assert!(arm.take_report().is_err());
    }
}
