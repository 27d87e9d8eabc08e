//! Applying and undoing, on an invented kernel.

mod caps;
mod files;
mod kernel;

use std::io::ErrorKind;
use std::path::Path;

use self::kernel::{Kernel, disk};
use crate::{Change, Error, Identity, Key, Outcome, Owner, Plan, Report};

const SYSCTL: &str = "/m/etc/sysctl.d/99-unstall.conf";
const KEPT: &str = "/m/state/tune.persisted.json";
const RULES: &str = "/m/etc/udev/rules.d/99-unstall.rules";
const LIVE: &str = "/m/state/tune.boot-1.json";

fn plan_for(identity: &Identity, changes: &[(&str, &str)]) -> Plan {
    let change = |&(name, text): &(&str, &str)| Change {
        key: match name.contains('/') {
            true => {
                Key::Device { identity: identity.clone(), name: "sdb".into(), path: name.into() }
            }
            false => Key::Sysctl(name.into()),
        },
        now: String::new(),
        proposed: text.into(),
        why: "shorter stalls".into(),
        cost: String::new(),
    };
    Plan { changes: changes.iter().map(change).collect() }
}

fn plan(changes: &[(&str, &str)]) -> Plan {
    plan_for(&disk("naa.5001", 1), changes)
}

/// Every quirk at once, in the wrong order.
fn everything() -> Plan {
    plan(&[
        ("bdi/strict_limit", "1"),
        ("bdi/max_bytes", "40000000"),
        ("queue/max_sectors_kb", "256"),
        ("queue/nr_requests", "8"),
        ("queue/scheduler", "none"),
        ("vm.dirty_background_ratio", "1"),
        ("vm.dirty_bytes", "400000000"),
    ])
}

/// A machine that was tuned and persisted once already.
fn tuned() -> Kernel {
    let kernel = Kernel::new();
    let first = plan(&[("queue/nr_requests", "16"), ("vm.dirty_ratio", "5")]);
    kernel.store().apply(&first, true).unwrap();
    kernel
}

fn left(report: &Report) -> Vec<(&str, &Outcome)> {
    let items = report.items.iter().map(|item| (item.name.as_str(), &item.outcome));
    items.filter(|(_, it)| !matches!(it, Outcome::Restored | Outcome::Removed)).collect()
}

#[test]
fn a_tcp_buffer_takes_three_plain_numbers_and_nothing_else_does() {
    let is_taken = |name, text| crate::can_persist(&plan(&[(name, text)])).is_ok();
    assert!(is_taken("net.ipv4.tcp_wmem", "4096 16384 8388608"));
    for text in ["8388608", "1 2 3 4", "1  2", "1 2 03", "1 2 3\nvm.swappiness=1"] {
        assert!(!is_taken("net.ipv4.tcp_wmem", text), "{text}");
    }
    assert!(!is_taken("vm.dirty_bytes", "1 2 3") && !is_taken("net.ipv4.tcp_mem", "1 2 3"));
}

#[test]
fn undo_is_exact_although_the_cap_has_drifted() {
    let kernel = tuned();
    kernel.store().apply(&everything(), true).unwrap();
    assert_eq!([kernel.get("max_bytes"), kernel.get("nr_requests")], ["40000000", "8"]);
    kernel.state().dirtyable /= 3;
    let pending = kernel.store().pending();
    assert_eq!(kernel.store().undo().unwrap(), pending);
    assert_eq!(kernel.snapshot(), Kernel::new().snapshot());
    assert!(kernel.store().undo().unwrap().is_empty());
}

#[test]
fn a_kill_at_any_step_of_apply_and_then_of_undo_loses_nothing() {
    let mut kills = 0;
    for (start, applied) in
        [Kernel::new, tuned].into_iter().flat_map(|s| (0..20).map(move |n| (s, n)))
    {
        for undone in 0.. {
            let kernel = start();
            let has_applied = kernel.run_for(applied, |s| drop(s.apply(&everything(), true)));
            assert!(has_applied || applied < 19);
            let has_undone = kernel.run_for(undone, |store| drop(store.undo()));
            assert_eq!(left(&kernel.store().undo().unwrap()), [], "{applied}, {undone}");
            assert_eq!(kernel.snapshot(), Kernel::new().snapshot(), "{applied}, {undone}");
            if has_undone {
                break;
            }
            kills += 1;
        }
    }
    assert!(kills > 300, "{kills}");
}

#[test]
fn the_next_run_rolls_a_killed_apply_back_to_the_earlier_tuning() {
    for steps in 0.. {
        let kernel = tuned();
        if kernel.run_for(steps, |store| drop(store.apply(&everything(), true))) {
            assert!(steps > 10);
            break;
        }
        kernel.store().revert().unwrap();
        assert_eq!(kernel.snapshot(), tuned().snapshot(), "{steps}");
    }
}

