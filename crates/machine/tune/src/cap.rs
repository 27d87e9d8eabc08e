//! The cap on one device's backlog.

use unstall_core::Bytes;
use unstall_diagnose::limits::policy::{Floor, FloorReason, is_worthwhile};
use unstall_settings::{Change, Key};
use unstall_text::{duration, printable, shell_words};
use unstall_timeline::DeviceKind;

use crate::advice::{TOLERANCE, is_near, whole_mib};
use crate::{Advice, Goal, Site};

const COST: &str = "writers wait for the disk sooner, so rewriting a file or a large temporary \
    one can take several times as long";

/// `limit` is the host's, once the advice is followed.
pub(crate) fn advise(site: &Site, goal: &Goal, limit: Bytes, advice: &mut Advice) {
    let bdi = &site.bdi;
    let (policy, floor) = (goal.policy(), floor(site));
    let wanted = whole_mib(policy.cap(floor.size));
    let work = |size| duration(goal.speed.time_for(size));
    let change = |path: &str, now: Option<u64>, proposed: u64, why: &str, cost: &str| Change {
        key: Key::Device {
            identity: bdi.identity.clone(),
            name: bdi.name.clone(),
            path: path.into(),
        },
        now: now.map(|now| now.to_string()).unwrap_or_default(),
        proposed: proposed.to_string(),
        why: why.into(),
        cost: cost.into(),
    };
    let needless = policy.tolerates(limit) || !is_worthwhile(wanted, limit);

    if let Some(names) = site.bdi_candidates().filter(|_| can_cap_by_hand(site) && !needless) {
        advice.notes.push(by_hand(names, wanted));
    }
    let (Some(strict), Some(max_bytes)) = (bdi.strict, bdi.max_bytes) else {
        if goal.host && !needless && bdi.max_ratio.is_some() {
            let percent = wanted.0.saturating_mul(100).div_ceil(limit.0.max(1));
            let due = bdi.max_ratio > Some(percent + percent / 2);
            let why =
                "this device is slowed from half of the host's limit, leaving room for others";
            advice.add(due, change("bdi/max_ratio", bdi.max_ratio, percent, why, COST));
        }
        return;
    };
    // The kernel keeps the cap as a share, so it moves with the host's limit.
    let cap = max_bytes.scale(limit.0 as f64 / site.memory.limit.0.max(1) as f64);
    let now = if strict { cap } else { limit };
    let on_target = strict && is_near(now, wanted) && !floor.needs_reset(now);
    if site.device.kind == DeviceKind::Fuse && strict && now <= wanted.scale(TOLERANCE) {
        // That cap also protects the host from a server that never answers, so it is not raised.
        advice.notes.push(format!("FUSE already caps the backlog at {now}."));
        return;
    }
    if needless && !on_target {
        if now < wanted && strict && bdi.max_ratio < Some(100) {
            let why = format!("the cap of {now} blocks writers after only {} of work", work(now));
            let cost = "a crash can lose more unsynced data";
            advice.add(true, change("bdi/max_ratio", bdi.max_ratio, 100, &why, cost));
        } else {
            let note = format!("No cap is needed: at most {now} piles up, {} of work.", work(now));
            advice.notes.push(note);
        }
        return;
    }
    if floor.size > policy.target() {
        let reason = match floor.reason {
            FloorReason::Rewrites => "less slows ordinary work badly".into(),
            FloorReason::Btrfs => "btrfs can hang under less".into(),
            FloorReason::Cgroup(size) => {
                format!("a container of {size} writes here, and gets only a part of it")
            }
        };
        advice.notes.push(format!("The cap stays at {wanted} or more, because {reason}."));
    }
    let why = format!("at most {} of work piles up", work(wanted));
    let why = if on_target { why } else { format!("{why}, instead of {}", work(now)) };
    // Written again whenever the host's limit moves, since only then does the share stay right.
    let due = !on_target || (limit != site.memory.limit && wanted < limit);
    if due || !needless {
        advice.add(due, change("bdi/max_bytes", Some(max_bytes.0), wanted.0, &why, COST));
        let why = "the cap holds even while the host is far from its own limit";
        let cost = "a copy starts slowly on a device that has been idle";
        advice.add(!strict, change("bdi/strict_limit", Some(strict.into()), 1, why, cost));
    }
}

/// Whether the mount has one of several backing devices, each of which takes a strict cap.
pub(crate) fn can_cap_by_hand(site: &Site) -> bool {
    site.bdi_candidates().is_some() && site.device.settings.contains_key("bdi/strict_limit")
}

/// How to cap all of `names`. The plan does not, since the others may lead to faster servers.
fn by_hand(names: &str, cap: Bytes) -> String {
    let write = |value: u64, file: &str| {
        let paths = names.split(' ').map(|name| format!("/sys/class/bdi/{name}/{file}"));
        format!("echo {value} | sudo tee {}", shell_words(paths))
    };
    format!(
        "The cap is left alone: Linux does not say which of {} belongs to this mount. To cap each \
         at {cap} until it is unmounted: {} && {}",
        printable(names.replace(' ', ", ")),
        write(cap.0, "max_bytes"),
        write(1, "strict_limit"),
    )
}

/// The least cap for this device.
pub(crate) fn floor(site: &Site) -> Floor {
    Floor::of([&site.device]).with_cgroup(site.memory.dirtyable, site.memory.cgroup_on_device)
}
