//! Caps and the host's limits.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unstall_core::Bytes;
use unstall_timeline::DeviceKind;
use unstall_tune::{Goal, Site, advise};

use crate::fixture::*;

fn limits(site: &Site, goal: Goal) -> Vec<String> {
    proposals(site, &Goal { queue: false, ..goal })
}

fn notes(site: &Site, goal: Goal) -> String {
    advise(site, &goal).notes.join("\n")
}

fn with_limit(mut site: Site, mib: u64) -> Site {
    (site.memory.limit, site.memory.background) = (Bytes::mib(mib), Bytes::mib(mib / 2));
    site.bdi.max_bytes = site.bdi.max_bytes.and(Some(site.memory.limit));
    site
}

#[test]
fn the_cap_is_the_backlog_at_the_devices_speed() {
    assert_eq!(limits(&plain(), goal(80)), ["sda bdi/max_bytes 80M", "sda bdi/strict_limit 1"]);
    let longer = Goal { backlog: Some(Duration::from_secs(4)), ..goal(80) };
    assert_eq!(limits(&plain(), longer)[0], "sda bdi/max_bytes 320M");
}

#[test]
fn the_cap_keeps_to_the_floors() {
    assert_eq!(limits(&plain(), goal(5))[0], "sda bdi/max_bytes 32M");
    let btrfs = site(vec![mounted(disk("sda", &[]), "/data", "btrfs")]);
    assert_eq!(limits(&btrfs, goal(5))[0], "sda bdi/max_bytes 128M");
    let mut contained = plain();
    contained.memory.cgroup_on_device = Some(Bytes::mib(625));
    assert_eq!(limits(&contained, goal(5))[0], "sda bdi/max_bytes 256M");
    assert!(notes(&contained, goal(5)).contains("container"));
}

#[test]
fn a_fast_device_is_left_alone_unless_memory_dwarfs_it() {
    assert_eq!(proposals(&plain(), &with_host(500)), [""; 0]);
    assert_eq!(proposals(&plain(), &with_host(5000)), [""; 0]);
    let huge = with_limit(plain(), 100_000);
    assert_eq!(proposals(&huge, &goal(500)), ["sda bdi/max_bytes 500M", "sda bdi/strict_limit 1"]);
}

#[test]
fn an_old_kernel_is_offered_the_hosts_limits() {
    let old = before_strict_caps(plain());
    assert_eq!(limits(&old, goal(80)), [""; 0]);
    assert!(notes(&old, goal(80)).contains("Add --host to lower"));
    let expected = ["vm.dirty_bytes 256M", "vm.dirty_background_bytes 40M", "sda bdi/max_ratio 32"];
    assert_eq!(limits(&old, with_host(80)), expected);
}

#[test]
fn a_limit_that_blocks_every_writer_is_raised() {
    let low = with_limit(plain(), 40);
    assert_eq!(limits(&low, goal(600)), [""; 0]);
    assert!(notes(&low, goal(600)).contains("Add --host to raise"));
    let expected = ["vm.dirty_bytes 600M", "vm.dirty_background_bytes 150M"];
    assert_eq!(limits(&low, with_host(600)), expected);
}

#[test]
fn a_tight_cap_is_lifted_but_not_that_of_fuse() {
    let tight = |mut site: Site| {
        (site.bdi.strict, site.bdi.max_ratio) = (Some(true), Some(1));
        site.bdi.max_bytes = Some(Bytes::mib(20));
        site
    };
    assert_eq!(limits(&tight(plain()), goal(100)), ["sda bdi/max_bytes 100M"]);
    assert_eq!(limits(&tight(plain()), goal(3000)), ["sda bdi/max_ratio 100"]);
    let fuse = site(vec![layer("0:50", DeviceKind::Fuse, &[], &[])]);
    assert_eq!(proposals(&tight(fuse), &goal(100)), [""; 0]);
}

#[test]
fn what_was_applied_earlier_can_still_be_made_to_last() {
    let mut site = site(vec![disk("sda", &[("queue/scheduler", "[none] mq-deadline")])]);
    let first = advise(&site, &with_host(40));
    apply(&mut site, &first.plan);
    let second = advise(&site, &with_host(42));
    assert_eq!(second.plan.changes, []);
    assert_eq!(lines(&second.whole), lines(&first.plan));
}

#[test]
fn a_lower_limit_warns_of_the_other_caps_that_it_would_make_too_small() {
    let warnings = |share, strict, goal| {
        let other = disk("sdb", &[("bdi/max_ratio_fine", share), ("bdi/strict_limit", strict)]);
        let notes = advise(&site(vec![disk("sda", &[]), other]), &goal).notes;
        notes.into_iter().filter(|note| note.contains("sdb")).collect::<Vec<_>>().join("\n")
    };
    assert!(warnings("31250", "1", with_host(40)).contains("falls to 8.0 MiB"));
    assert_eq!(warnings("31250", "1", goal(40)), "");
    assert_eq!(warnings("31250", "0", with_host(40)), "");
    assert_eq!(warnings("250000", "1", with_host(40)), "");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_plan_is_accepted_and_leaves_nothing_to_do(
        speed in prop_oneof![1..100_u64, 100..8000_u64],
        limit in prop_oneof![2..400_u64, 400..9000_u64],
        backlog in prop::option::of(1..60_000_u64),
        latency in prop::option::of(1..2000_u64),
        [host, old, seeks, btrfs, bare] in any::<[bool; 5]>(),
    ) {
        let scheduler = if bare { "[none] mq-deadline" } else { "none [bfq]" };
        let own = [("queue/rotational", if seeks { "1" } else { "0" }), ("queue/scheduler", scheduler)];
        let disk = mounted(disk("sda", &own), "/", if btrfs { "btrfs" } else { "xfs" });
        let site = with_limit(site(vec![disk]), limit);
        let mut site = if old { before_strict_caps(site) } else { site };
        let [backlog, latency] = [backlog, latency].map(|ms| ms.map(Duration::from_millis));
        let goal = Goal { backlog, latency, host, ..goal(speed) };
        let plan = advise(&site, &goal).plan;
        prop_assert!(host || lines(&plan).iter().all(|line| line.starts_with("sda ")));
        apply(&mut site, &plan);
        let again = advise(&site, &goal);
        prop_assert_eq!(lines(&again.plan), [""; 0]);
        apply(&mut site, &again.whole);
    }
}
