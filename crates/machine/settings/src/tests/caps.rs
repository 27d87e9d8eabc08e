//! A cap keeps its size, in whichever order it and the host's limit are set.

use std::path::Path;

use super::{KEPT, Kernel, RULES, SYSCTL, left, plan};
use crate::Plan;

const CAP: u64 = 40_000_000;
/// The record of [`both`], in the form of release 0.1.
const RELEASED: &str = include_str!("../../samples/persisted-cap-0.1.json");

fn cap() -> Plan {
    plan(&[("bdi/max_bytes", "40000000")])
}

fn limit() -> Plan {
    plan(&[("vm.dirty_bytes", "400000000")])
}

fn both() -> Plan {
    Plan { changes: [cap().changes, limit().changes].concat() }
}

fn is_on_target(kernel: &Kernel) -> bool {
    kernel.get("max_bytes").parse::<u64>().unwrap().abs_diff(CAP) < CAP / 1000
}

fn file(kernel: &Kernel, path: &str) -> Option<String> {
    kernel.state().files.get(Path::new(path)).cloned()
}

fn run_udev(kernel: &Kernel) {
    let idle = if file(kernel, SYSCTL).is_some() { "TEST!=" } else { "TEST==" };
    for line in file(kernel, RULES).unwrap().lines().filter(|it| !it.starts_with(idle)) {
        if let Some((_, write)) = line.split_once("ATTR{bdi/") {
            let (name, text) = write.split_once("}=").unwrap();
            kernel.set(&[(name, text.trim_matches('"'))]);
        }
    }
}

/// Sets the administrator's `own` values, and then unstall's.
fn run_sysctl(kernel: &Kernel, own: &[(&str, &str)]) {
    kernel.set(own);
    let text = file(kernel, SYSCTL).unwrap_or_default();
    let lines = text.lines().filter_map(|line| line.strip_prefix("vm.")?.split_once(" = "));
    kernel.set(&lines.collect::<Vec<_>>());
}

/// Whether the cap is right after a boot with udev first, and after one with sysctl first.
fn boots(kernel: &Kernel, own: &[(&str, &str)]) -> [bool; 2] {
    [true, false].map(|is_udev_first| {
        kernel.reboot();
        if is_udev_first {
            run_udev(kernel);
        }
        run_sysctl(kernel, own);
        if !is_udev_first {
            run_udev(kernel);
        }
        is_on_target(kernel)
    })
}

#[test]
fn the_order_of_tuning_and_of_booting_makes_no_difference() {
    let owns: [&[_]; 3] = [&[], &[("dirty_ratio", "2")], &[("dirty_bytes", "100000000")]];
    let histories = [
        vec![(cap(), true)],
        vec![(both(), true)],
        vec![(cap(), true), (limit(), true)],
        vec![(limit(), true), (cap(), true)],
        vec![(cap(), true), (limit(), false)],
        vec![(limit(), false), (cap(), true)],
        vec![(both(), true), (plan(&[("vm.dirty_bytes", "90000000")]), true)],
        vec![(both(), true), (plan(&[("vm.dirty_ratio", "20")]), true)],
    ];
    for (own, (at, history)) in
        owns.iter().flat_map(|own| histories.iter().enumerate().map(move |it| (own, it)))
    {
        let kernel = Kernel::new();
        kernel.set(own);
        for (plan, persist) in history {
            kernel.store().apply(plan, *persist).unwrap();
        }
        assert!(is_on_target(&kernel), "{own:?}, history {at}");
        assert_eq!(boots(&kernel, own), [true; 2], "{own:?}, history {at}");
    }
}

#[test]
fn a_new_limit_keeps_our_caps_at_their_size_until_it_is_undone() {
    let kernel = Kernel::new();
    kernel.store().apply(&cap(), false).unwrap();
    kernel.store().apply(&limit(), false).unwrap();
    assert!(is_on_target(&kernel));
    assert_eq!(left(&kernel.store().undo().unwrap()), []);
    assert_eq!(kernel.snapshot(), Kernel::new().snapshot());

    // In a later boot, only the files tell that the cap is ours.
    kernel.store().apply(&cap(), true).unwrap();
    boots(&kernel, &[]);
    let mut store = kernel.store();
    store.trial(&limit()).unwrap();
    assert!(is_on_target(&kernel) && kernel.get("dirty_bytes") == "400000000");
    store.revert().unwrap();
    assert!(is_on_target(&kernel) && kernel.get("dirty_bytes") == "0");
}

#[test]
fn a_new_limit_leaves_the_shares_of_others_alone() {
    let kernel = Kernel::new();
    kernel.store().apply(&cap(), false).unwrap();
    kernel.set(&[("max_ratio_fine", "5000")]);
    kernel.store().apply(&limit(), false).unwrap();
    assert_eq!(kernel.get("max_ratio_fine"), "5000");
}

#[test]
fn the_rules_stay_right_without_the_sysctl_file() {
    let kernel = Kernel::new();
    kernel.store().apply(&both(), true).unwrap();
    kernel.state().read_only = vec![RULES];
    assert!(!kernel.store().undo().unwrap().is_complete());
    assert_eq!((file(&kernel, SYSCTL), boots(&kernel, &[])), (None, [true; 2]));
}

#[test]
fn a_share_that_udev_has_set_again_is_still_ours() {
    let kernel = Kernel::new();
    kernel.set(&[("dirty_ratio", "7")]);
    let before = kernel.snapshot();
    kernel.store().apply(&cap(), true).unwrap();
    assert_eq!(kernel.store().assumed_limit().unwrap().0, (8 << 30) * 7 / 100);
    kernel.state().dirtyable /= 2;
    run_udev(&kernel);
    kernel.store().undo().unwrap();
    assert_eq!(kernel.snapshot(), before);
}

#[test]
fn the_files_of_release_0_1_are_undone_or_mended_by_any_later_run() {
    let released = || {
        let kernel = Kernel::new();
        let record: serde_json::Value = serde_json::from_str(RELEASED).unwrap();
        let text = |at: usize| record["texts"][at].as_str().unwrap();
        let files = [(KEPT, RELEASED), (SYSCTL, text(0)), (RULES, text(1))];
        kernel.state().files.extend(files.map(|(path, text)| (path.into(), text.into())));
        assert_eq!(boots(&kernel, &[]), [false, true]);
        kernel
    };
    let kernel = released();
    assert!(kernel.store().undo().unwrap().is_complete());
    assert!(kernel.state().files.is_empty());

    let kernel = released();
    kernel.store().apply(&plan(&[("queue/nr_requests", "8")]), true).unwrap();
    assert_eq!((boots(&kernel, &[]), kernel.store().assumed_limit()), ([true; 2], None));
}
