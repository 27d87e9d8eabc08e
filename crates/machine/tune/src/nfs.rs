//! What NFS adds to a plan: a server that flushes as data arrives, and buffers for a long link.
//!
//! Mount options and exports are only remarked on. They live in files that are not unstall's.

use unstall_diagnose::{Buffer, Link, nfs_mount_risks};
use unstall_settings::{Change, Key};
use unstall_text::{duration, printable};

use crate::{Advice, Goal, Site};

/// The flusher's timers on a server, in hundredths of a second.
const TIMERS: [(&str, u64, &str, &str); 2] = [
    (
        "vm.dirty_expire_centisecs",
        300,
        "what a slow client sends is written after 3 s, ahead of its COMMIT",
        "short-lived files and rewritten pages reach the disk more often, on every device",
    ),
    (
        "vm.dirty_writeback_centisecs",
        100,
        "the flusher looks for such data every second",
        "more wake-ups while anything is dirty",
    ),
];

pub(crate) fn advise(site: &Site, goal: &Goal, advice: &mut Advice) {
    if site.is_exported() {
        server(site, goal, advice);
    }
    if let Some(link) = Link::of(&site.machine, &site.device, goal.speed) {
        buffers(&link, goal, advice);
    }
    for risk in nfs_mount_risks(&site.device) {
        let reasons = risk.evidence.iter().map(|it| &*it.text);
        let rest: Vec<_> = reasons.chain(risk.advice.iter().map(|it| &*it.text)).collect();
        advice.notes.push(format!("{}. {}", risk.summary, rest.join(" ")));
    }
}

fn server(site: &Site, goal: &Goal, advice: &mut Advice) {
    if let Some(path) = site.device.settings.get("nfs/async") {
        advice.notes.push(format!(
            "{} is exported with async: if this server crashes, clients lose what they have \
             synced. Change it to sync.",
            printable(path)
        ));
    }
    let mut is_late = false;
    for (name, wanted, why, cost) in TIMERS {
        let now = site.machine.settings.get(name).and_then(|now| now.parse::<u64>().ok());
        let Some(now) = now else { continue };
        // A flusher with no interval never wakes.
        let due = now > 2 * wanted || (now == 0 && name == TIMERS[1].0);
        is_late |= due;
        if goal.host {
            let (key, now, proposed) =
                (Key::Sysctl(name.into()), now.to_string(), wanted.to_string());
            advice.add(due, Change { key, now, proposed, why: why.into(), cost: cost.into() });
        }
    }
    if !goal.host && (is_late || crate::host::starts_late(site, goal, site.memory.limit)) {
        advice.notes.push(
            "NFS clients write here, and each COMMIT waits for whatever is still unwritten. Add \
             --host to have the server flush as data arrives."
                .into(),
        );
    }
}

fn buffers(link: &Link, goal: &Goal, advice: &mut Advice) {
    let flight = format!(
        "{} is under way on a connection, at a round trip of {}",
        link.in_flight,
        duration(link.round_trip)
    );
    // A buffer that is no larger than this link asks for may be one that an earlier run raised.
    let needed = |it: &&Buffer| it.is_short || it.largest() == link.wanted;
    for buffer in link.buffers.iter().filter(needed).filter(|_| goal.host) {
        let change = Change {
            key: Key::Sysctl(buffer.name.into()),
            now: buffer.text(buffer.largest()),
            proposed: buffer.text(link.wanted),
            why: flight.clone(),
            cost: format!("any busy TCP connection of this host may take {} for it", link.wanted),
        };
        advice.add(buffer.is_short, change);
    }
    advice.notes.extend(match link.buffers.iter().any(|it| it.is_short) {
        _ if link.buffers.is_empty() => None,
        false => Some(format!("TCP's buffers are left alone: {flight}.")),
        true if goal.host => Some(format!(
            "The server needs {} too, as the last size in net.ipv4.tcp_rmem and tcp_wmem. Then \
             mount again: a connection settles its largest window when it opens.",
            link.wanted
        )),
        true => Some(format!("TCP's buffers are too small: {flight}. Add --host to raise them.")),
    });
}
