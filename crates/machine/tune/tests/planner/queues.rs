//! The size of a queue, and whose is left alone.

use std::time::Duration;

use unstall_timeline::{DeviceInfo, DeviceKind};
use unstall_tune::{Goal, Obstacle, Site, plain_disks};

use crate::fixture::*;

fn queue(site: &Site, goal: Goal) -> Vec<String> {
    let all = proposals(site, &goal).into_iter();
    all.filter(|line| line.contains("queue/")).map(|line| line.replace("queue/", "")).collect()
}

fn raid(level: &str) -> Vec<DeviceInfo> {
    let array = layer("md0", DeviceKind::Raid, &["sda", "sdb"], &[("md/level", level)]);
    vec![array, disk("sda", &[]), disk("sdb", &[])]
}

fn mapper(name: &str, uuid: &str, member: &str) -> DeviceInfo {
    layer(name, DeviceKind::Mapper, &[member], &[("dm/uuid", uuid)])
}

fn on(top: DeviceInfo, below: Vec<DeviceInfo>) -> Site {
    site([vec![top], below].concat())
}

fn obstacle(site: &Site) -> Obstacle {
    assert_eq!(queue(site, goal(40)), [""; 0]);
    assert!(proposals(site, &goal(40))[0].contains("bdi/max_bytes"));
    plain_disks(&site.machine, &site.device, &site.swap).unwrap_err()
}

#[test]
fn it_follows_the_speed_and_is_larger_where_the_disk_seeks() {
    assert_eq!(queue(&plain(), goal(5)), ["sda nr_requests 4", "sda max_sectors_kb 64"]);
    assert_eq!(queue(&plain(), goal(40)), ["sda nr_requests 4", "sda max_sectors_kb 128"]);
    assert_eq!(queue(&plain(), goal(250)), ["sda nr_requests 24", "sda max_sectors_kb 128"]);
    let seeking = site(vec![disk("sda", &[("queue/rotational", "1")])]);
    assert_eq!(queue(&seeking, goal(80)), ["sda nr_requests 4", "sda max_sectors_kb 1024"]);
}

#[test]
fn it_grows_only_for_a_latency_that_was_asked_for() {
    let short =
        site(vec![disk("sda", &[("queue/nr_requests", "4"), ("queue/max_sectors_kb", "64")])]);
    assert_eq!(queue(&short, goal(200)), [""; 0]);
    let asked = Goal { latency: Some(Duration::from_millis(10)), ..goal(200) };
    assert_eq!(queue(&short, asked), ["sda nr_requests 16", "sda max_sectors_kb 128"]);
}

#[test]
fn a_depth_that_could_not_be_put_back_is_left_alone() {
    let stick = site(vec![disk("sda", &[("queue/nr_requests", "2")])]);
    assert_eq!(queue(&stick, goal(8)), ["sda max_sectors_kb 64"]);
    let persisted = unstall_tune::advise(&stick, &goal(8)).whole;
    let size = unstall_tune::Queue { depth: 4, request: unstall_core::Bytes::kib(64) };
    for plan in [persisted, size.plan(&stick, goal(8).speed).unwrap()] {
        assert!(plan.changes.iter().all(|it| !it.key.to_string().contains("nr_requests")));
    }
}

#[test]
fn the_hardwares_tags_are_never_resized() {
    let bare = |offered| site(vec![disk("sda", &[("queue/scheduler", offered)])]);
    assert_eq!(queue(&bare("[none] mq-deadline"), goal(40))[0], "sda scheduler mq-deadline");
    assert_eq!(queue(&bare("[none]"), goal(40)), [""; 0]);
    assert_eq!(queue(&bare("none"), goal(40)), [""; 0]);
}

#[test]
fn a_mirror_is_capped_at_the_top_and_shortened_at_its_members() {
    let expected = [
        "dm-0 bdi/max_bytes 40M",
        "dm-0 bdi/strict_limit 1",
        "sda queue/nr_requests 4",
        "sda queue/max_sectors_kb 128",
        "sdb queue/nr_requests 4",
        "sdb queue/max_sectors_kb 128",
    ];
    let encrypted = on(mapper("dm-0", "CRYPT-LUKS2-1", "md0"), raid("raid1"));
    assert_eq!(proposals(&encrypted, &goal(40)), expected);
}

#[test]
fn multipath_parity_and_zoned_devices_are_spared_at_any_depth() {
    let volume = |member| mapper("dm-9", "LVM-1", member);
    let paths = vec![mapper("dm-0", "mpath-36", "sda"), disk("sda", &[])];
    assert_eq!(obstacle(&site(paths.clone())), Obstacle::Multipath("dm-0".into()));
    assert_eq!(obstacle(&on(volume("dm-0"), paths)), Obstacle::Multipath("dm-0".into()));
    for level in ["raid4", "raid5", "raid6"] {
        assert_eq!(obstacle(&on(volume("md0"), raid(level))), Obstacle::Parity("md0".into()));
    }
    let zoned = vec![disk("sda", &[("queue/zoned", "host-managed")])];
    assert_eq!(obstacle(&on(volume("sda"), zoned)), Obstacle::Zoned("sda".into()));
    assert_eq!(obstacle(&site(raid("raid0"))), Obstacle::Complex("md0".into()));
}

#[test]
fn one_member_with_another_use_spares_the_whole_mirror() {
    let mut swapping = site(raid("raid1"));
    swapping.swap.insert("sdb".into());
    assert_eq!(obstacle(&swapping), Obstacle::Swap("sdb".into()));

    let mut devices = raid("raid1");
    devices[2] = mounted(disk("sdb", &[]), "/home", "ext4");
    assert_eq!(obstacle(&site(devices)), Obstacle::Shared("sdb".into(), "/home".into()));

    let devices = [raid("raid1"), vec![mapper("dm-1", "LVM-2", "sda")]].concat();
    assert_eq!(obstacle(&site(devices)), Obstacle::Shared("sda".into(), "dm-1".into()));
}

#[test]
fn the_disk_under_a_loop_devices_file_is_not_touched() {
    let image =
        DeviceInfo { kind: DeviceKind::Loop, members: vec!["sda".into()], ..disk("loop0", &[]) };
    let found = queue(&on(image, vec![disk("sda", &[])]), goal(40));
    assert_eq!(found, ["loop0 nr_requests 4", "loop0 max_sectors_kb 128"]);
}
