//! The flusher's timers, overcommit and the CPU governor.

use std::time::Duration;

use unstall_core::Bytes;
use unstall_text::duration;

use super::{Setup, risk};
use crate::Finding;
use crate::Severity::{Info, Warning};

const EXPIRE: &str = "vm.dirty_expire_centisecs";
const WAKE: &str = "vm.dirty_writeback_centisecs";
const AGE_MAX: Duration = Duration::from_secs(120);
const AGE_MIN: Duration = Duration::from_secs(1);

pub(super) fn find(setup: &Setup) -> Vec<Finding> {
    [timers(setup), overcommit(setup), governor(setup)].into_iter().flatten().collect()
}

fn timers(setup: &Setup) -> Option<Finding> {
    let (expire, wake) = (setup.number(EXPIRE), setup.number(WAKE));
    let centiseconds = expire.unwrap_or(0).saturating_add(wake.unwrap_or(0));
    let age = Duration::from_millis(centiseconds.saturating_mul(10));
    let finding = if wake == Some(0) {
        let reason = format!(
            "{WAKE} is 0, so data below the background threshold can stay unwritten until a sync."
        );
        risk("flusher-off", Warning, "Old dirty data is never written for its age".into(), reason)
    } else if age > AGE_MAX {
        let summary = format!("Data may stay unwritten for {}", duration(age));
        risk(
            "expiry-long",
            Info,
            summary,
            "A crash loses that much work, and a sync finds more to do.",
        )
    } else if age < AGE_MIN && expire.and(wake).is_some() {
        let summary = format!("Data is written within {} of each change", duration(age));
        risk(
            "expiry-short",
            Info,
            summary,
            "Rewritten pages and short-lived files reach the disk each time.",
        )
    } else {
        return None;
    };
    let fix = format!("sudo sysctl {EXPIRE}=3000 {WAKE}=500");
    Some(finding.citing_settings(setup.timeline, &[EXPIRE, WAKE]).advising("Fix", fix))
}

fn overcommit(setup: &Setup) -> Option<Finding> {
    let (mode, ratio) =
        (setup.number("vm.overcommit_memory"), setup.number("vm.overcommit_ratio")?);
    let is_in_bytes = setup.number("vm.overcommit_kbytes").is_some_and(|kib| kib > 0);
    let allowed = setup.number("memory.commit_limit").map(Bytes).zip(setup.timeline.machine.memory);
    let is_tight = allowed.map_or(ratio < 50, |(allowed, all)| allowed < all.scale(0.6));
    // With huge pages set aside, a high ratio gives a low limit too, and rightly so.
    let is_tight = is_tight && !is_in_bytes && ratio < 80;
    let finding = if mode == Some(2) && is_tight {
        let room = allowed
            .map_or(format!("swap plus {ratio}% of memory"), |(it, all)| format!("{it} of {all}"));
        let summary = format!("Programs may reserve only {room}");
        risk(
            "overcommit-starves",
            Warning,
            summary,
            "In mode 2, allocations beyond that fail even though memory is free.",
        )
        .advising("Fix", "sudo sysctl vm.overcommit_ratio=80")
    } else if mode != Some(2) && ratio == 2 {
        let summary = "vm.overcommit_ratio = 2 looks like a slip for vm.overcommit_memory = 2";
        risk(
            "overcommit-mixed-up",
            Info,
            summary.into(),
            "The ratio counts only in mode 2, where 2% would starve every program.",
        )
        .advising("Fix", "sudo sysctl vm.overcommit_ratio=50")
    } else {
        return None;
    };
    Some(finding.citing_settings(setup.timeline, &["vm.overcommit_memory", "vm.overcommit_ratio"]))
}

fn governor(setup: &Setup) -> Option<Finding> {
    let name = setup.text("cpufreq.governor")?;
    // With these drivers, `powersave` follows the load.
    let is_scaling = |driver: &str| ["intel_pstate", "amd-pstate-epp"].contains(&driver);
    let (severity, reason) = match name {
        "powersave" if !is_scaling(setup.text("cpufreq.driver")?) => {
            (Warning, "With this driver it holds the processors at their lowest frequency.")
        }
        "conservative" => {
            (Info, "It takes waiting for a disk for idleness, and speeds up only in steps.")
        }
        "ondemand" if setup.number("cpufreq.io_is_busy") == Some(0) => {
            (Info, "With io_is_busy at 0, it takes waiting for a disk for idleness.")
        }
        _ => return None,
    };
    let summary = format!("The CPU governor {name} can hold back a busy copy");
    Some(
        risk("slow-governor", severity, summary, reason)
            .advising("Fix", "sudo cpupower frequency-set -g performance"),
    )
}
