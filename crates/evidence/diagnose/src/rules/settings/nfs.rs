//! NFS: a client's mount options and TCP buffers, and a server's exports and flushing.
//!
//! The settings `nfs.async/PATH` say where an export is made `async`. A device's `nfs/export` is
//! a folder on it that clients may write to.

use unstall_core::Bytes;
use unstall_core::file_system::Family;
use unstall_text::{duration, printable, shell_words};
use unstall_timeline::{DeviceInfo, MountInfo};

use super::{Setup, risk, tune};
use crate::Severity::{Info, Warning};
use crate::limits::{FLOOR, LONGEST_COMMIT};
use crate::outlook::{Outlook, is_strict, share, thresholds};
use crate::{Confidence, Finding, Link, SpeedSource};

/// Every server in use takes requests of this size.
const REQUEST_SMALL: Bytes = Bytes::kib(64);
/// More exports than this are only counted.
const EXPORTS_MAX: usize = 4;

pub(super) fn find(setup: &Setup) -> Vec<Finding> {
    let options = setup.timeline.machine.devices.iter().flat_map(nfs_mount_risks);
    let of_devices = setup.outlooks.iter().flat_map(|it| [late(setup, it), buffers(setup, it)]);
    options.chain(of_devices.chain([unsynced(setup)]).flatten()).collect()
}

pub(super) fn is_nfs(mount: &MountInfo) -> bool {
    Family::of(&mount.fs_type) == Family::Nfs
}

/// What is slow or unsafe in the options with which `device` is mounted, if it is NFS.
pub fn nfs_mount_risks(device: &DeviceInfo) -> Vec<Finding> {
    let is_read_only = |mount: &&MountInfo| mount.options.iter().any(|it| it == "ro");
    // All mounts of one device have the same NFS options.
    let Some(mount) = device.mounts.iter().filter(|it| is_nfs(it)).min_by_key(is_read_only) else {
        return Vec::new();
    };
    let has = |option: &str| mount.options.iter().any(|it| it == option);
    let writes = !is_read_only(&mount);
    let is_small = |key: &str| {
        let size = mount.options.iter().find_map(|it| it.strip_prefix(key)?.parse().ok());
        size.is_some_and(|size| Bytes(size) < REQUEST_SMALL)
    };
    let (is_udp, is_old) = (has("proto=udp") || has("proto=udp6"), has("vers=2"));
    let rules = [
        (
            writes && (has("soft") || has("softerr")),
            ("nfs-soft", Warning, "is a soft mount"),
            "If the server is slow for long enough, writes fail, and a program that ignores the error loses them.",
            "Mount it with hard.",
        ),
        (
            is_udp,
            ("nfs-udp", Warning, "is mounted over UDP"),
            "One lost fragment repeats a whole request, and on a fast link fragments can be joined wrongly.",
            "Mount it with proto=tcp.",
        ),
        (
            writes && is_old,
            ("nfs-version-2", Warning, "is mounted with NFS version 2"),
            "It has no COMMIT, so each write of 8 KiB waits for the server's disk.",
            "Mount it without vers=2.",
        ),
        (
            writes && has("noac"),
            ("nfs-noac", Warning, "is mounted with noac"),
            "That implies sync: each write waits for the network and the server's disk.",
            "If it is only for fresh attributes, mount it with actimeo=0 instead.",
        ),
        (
            writes && has("sync") && !has("noac"),
            ("sync-mount", Warning, "is mounted with sync"),
            "Each write waits for the network and the server's disk. Without it, close and fsync still do.",
            "Unless a program depends on it, mount it without sync and bound the backlog with `unstall tune`.",
        ),
        (
            writes && has("write=wait") && !has("sync"),
            ("nfs-write-wait", Info, "is mounted with write=wait"),
            "Each write waits for a round trip, and is still not on the server's disk.",
            "Unless a program needs its errors at once, mount it with write=eager.",
        ),
        (
            (is_small("rsize=") || (writes && is_small("wsize="))) && !is_udp && !is_old,
            ("nfs-small-requests", Info, "moves under 64 KiB in a request"),
            "A stream takes many more calls than it needs.",
            "Mount it without rsize and wsize. If they stay small, the server limits them.",
        ),
    ];
    let tell = |(_, (id, severity, what), reason, fix): (bool, (_, _, &str), &str, &str)| {
        risk(id, severity, format!("{} {what}", printable(&mount.point)), reason)
            .about(Some(&device.name))
            .advising("To do", fix)
    };
    rules.into_iter().filter(|rule| rule.0).map(tell).collect()
}

fn unsynced(setup: &Setup) -> Option<Finding> {
    let settings = setup.timeline.machine.settings.iter();
    let exports: Vec<_> = settings
        .filter_map(|(name, place)| Some((name.strip_prefix("nfs.async/")?, place)))
        .collect();
    let summary = match exports.as_slice() {
        [] => return None,
        [(path, _)] => format!("{} is exported with async", printable(path)),
        all => format!("{} folders are exported with async", all.len()),
    };
    let reason = "The server answers a COMMIT before the data is on its disk. If it crashes, clients lose what they have synced, and get no error.";
    let finding = exports.iter().take(EXPORTS_MAX).fold(
        risk("nfs-export-async", Warning, summary, reason),
        |finding, (path, place)| {
            finding.citing(None, printable(format!("{place} exports {path}.")))
        },
    );
    let fix = "Change async to sync and run `exportfs -r`. `unstall tune FOLDER --host` then keeps each COMMIT short.";
    Some(finding.advising("To do", fix))
}

/// A speed that is only guessed makes a finding a hint.
fn weighed(outlook: &Outlook, finding: Finding) -> Finding {
    let finding = finding.about(Some(&outlook.device.name));
    match outlook.source {
        SpeedSource::Guess(_) => Finding { severity: Info, confidence: Confidence::Low, ..finding }
            .citing(None, "That speed is a guess.".into()),
        _ => Finding { confidence: Confidence::Medium, ..finding },
    }
}

fn late(setup: &Setup, outlook: &Outlook) -> Option<Finding> {
    let device = outlook.device;
    let path = device.settings.get("nfs/export")?;
    // A strict cap lowers the device's background threshold by the same share.
    let idle =
        thresholds(setup.timeline)?.0.scale(if is_strict(device) { share(device) } else { 1.0 });
    let wait = outlook.speed.time_for(idle);
    (wait > LONGEST_COMMIT && idle > FLOOR).then(|| {
        let summary = format!("A COMMIT to {} can wait for {}", printable(path), duration(wait));
        let reason = format!(
            "The disk idles until {idle} has arrived or a client commits. Then the client waits while that is written at {}.",
            outlook.speed
        );
        weighed(outlook, risk("nfs-server-flushes-late", Warning, summary, reason))
            .advising("Fix", format!("sudo unstall tune {} --apply --host", shell_words([path])))
    })
}

fn buffers(setup: &Setup, outlook: &Outlook) -> Option<Finding> {
    let link = Link::of(&setup.timeline.machine, outlook.device, outlook.speed)?;
    let short = link.buffers.iter().find(|buffer| buffer.is_short)?;
    let point = printable(&outlook.device.mounts.first()?.point);
    let reason = format!(
        "At {} and a round trip of {}, {} is under way. {} ends at {}, and half of that may be overhead.",
        outlook.speed,
        duration(link.round_trip),
        link.in_flight,
        short.name,
        short.largest()
    );
    let summary = format!("TCP's buffers can hold back {point}");
    let finding = weighed(outlook, risk("nfs-tcp-buffers", Warning, summary, reason));
    Some(finding.advising("Fix", format!("{} --host", tune(outlook.device))))
}
