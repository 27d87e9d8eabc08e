//! Lines of sysctl.d that do not do what they say.
//!
//! The settings `sysctl.d/N` hold them in the order in which they are applied, as `KEY VALUE PLACE`.

use std::collections::BTreeMap;

use unstall_text::printable;

use super::{Setup, boot_order, risk};
use crate::Finding;
use crate::Severity::{Info, Warning};

struct Line<'a> {
    key: &'a str,
    value: &'a str,
    place: &'a str,
}

impl Line<'_> {
    fn number(&self) -> Option<u64> {
        match self.value.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16).ok(),
            None => {
                u64::from_str_radix(self.value, if self.value.starts_with('0') { 8 } else { 10 })
                    .ok()
            }
        }
    }

    fn is_refused(&self) -> bool {
        let range = match self.key {
            "vm.dirty_bytes" => 8192..=u64::MAX,
            "vm.dirty_background_bytes" => 1..=u64::MAX,
            "vm.dirty_ratio" | "vm.dirty_background_ratio" => 0..=100,
            "vm.overcommit_memory" => 0..=2,
            _ => 0..=u64::MAX,
        };
        self.number().is_none_or(|number| !range.contains(&number))
    }

    fn told(&self) -> String {
        printable(format!("{} = {} ({})", self.key, self.value, self.place))
    }
}

pub(super) fn find(setup: &Setup) -> Vec<Finding> {
    let settings = setup.timeline.machine.settings.iter();
    let lines =
        settings.filter(|(name, _)| name.starts_with("sysctl.d/")).filter_map(|(_, line)| {
            let mut words = line.splitn(3, ' ');
            Some(Line { key: words.next()?, value: words.next()?, place: words.next()? })
        });
    // A ratio and its partner in bytes are one setting.
    let mut by_setting = BTreeMap::<_, Vec<_>>::new();
    let mut findings = Vec::new();
    for line in lines {
        if line.is_refused() {
            let reason =
                "The value is out of range or not a plain number, so the setting stays as it was.";
            let finding = risk(
                "sysctl-refused",
                Warning,
                format!("The kernel refuses {}", line.told()),
                reason,
            );
            findings.push(finding.advising("To do", "Correct the line or remove it."));
            continue;
        }
        let stem =
            ["_ratio", "_bytes", "_kbytes"].iter().find_map(|unit| line.key.strip_suffix(unit));
        let lines: &mut Vec<Line> = by_setting.entry(stem.unwrap_or(line.key)).or_default();
        // The kernel passes over a dirty_ratio of 0 that is 0 already.
        let is_idle = line.key == "vm.dirty_ratio"
            && line.number() == Some(0)
            && lines.last().is_some_and(|last| last.key == "vm.dirty_bytes");
        lines.extend((!is_idle).then_some(line));
    }
    for (last, earlier) in by_setting.values().filter_map(|lines| lines.split_last()) {
        findings.extend(beaten(last, earlier));
        findings.extend(not_in_effect(setup, last));
        if let Some(value) = last.number() {
            findings.extend(boot_order::find(setup, last.key, value, &last.told()));
        }
    }
    findings
}

fn beaten(last: &Line, earlier: &[Line]) -> Option<Finding> {
    // Overriding what a package ships is what /etc is for.
    let is_meant = |line: &Line| !line.place.starts_with("/etc") && last.place.starts_with("/etc");
    let differs = |line: &Line| (line.key, line.number()) != (last.key, last.number());
    let is_blank = |line: &Line| line.key != last.key && line.number() == Some(0);
    let loser = earlier.iter().rev().find(|it| differs(it) && !is_meant(it) && !is_blank(it))?;
    let (id, reason) = if loser.key == last.key {
        (
            "sysctl-overridden",
            "Files apply in the order of their names, whatever their folder, and the last line wins.",
        )
    } else {
        (
            "sysctl-contradiction",
            "Setting a ratio clears its partner in bytes, and the other way round.",
        )
    };
    let summary = format!("{} is undone by {}", loser.told(), last.told());
    Some(
        risk(id, Warning, summary, reason)
            .advising("To do", "Keep the line that you mean, and remove the other."),
    )
}

fn not_in_effect(setup: &Setup, line: &Line) -> Option<Finding> {
    let now = setup.number(line.key).filter(|now| Some(*now) != line.number())?;
    let reason = if line.place.starts_with("/etc/sysctl.conf:") {
        "systemd reads that file at boot only through a link in /etc/sysctl.d, and there is none."
    } else {
        "Either the file is newer than this boot, or something such as tuned has changed the value since."
    };
    let summary = format!("{} is not in effect: it is {now}", line.told());
    Some(
        risk("sysctl-not-in-effect", Info, summary, reason)
            .advising("To apply", "sudo sysctl --system"),
    )
}
