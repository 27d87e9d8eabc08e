//! The names of pods, containers and units. A byte 0 separates the text of /proc/PID/cgroup, the
//! name of the kubelet's link to a log, and the runtime's config.json.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use unstall_collect::Units;
use unstall_fuzz::{put, scratch};
use unstall_host::Root;

/// The seeds' container, whose id is 64 of these.
const DIGIT: &str = "a";

static ROOT: LazyLock<Root> = LazyLock::new(|| Root::at(scratch()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(3, |byte| *byte == 0);
    let mut next = || parts.next().unwrap_or_default();
    let (cgroups, link) = (String::from_utf8_lossy(next()), String::from_utf8_lossy(next()));
    let task = format!("run/containerd/io.containerd.runtime.v2.task/k8s.io/{}", DIGIT.repeat(64));
    put(ROOT.join(task).join("config.json"), next());
    // Without a slash and with this ending, the name cannot lead out of its folder.
    let link = Some(link).filter(|link| !link.contains('/') && link.len() < 250);
    let link = link.map(|link| ROOT.join(format!("var/log/containers/{link}.log")));
    link.iter().for_each(|link| put(link.clone(), ""));

    if let Some(unit) = Units::new(ROOT.clone()).of(&cgroups) {
        assert!(cgroups.contains(&*unit.path.to_string_lossy()), "a cgroup was made up");
    }
    link.iter().for_each(|link| fs::remove_file(link).expect("our own file"));
});
