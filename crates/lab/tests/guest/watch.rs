//! `unstall watch` with and without root, on a partition, a mirror and a mapped device.

use serde_json::{Value, json};
use unstall_core::{Bytes, Rate};
use unstall_lab::{Guest, Kernel};

use crate::support::{Boot, on_both_kernels};

const MIB: f64 = (1 << 20) as f64;

fn ticks(boot: &Boot, scene: &str) -> Vec<Value> {
    let lines = boot.outcome.output.lines();
    let lines = lines.filter_map(|line| line.strip_prefix(scene)?.strip_prefix(": "));
    let ticks: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(ticks.len() > 1, "Linux {}: {scene} has no ticks", boot.kernel);
    ticks
}

fn each<'a>(tick: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    tick[list].as_array().unwrap().iter()
}

fn device<'a>(tick: &'a Value, name: &str) -> &'a Value {
    each(tick, "devices").find(|device| device["name"] == name).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

fn stacks_resolve_and_count_once(boot: &Boot) {
    let (ticks, kernel) = (ticks(boot, "stacks"), boot.kernel);
    let last = ticks.last().unwrap();
    for (name, point) in [("vda", "partition"), ("md0", "mirror"), ("dm-0", "mapped")] {
        assert_eq!(device(last, name)["mounts"], json!([format!("/mnt/{point}")]), "{kernel}");
    }
    assert_eq!(device(last, "dm-0")["label"], "top");
    let members = each(last, "devices").filter(|device| device["is_member"] == true);
    assert_eq!(members.map(|device| &device["name"]).collect::<Vec<_>>(), ["vdb", "vdc", "vdd"]);

    let written = |is_counted: &dyn Fn(&Value) -> bool| {
        let of = |tick| {
            let devices = each(tick, "devices").filter(|device| is_counted(device));
            let rate: f64 = devices.map(|device| number(&device["writing_bytes_per_s"])).sum();
            rate * number(&tick["interval_s"])
        };
        (ticks.iter().map(of).sum::<f64>() / MIB).round()
    };
    assert_eq!(written(&|device| device["name"] == "md0"), 8.0, "{kernel}");
    assert_eq!(written(&|device| device["is_member"] == false), 8.0 + 4.0, "{kernel}");
}

fn root_sees_the_backlog_and_the_pauses(boot: &Boot) {
    let (ticks, kernel) = (ticks(boot, "flood"), boot.kernel);
    let total = |of: &dyn Fn(&Value) -> f64| ticks.iter().map(of).sum::<f64>();
    assert!(ticks.iter().all(|tick| device(tick, "vda")["backlog_is_estimate"] == false));
    let own = total(&|tick| number(&device(tick, "vda")["backlog_bytes"]));
    let all = total(&|t| number(&t["host"]["dirty_bytes"]) + number(&t["host"]["writeback_bytes"]));
    assert!((0.8..1.2).contains(&(own / all)), "Linux {kernel}: {own} of the host's {all}");

    let writer: u64 = boot.outcome.figure("writer").unwrap();
    let writers = total(&|tick| {
        let own = each(tick, "waiters").filter(|waiter| waiter["process"]["pid"] == writer);
        own.map(|waiter| number(&waiter["paused_s"])).sum()
    });
    let devices = total(&|tick| number(&device(tick, "vda")["paused_s"]));
    assert!(writers > 0.0, "Linux {kernel}: the writer was never paused");
    assert!((writers - devices).abs() < 0.001, "Linux {kernel}: {writers} s, not {devices} s");
    assert!(ticks[1..].iter().all(|tick| device(tick, "md0")["paused_s"] == 0.0), "{kernel}");
}

fn a_user_gets_estimates(boot: &Boot) {
    let (ticks, kernel) = (ticks(boot, "user"), boot.kernel);
    for device in ticks.iter().flat_map(|tick| each(tick, "devices")) {
        assert!(device["backlog_is_estimate"] != false, "Linux {kernel}: {device}");
        assert!(device["paused_s"].is_null(), "Linux {kernel}: {device}");
    }
    // An estimate needs a tick in which the device finished something.
    let flooded = ticks.iter().map(|tick| device(tick, "vda"));
    let flooded = flooded.max_by_key(|device| device["backlog_bytes"].as_u64()).unwrap();
    assert_eq!(flooded["backlog_is_estimate"], true, "Linux {kernel}: {flooded}");
    assert!(number(&flooded["backlog_bytes"]) > MIB, "Linux {kernel}: {flooded}");
}

fn what_the_kernel_leaves_out_is_not_claimed(boot: &Boot) {
    let (ticks, kernel) = (ticks(boot, "cgroup"), boot.kernel);
    let is_exact = |tick| device(tick, "vda")["backlog_is_estimate"] == false;
    assert!(ticks.iter().all(|tick| is_exact(tick) == (kernel == Kernel::V6_12)), "{kernel}");
    let known = ticks[1..].iter().map(|tick| !device(tick, "vda")["paused_s"].is_null());
    let mut known: Vec<_> = known.collect();
    known.dedup();
    assert_eq!(known, [true, false, true], "Linux {kernel}: pauses around an overrun");
}

#[test]
#[ignore = "guest tier: needs QEMU and Debian's kernels"]
fn is_exact_where_it_can_be_and_leaves_no_trace() {
    let disk = |guest: Guest, _| guest.disk(Bytes::mib(2048), Rate::mib_per_s(4));
    for boot in on_both_kernels("watch.sh", &[], |guest| (0..4).fold(guest, disk)) {
        stacks_resolve_and_count_once(&boot);
        root_sees_the_backlog_and_the_pauses(&boot);
        a_user_gets_estimates(&boot);
        what_the_kernel_leaves_out_is_not_claimed(&boot);
    }
}
