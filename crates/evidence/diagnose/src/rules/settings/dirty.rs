//! Dirty limits that are too high for a device, too low for anybody, or not what they seem.

use std::time::Duration;

use unstall_core::file_system::Family;
use unstall_core::{Bytes, Rate};
use unstall_text::{duration, printable};

use super::{Setup, risk, tune};
use crate::Severity::{Critical, Info, Warning};
use crate::limits::policy::{Floor, FloorReason};
use crate::limits::{self, CGROUP_FLOOR, HOST_FLOOR, LONGEST_DRAIN};
use crate::outlook::{Outlook, is_strict, share, stack, thresholds, wrapped_speed};
use crate::phrases::place;
use crate::{Confidence, Finding, SpeedSource};

/// A stall that the kernel reports as a hung task.
const HUNG: Duration = Duration::from_secs(120);
/// A guess has to be far out before it is worth a warning.
const GUESSED_LONG: Duration = Duration::from_secs(60);

pub(super) fn find(setup: &Setup) -> Vec<Finding> {
    let of_host = [too_low(setup), in_container(setup), inverted(setup), beyond_cache(setup)];
    let of_devices = setup.outlooks.iter().flat_map(|it| [too_high(setup, it), cap(setup, it)]);
    of_devices.chain(of_host).flatten().collect()
}

fn too_high(setup: &Setup, outlook: &Outlook) -> Option<Finding> {
    let (backlog, stall, name) = (outlook.backlog?, outlook.stall()?, &*outlook.device.name);
    if !Floor::of([outlook.device]).leaves_room_under(backlog) {
        return None;
    }
    let wrapped = wrapped_speed(outlook.device);
    if let (SpeedSource::Guess(_), Some(bounds)) = (outlook.source, wrapped) {
        return maybe_too_high(setup, outlook, bounds);
    }
    if stall <= LONGEST_DRAIN {
        return None;
    }
    let (severity, confidence, source) = match outlook.source {
        SpeedSource::Guess(_) if stall < GUESSED_LONG => (Info, Confidence::Low, "a guess"),
        SpeedSource::Guess(_) => (Warning, Confidence::Low, "a guess"),
        SpeedSource::Counted if wrapped.is_some() => {
            (Warning, Confidence::Low, "or more: its busy time since boot may have wrapped")
        }
        SpeedSource::Counted => (Warning, Confidence::Medium, "its average since boot"),
        _ => (if stall < HUNG { Warning } else { Critical }, Confidence::High, "as measured"),
    };
    let summary = format!("A sync of {} can take {}", place(setup.timeline, name), duration(stall));
    let reason = format!("{backlog} may pile up, and it writes {} ({source}).", outlook.speed);
    let finding = risk("limit-too-high", severity, summary, reason);
    Some(Finding { confidence, ..finding }.about(Some(name)).advising("Fix", tune(outlook.device)))
}

/// For a device whose speed is only known to lie between `least` and `most`, which are far apart.
fn maybe_too_high(
    setup: &Setup,
    outlook: &Outlook,
    (least, most): (Rate, Rate),
) -> Option<Finding> {
    let (backlog, name) = (outlook.backlog?, &*outlook.device.name);
    if least.time_for(backlog) <= LONGEST_DRAIN {
        return None;
    }
    let (place, shortest) = (place(setup.timeline, name), most.time_for(backlog));
    let summary = match shortest > LONGEST_DRAIN {
        true => format!("A sync of {place} can take {} or more", duration(shortest)),
        false => format!("A sync of {place} may take long, and its speed is unknown"),
    };
    let severity = if outlook.stall()? > LONGEST_DRAIN { Warning } else { Info };
    let reason = format!(
        "{backlog} may pile up, and it writes between {least} and {most}: the kernel's count of its busy time wraps after 49.7 days."
    );
    let finding = Finding {
        confidence: Confidence::Low,
        ..risk("limit-too-high", severity, summary, reason)
    };
    Some(finding.about(Some(name)).advising("Fix", tune(outlook.device)))
}

fn why_floor(Floor { size, reason }: Floor) -> String {
    if reason == FloorReason::Btrfs {
        format!("btrfs holds back 32 MiB of metadata: below {size}, writers can crawl or hang.")
    } else {
        format!("Below {size}, programs that rewrite pages wait for the disk each time.")
    }
}

