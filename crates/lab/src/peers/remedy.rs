//! The ways of running a job that are compared.

use std::env;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use unstall_bench::{Arm, Helper};

use super::jobs::{Input, Job};

/// The strict cap, as time at the disk's sustained speed.
pub(super) const CAP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Remedy {
    Stock,
    Ionice,
    Nocache,
    Direct,
    Cap,
    Tune,
    Guard,
    #[value(alias = "paced")]
    Unstall,
}

impl Remedy {
    pub fn label(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::Ionice => "`ionice -c3`",
            Self::Nocache => "nocache",
            Self::Direct => "O_DIRECT, 256 KiB blocks",
            Self::Cap => "the kernel's cap, at 1 s",
            Self::Tune => "`unstall tune`",
            Self::Guard => "`unstall guard`",
            Self::Unstall => "`unstall run`",
        }
    }

    /// Whether it can be tried. The settings of a disk that the lab did not make are left alone.
    pub fn applies(self, job: &Job, modelled: bool) -> bool {
        match self {
            _ if job.setup.is_some() && !modelled => false,
            Self::Direct => job.direct.is_some(),
            Self::Cap | Self::Tune | Self::Guard => modelled,
            _ => true,
        }
    }

    /// The program that it needs, if that is not installed.
    pub fn missing_program(self) -> Option<&'static str> {
        let program = *self.prefix().first()?;
        let path = env::var_os("PATH").unwrap_or_default();
        (!env::split_paths(&path).any(|folder| folder.join(program).is_file())).then_some(program)
    }

    pub fn arm(self, unstall: &Helper, flags: &[String]) -> Result<Arm> {
        match self {
            Self::Unstall => Arm::paced(unstall, flags),
            _ => Ok(Arm::new(self.prefix())),
        }
    }

    /// For a job that wraps its programs itself: an arm that tells it with what, in `$RUN`.
    pub fn arm_within(self, unstall: &Helper, flags: &[String]) -> Arm {
        let words = match self {
            Self::Unstall => format!("{} run --quiet {} --", unstall.0.display(), flags.join(" ")),
            _ => self.prefix().join(" "),
        };
        Arm::new(["env".into(), format!("RUN={words}")])
    }

    pub fn command(self, job: &Job, input: &Input) -> Vec<OsString> {
        job.direct.filter(|_| self == Self::Direct).unwrap_or(job.command)(input)
    }

    fn prefix(self) -> &'static [&'static str] {
        match self {
            Self::Ionice => &["ionice", "-c3"],
            Self::Nocache => &["nocache"],
            _ => &[],
        }
    }
}
