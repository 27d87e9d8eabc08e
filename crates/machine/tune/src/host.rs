//! The host's limits: lowered for a slow device, and raised where they block writers needlessly.

use unstall_core::Bytes;
use unstall_diagnose::limits::policy::Floor;
use unstall_settings::{Change, Key};
use unstall_text::{duration, printable};
use unstall_timeline::{DeviceInfo, DeviceKind};

use crate::advice::{TOLERANCE, is_near, whole_mib};
use crate::{Advice, Goal, Site};

/// The kernel's own share of memory. Only a backlog that was asked for is a reason to exceed it.
const SHARE_USUAL: f64 = 0.2;
/// More than this leaves too little memory that can be reclaimed at once.
const SHARE_MAX: f64 = 0.4;
const BACKGROUND_MIN: Bytes = Bytes::mib(8);

/// Returns the limit that holds once the advice is followed.
pub(crate) fn advise(site: &Site, goal: &Goal, advice: &mut Advice) -> Bytes {
    let memory = site.memory;
    let now = memory.limit;
    let most = memory.dirtyable.scale(SHARE_MAX);
    let floor = Floor::of(&site.machine.devices);
    let share = if goal.backlog.is_some() { SHARE_MAX } else { SHARE_USUAL };
    let needed = goal.policy().target().min(memory.dirtyable.scale(share));
    let least = floor.with_cgroup(memory.dirtyable, memory.cgroup_on_host).for_host();
    let wanted = whole_mib(needed.max(least).min(most).max(BACKGROUND_MIN));

    let too_low = now < floor.size.min(most) || now.scale(TOLERANCE) < needed;
    let too_high = now > wanted.scale(TOLERANCE) && !goal.policy().tolerates(now);
    let work = |size| duration(goal.speed.time_for(size));
    if !goal.host {
        if too_low {
            advice.notes.push(format!(
                "The host's limit of {now} is too low: it blocks writers after {} of this \
                 device's work. Add --host to raise it.",
                work(now)
            ));
        } else if too_high && site.bdi.strict.is_none() && !crate::cap::can_cap_by_hand(site) {
            advice.notes.push(format!(
                "This kernel cannot cap one device (Linux 6.2 can), so {} of work may still pile \
                 up. Add --host to lower the limit for all devices.",
                work(now)
            ));
        }
        return now;
    }

    let due = too_low || too_high;
    let limit = if due { wanted } else { now };
    let (background, starts_late) = (background(goal, limit), starts_late(site, goal, limit));
    let mut set = |name: &str, due: bool, value: Bytes, why: String, cost: &str| {
        let now = site.machine.settings.get(name).cloned().unwrap_or_default();
        // A size of zero means that the ratio is in force, and cannot be written.
        if due || now.parse().is_ok_and(|now| is_near(Bytes(now), value)) {
            let (key, proposed) = (Key::Sysctl(name.into()), value.0.to_string());
            advice.add(due, Change { key, now, proposed, why, cost: cost.into() });
        }
    };
    let (why, cost) = if too_low {
        let why = format!("writers are blocked at {now}, after only {} of work", work(now));
        (why, "a crash can lose more unsynced data, and slower devices can pile up more")
    } else {
        let why = format!("the host lets {} of work pile up, down from {}", work(limit), work(now));
        (why, "every device shares this limit, faster ones too, and containers get a part of it")
    };
    set("vm.dirty_bytes", due, wanted, why, cost);
    let why = format!("write-back starts at {background}, well before writers are blocked");
    let cost = "short-lived files reach the disk more often";
    set("vm.dirty_background_bytes", due || starts_late, background, why, cost);
    if limit < now {
        let others = site.machine.devices.iter().filter(|it| it.name != site.device.name);
        advice.notes.extend(others.filter_map(|device| squeezed_cap(device, limit)));
    }
    limit
}

/// A warning, if the strict cap of `device` is too small a share of the lower `limit`.
fn squeezed_cap(device: &DeviceInfo, limit: Bytes) -> Option<String> {
    let number = |name| device.settings.get(name)?.parse::<u64>().ok();
    let cap = limit.scale(number("bdi/max_ratio_fine")? as f64 / 1e6);
    // FUSE starts with a small strict cap, which nobody has chosen.
    let is_chosen = number("bdi/strict_limit")? == 1 && device.kind != DeviceKind::Fuse;
    (is_chosen && Floor::of([device]).is_breached_by(cap)).then(|| {
        format!(
            "The cap on {} is a share of the host's limit, and falls to {cap} with it. unstall \
             corrects its own caps; set any other again afterwards.",
            printable(&*device.name)
        )
    })
}

/// Where write-back should start under `limit`.
fn background(goal: &Goal, limit: Bytes) -> Bytes {
    let size = goal.policy().target().scale(0.5).max(BACKGROUND_MIN).min(limit.scale(0.25));
    whole_mib(size.max(Bytes(1)))
}

/// Whether it starts much later than that. Even a fast disk must not idle while NFS clients send,
/// since they stop for the whole of the flush.
pub(crate) fn starts_late(site: &Site, goal: &Goal, limit: Bytes) -> bool {
    site.memory.background > background(goal, limit).scale(TOLERANCE)
        && (site.is_exported() || !goal.policy().tolerates(limit))
}