fn too_low(setup: &Setup) -> Option<Finding> {
    let floor = Floor::of(setup.outlooks.iter().map(|outlook| outlook.device));
    let bytes = setup.number("vm.dirty_bytes");
    let limit = match (bytes, setup.number("vm.dirty_ratio")) {
        (Some(0), Some(0)) => Bytes::ZERO,
        (Some(bytes @ 1..), _) => Bytes(bytes),
        // A small machine has a small limit at the default ratio, and nothing to spare.
        (_, Some(..20)) => thresholds(setup.timeline)?.1,
        _ => return None,
    };
    let fix = match bytes {
        Some(1..) => format!("sudo sysctl vm.dirty_bytes={}", HOST_FLOOR.0),
        _ => "sudo sysctl vm.dirty_ratio=20".to_owned(),
    };
    let can_hang = floor.reason == FloorReason::Btrfs && limit <= limits::FLOOR;
    let severity = if can_hang { Critical } else { Warning };
    (limit < floor.size).then(|| {
        risk(
            "limit-below-floor",
            severity,
            format!("The dirty limit is only {limit}"),
            why_floor(floor),
        )
        .citing_settings(setup.timeline, &["vm.dirty_bytes", "vm.dirty_ratio"])
        .advising("Fix", fix)
    })
}

fn cap(setup: &Setup, outlook: &Outlook) -> Option<Finding> {
    let (device, backlog) = (outlook.device, outlook.backlog?);
    // FUSE starts with a strict cap of 1%, which is nobody's mistake.
    if share(device) >= 1.0 || device.mounts.iter().any(|m| Family::of(&m.fs_type).starts_capped())
    {
        return None;
    }
    let (place, floor) = (place(setup.timeline, &device.name), Floor::of([device]));
    let finding = if !is_strict(device) {
        let reason = format!("Without strict_limit it holds nobody back until {backlog} is dirty.");
        risk("cap-not-strict", Info, format!("The cap on {place} does little"), reason)
    } else if floor.is_breached_by(backlog) {
        let summary = format!("The cap on {place} is only {backlog}");
        risk("cap-below-floor", Warning, summary, why_floor(floor))
    } else {
        return None;
    };
    Some(finding.about(Some(&device.name)).advising("Fix", tune(device)))
}

fn in_container(setup: &Setup) -> Option<Finding> {
    let size = |name| setup.number(name).filter(|n| *n > 0).map(Bytes);
    let (limit, group) = (size("vm.dirty_bytes")?, size("cgroup.least_memory")?);
    let left = limits::in_cgroup(limit, size("memory.dirtyable")?, group);
    // A group this small has no more at the default ratio.
    (left < CGROUP_FLOOR && left < group.scale(0.1)).then(|| {
        let name = printable(setup.text("cgroup.least_name").unwrap_or("a container"));
        let summary = format!("The dirty limit of {limit} shrinks to {left} in {name}");
        let reason = format!("The kernel makes vm.dirty_bytes a fraction of the host's memory, and applies that to the group's {group}.");
        risk("limit-shrinks-in-container", Warning, summary, reason)
            .advising("To do", "Go back to vm.dirty_ratio, and cap slow devices one by one with `unstall tune`.")
    })
}

fn inverted(setup: &Setup) -> Option<Finding> {
    let pair = |unit| {
        let names = [format!("vm.dirty_background_{unit}"), format!("vm.dirty_{unit}")];
        let (background, limit) = (setup.number(&names[0])?, setup.number(&names[1])?);
        (limit > 0 && background >= limit).then(|| {
            let summary = format!("{} is not below {}", names[0], names[1]);
            risk(
                "background-above-limit",
                Info,
                summary,
                "The kernel uses half of the limit instead.",
            )
            .citing_settings(setup.timeline, &[&names[0], &names[1]])
            .advising("Fix", format!("sudo sysctl {}={}", names[0], limit / 2))
        })
    };
    pair("bytes").or_else(|| pair("ratio"))
}

fn beyond_cache(setup: &Setup) -> Option<Finding> {
    let cache = setup.controller.cache?;
    let (background, limit) = thresholds(setup.timeline)?;
    let name = setup.controller.device.as_deref();
    let is_behind = |it: &&Outlook| {
        name.is_none_or(|name| {
            stack(&setup.timeline.machine, it.device).iter().any(|d| *d.name == *name)
        })
    };
    let backlog = setup.outlooks.iter().filter(is_behind).filter_map(|it| it.backlog).max();
    let burst = background.min(backlog.unwrap_or(limit));
    (burst > cache).then(|| {
        let summary = format!("A burst of {burst} overflows the controller's cache of {cache}");
        let reason = "That much may be dirty before write-back starts. Once the cache is full, each commit waits for the disks.";
        risk("controller-cache-overrun", Warning, summary, reason)
            .about(name)
            .advising("Fix", format!("sudo sysctl vm.dirty_background_bytes={}", cache.0.div_ceil(2)))
    })
}
