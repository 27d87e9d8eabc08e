//! `watch`, `record`, `explain` and `guard` on the kernel's NFS client, whose server goes away.

use serde_json::Value;
use unstall_core::{Bytes, Rate};
use unstall_lab::{Guest, Kernel, Outcome, unstall_binary};

use crate::script;

#[test]
#[ignore = "guest tier: needs QEMU, Debian's kernels and the NFS server"]
fn counts_calls_and_outlives_the_server() {
    let unstall = unstall_binary().unwrap();
    let guest = Guest::new(Kernel::V6_12)
        .disk(Bytes::mib(64), Rate::mib_per_s(4))
        .binaries(unstall.parent().unwrap());
    let outcome = guest.run(&script("nfs_watch.sh"), &[]).and_then(Outcome::success);
    let outcome = outcome.unwrap_or_else(|error| panic!("{error:#}"));
    println!("{}", outcome.output);
    let documents = |name: &str| -> Vec<Value> {
        let lines = outcome.output.lines().filter_map(|line| line.strip_prefix(name));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    };

    let ticks = documents("tick: ");
    let devices = || ticks.iter().flat_map(|tick| tick["devices"].as_array().unwrap());
    for kind in ["write", "commit"] {
        let made: u64 = outcome.figure(&format!("{kind}s")).unwrap();
        let sent = devices().filter_map(|device| device["nfs"][kind]["calls"].as_u64());
        let served = ticks.iter().filter_map(|t| t["nfs_server"][format!("{kind}_calls")].as_u64());
        assert!(made > 0, "no {kind}");
        assert_eq!((sent.sum(), served.sum()), (made, made), "{kind}");
    }

    let inputs = &documents("mountstats: ")[0]["inputs"];
    for (at, format) in ["mountstats", "nfsd"].into_iter().enumerate() {
        assert!(inputs[at]["format"] == format && inputs[at]["skipped_lines"] == 0, "{inputs}");
    }
    let report = &documents("recording: ")[0];
    for id in ["nfs-slow-commit", "nfs-no-reply"] {
        assert!(report["findings"].as_array().unwrap().iter().any(|it| it["id"] == id), "no {id}");
    }
}
