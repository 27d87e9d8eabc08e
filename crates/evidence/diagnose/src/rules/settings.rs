//! The rules on how a machine is set. They tell of risks, so they have no part in the verdict.

mod boot_order;
mod dirty;
mod files;
mod geometry;
mod host;
mod mounts;
mod nfs;
mod queue;

use std::cmp::Reverse;

use unstall_text::shell_words;
use unstall_timeline::{DeviceInfo, System, Timeline};

pub use self::nfs::nfs_mount_risks;
use crate::outlook::{Outlook, number, outlooks_with};
use crate::{Cause, Confidence, Facts, Finding, RaidController, Severity, Stripe};

/// What these rules read.
struct Setup<'a> {
    timeline: &'a Timeline,
    controller: &'a RaidController,
    outlooks: Vec<Outlook<'a>>,
}

impl Setup<'_> {
    fn stripe_beneath(&self, device: &DeviceInfo) -> Option<Stripe> {
        Stripe::beneath(&self.timeline.machine, self.controller, device)
    }

    fn number(&self, name: &str) -> Option<u64> {
        number(&self.timeline.machine.settings, name)
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.timeline.machine.settings.get(name).map(String::as_str)
    }
}

/// Worst first.
pub(crate) fn find(timeline: &Timeline, facts: &Facts) -> Vec<Finding> {
    if timeline.system == Some(System::FreeBsd) {
        return Vec::new();
    }
    let setup =
        Setup { timeline, controller: &facts.controller, outlooks: outlooks_with(timeline, facts) };
    let rules = [
        dirty::find,
        files::find,
        mounts::find,
        nfs::find,
        geometry::find,
        queue::find,
        host::find,
    ];
    let mut findings: Vec<_> = rules.iter().flat_map(|rule| rule(&setup)).collect();
    findings.extend(super::postgres::settings::find(timeline));
    findings.sort_by_key(|finding| Reverse(finding.severity));
    findings
}

fn risk(
    id: &'static str,
    severity: Severity,
    summary: String,
    reason: impl Into<String>,
) -> Finding {
    Finding::stating(id, (severity, Cause::None, Confidence::High), summary)
        .citing(None, reason.into())
}

/// The command that applies the right settings of a mounted device.
fn tune(device: &DeviceInfo) -> String {
    let mount = device.mounts.iter().find(|mount| !mount.options.contains(&"ro".into()));
    format!("sudo unstall tune {} --apply", shell_words(mount.map(|mount| &mount.point)))
}