#[test]
fn files_stay_undoable_after_a_power_cut_at_any_step() {
    for steps in 0..20 {
        let kernel = tuned();
        kernel.run_for(steps, |store| drop(store.apply(&everything(), true)));
        kernel.reboot();
        kernel.store().undo().unwrap();
        assert!(kernel.state().files.keys().all(|file| file == LIVE), "{steps}");
    }
}

#[test]
fn a_refused_or_clamped_value_changes_nothing() {
    let kernel = tuned();
    for broken in ["scheduler", "dirty_bytes", "max_bytes", "strict_limit"] {
        kernel.state().broken = Some(broken);
        let error = kernel.store().apply(&everything(), true).unwrap_err().to_string();
        assert!(error.contains(broken), "{error}");
        assert_eq!(kernel.snapshot(), tuned().snapshot(), "{broken}");
    }
    for bad in [("queue/nr_requests", "1"), ("bdi/max_bytes", "9")] {
        let error = kernel.store().apply(&plan(&[("vm.dirty_ratio", "7"), bad]), false);
        assert!(error.unwrap_err().to_string().contains("read back"));
        assert_eq!(kernel.snapshot(), tuned().snapshot());
    }
}

#[test]
fn a_failed_undo_can_be_tried_again() {
    let kernel = Kernel::new();
    kernel.store().apply(&everything(), false).unwrap();
    kernel.state().broken = Some("scheduler");
    assert!(!kernel.store().undo().unwrap().is_complete());
    kernel.state().broken = None;
    assert!(kernel.store().undo().unwrap().is_complete());
    assert_eq!(kernel.snapshot(), Kernel::new().snapshot());
}

#[test]
fn each_file_that_cannot_be_removed_has_its_own_error() {
    for stuck in [vec![SYSCTL], vec![RULES], vec![SYSCTL, RULES], vec![KEPT]] {
        let kernel = tuned();
        kernel.state().read_only.clone_from(&stuck);
        let failed =
            |file| Outcome::Failed { error: format!("{file}: {}", ErrorKind::ReadOnlyFilesystem) };
        let expected: Vec<_> = stuck.iter().map(failed).collect();
        let expected: Vec<_> = stuck.iter().copied().zip(&expected).collect();
        assert_eq!(left(&kernel.store().undo().unwrap()), expected);
        for file in [SYSCTL, RULES] {
            assert_eq!(kernel.state().files.contains_key(Path::new(file)), stuck.contains(&file));
        }
        kernel.state().read_only.clear();
        assert!(kernel.store().undo().unwrap().is_complete());
        assert_eq!(kernel.snapshot(), Kernel::new().snapshot());
    }
}

#[test]
fn a_ratio_of_zero_comes_back() {
    let kernel = Kernel::new();
    kernel.set(&[("dirty_ratio", "0")]);
    let before = kernel.snapshot();
    kernel.store().apply(&plan(&[("vm.dirty_bytes", "400000000")]), false).unwrap();
    kernel.store().undo().unwrap();
    assert_eq!(kernel.snapshot(), before);
}

#[test]
fn what_others_changed_is_left_and_reported() {
    let kernel = Kernel::new();
    kernel.store().apply(&everything(), true).unwrap();
    kernel.set(&[("dirty_ratio", "33"), ("nr_requests", "12")]);
    kernel.state().files.insert(RULES.into(), "# mine\n".into());
    assert!(matches!(kernel.store().apply(&everything(), true), Err(Error::ForeignFile(_))));
    let report = kernel.store().undo().unwrap();
    let tied = Outcome::Tied { to: "queue/nr_requests".into() };
    let expected = [
        ("vm.dirty_ratio", &Outcome::Changed),
        ("queue/scheduler", &tied),
        ("queue/nr_requests", &Outcome::Changed),
        ("queue/wbt_lat_usec", &tied),
        (RULES, &Outcome::Changed),
    ];
    assert_eq!(left(&report), expected);
    let names = ["dirty_ratio", "nr_requests", "strict_limit"];
    assert_eq!(names.map(|name| kernel.get(name)), ["33", "12", "0"]);
    assert_eq!(kernel.snapshot().1, [(RULES.into(), "# mine\n".into())].into());
}

#[test]
fn a_cap_that_udev_has_set_again_is_still_ours() {
    let kernel = Kernel::new();
    kernel.store().apply(&plan(&[("bdi/max_bytes", "40000000")]), true).unwrap();
    kernel.state().dirtyable /= 2;
    kernel.set(&[("max_bytes", "40000000")]);
    kernel.store().undo().unwrap();
    assert_eq!(kernel.snapshot(), Kernel::new().snapshot());
}

#[test]
fn a_replugged_or_different_disk_gets_neither_old_nor_new_values() {
    for other in [disk("naa.5001", 2), disk("naa.5002", 1)] {
        let (kernel, plan) = (Kernel::new(), plan(&[("queue/nr_requests", "8")]));
        kernel.store().apply(&plan, false).unwrap();
        kernel.state().disk = other;
        assert!(matches!(kernel.store().apply(&plan, false), Err(Error::Gone(_))));
        assert_eq!(left(&kernel.store().undo().unwrap()), [("queue/nr_requests", &Outcome::Gone)]);
        assert_eq!(kernel.get("nr_requests"), "8");
    }
}

#[test]
fn after_a_reboot_undo_removes_the_files_and_says_what_stays() {
    let kernel = tuned();
    kernel.reboot();
    kernel.set(&[("dirty_ratio", "5"), ("nr_requests", "16")]);
    let values = kernel.snapshot().0;
    let report = kernel.store().undo().unwrap();
    let live = |reset: &str| Outcome::StillLive { reset: reset.into() };
    let expected = [
        ("vm.dirty_ratio", &live("echo 20 > /proc/sys/vm/dirty_ratio")),
        ("queue/nr_requests", &live("echo 200 > /sys/class/block/sdb/queue/nr_requests")),
    ];
    assert_eq!(left(&report), expected);
    assert_eq!(kernel.snapshot().0, values);
    assert!(kernel.state().files.keys().all(|file| file == LIVE));
}

#[test]
fn a_trial_returns_to_the_earlier_tuning() {
    let kernel = tuned();
    let mut store = kernel.store();
    store.trial(&everything()).unwrap();
    store.trial(&plan(&[("queue/nr_requests", "4")])).unwrap();
    assert_eq!([kernel.get("nr_requests"), kernel.get("strict_limit")], ["4", "0"]);
    store.revert().unwrap();
    assert_eq!(kernel.snapshot(), tuned().snapshot());
}

#[test]
fn a_guard_adjusts_without_syncing_and_gives_way_to_others() {
    let kernel = Kernel::new();
    let mut guard = kernel.open(Owner::Guard).unwrap();
    let cap = |bytes| plan(&[("bdi/max_bytes", bytes)]);
    for bytes in ["40000000", "20000000", "30000000"] {
        guard.apply(&cap(bytes), false).unwrap();
        assert_eq!(kernel.state().syncs, 0);
    }
    assert!(matches!(kernel.store().apply(&cap("9000000"), false), Err(Error::Taken { .. })));
    let queue = plan(&[("queue/nr_requests", "8")]);
    assert!(matches!(kernel.store().apply(&queue, false), Err(Error::Taken { .. })));
    guard.undo_part("sdb", "").unwrap();
    assert_eq!(kernel.snapshot(), Kernel::new().snapshot());
    guard.apply(&cap("40000000"), false).unwrap();
    kernel.set(&[("max_ratio_fine", "5000")]);
    assert!(matches!(guard.apply(&cap("9000000"), false), Err(Error::Taken { .. })));
}

#[test]
fn neither_a_plan_nor_a_journal_reaches_past_the_list() {
    let kernel = tuned();
    let bad = [
        ("queue/write_cache", "0"),
        ("kernel.panic", "1"),
        ("queue/../queue/nr_requests", "8"),
        ("queue/scheduler", "none\nbfq"),
        ("queue/nr_requests", "010"),
        ("vm.dirty_bytes", "400000000"),
    ];
    for bad in bad {
        let result = kernel.store().apply(&plan(&[("vm.dirty_ratio", "7"), bad]), false);
        assert!(matches!(result, Err(Error::Refused { .. })), "{bad:?}");
        assert_eq!(kernel.snapshot(), tuned().snapshot());
    }
    let journal = kernel.snapshot().1[Path::new(LIVE)].clone();
    let edits =
        [("nr_requests", "write_cache"), ("sdb", "../sdb"), ("n\": 1", "n\": 2"), ("]", "")];
    for (from, to) in edits {
        kernel.state().files.insert(LIVE.into(), journal.replace(from, to));
        assert!(matches!(kernel.open(Owner::Tune), Err(Error::Damaged { .. })), "{to}");
    }
}

#[test]
fn a_journal_saved_on_windows_is_still_undone() {
    let kernel = tuned();
    for (path, text) in &mut kernel.state().files {
        if path.starts_with("/m/state") {
            *text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        }
    }
    kernel.store().undo().unwrap();
    assert_eq!(kernel.snapshot(), Kernel::new().snapshot());
}

#[test]
fn a_value_set_between_two_applies_is_the_one_that_comes_back() {
    let kernel = Kernel::new();
    let short = plan(&[("queue/nr_requests", "8")]);
    kernel.store().apply(&short, false).unwrap();
    kernel.set(&[("nr_requests", "12")]);
    kernel.store().apply(&short, false).unwrap();
    kernel.store().undo().unwrap();
    assert_eq!(kernel.get("nr_requests"), "12");
}
