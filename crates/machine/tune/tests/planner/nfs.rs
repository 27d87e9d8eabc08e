//! NFS servers and clients.

use unstall_timeline::DeviceKind;
use unstall_tune::{Site, advise};

use crate::fixture::{apply, disk, goal, layer, mounted, proposals, site, with_host};

fn set(mut site: Site, settings: &[(&str, &str)]) -> Site {
    site.machine.settings.extend(settings.iter().map(|&(name, text)| (name.into(), text.into())));
    site
}

fn server(own: &[(&str, &str)]) -> Site {
    let timers = [("vm.dirty_expire_centisecs", "3000"), ("vm.dirty_writeback_centisecs", "500")];
    set(site(vec![disk("sda", own)]), &timers)
}

fn client(round_trip_us: &str, options: &str) -> Site {
    let device = layer("0:52", DeviceKind::Network, &[], &[("nfs/round_trip_us", round_trip_us)]);
    let mut device = mounted(device, "/mnt", "nfs4");
    device.mounts[0].options = options.split(',').map(String::from).collect();
    let buffers = [
        ("net.ipv4.tcp_wmem", "4096\t16384\t4194304"),
        ("net.ipv4.tcp_rmem", "4096\t131072\t6291456"),
    ];
    set(site(vec![device]), &buffers)
}

fn starting(prefix: &str, mut lines: Vec<String>) -> Vec<String> {
    lines.retain(|line| line.starts_with(prefix));
    lines
}

#[test]
fn even_a_fast_server_flushes_as_data_arrives() {
    let mut site = server(&[("nfs/export", "/srv")]);
    let expected = [
        "vm.dirty_background_bytes 250M",
        "vm.dirty_expire_centisecs 300",
        "vm.dirty_writeback_centisecs 100",
    ];
    assert_eq!(proposals(&site, &with_host(500)), expected);
    assert_eq!(proposals(&server(&[]), &with_host(500)), [""; 0]);
    let hints = |site: &Site| starting("NFS clients", advise(site, &goal(500)).notes).len();
    assert_eq!((proposals(&site, &goal(500)).len(), hints(&site)), (0, 1));

    let plan = advise(&site, &with_host(500)).plan;
    apply(&mut site, &plan);
    assert_eq!((proposals(&site, &with_host(500)).len(), hints(&site)), (0, 0));
}

#[test]
fn short_timers_stay_and_a_stopped_flusher_starts() {
    let timers = [("vm.dirty_expire_centisecs", "0"), ("vm.dirty_writeback_centisecs", "0")];
    let site = set(server(&[("nfs/export", "/srv")]), &timers);
    let lines = proposals(&site, &with_host(500));
    assert_eq!(lines[1..], ["vm.dirty_writeback_centisecs 100"]);
}

#[test]
fn async_and_mount_options_are_remarked_on() {
    let notes = advise(&server(&[("nfs/export", "/a"), ("nfs/async", "/b")]), &goal(80)).notes;
    assert_eq!(starting("/b is exported with async", notes).len(), 1);
    let notes = advise(&client("300", "proto=tcp,soft"), &goal(80)).notes;
    assert!(starting("/mnt is a soft mount", notes)[0].ends_with("Mount it with hard."));
}

#[test]
fn buffers_grow_only_where_speed_times_delay_fills_them() {
    let raised =
        |us, options, speed| starting("net.", proposals(&client(us, options), &with_host(speed)));
    let both = ["net.ipv4.tcp_wmem 4096 16384 16777216", "net.ipv4.tcp_rmem 4096 131072 16777216"];
    assert_eq!(raised("30000", "proto=tcp", 100), both);
    assert_eq!(raised("20000", "proto=tcp6", 100), ["net.ipv4.tcp_wmem 4096 16384 8388608"]);
    assert_eq!(raised("300000", "proto=tcp", 5000)[0], "net.ipv4.tcp_wmem 4096 16384 134217728");
    for (us, options, speed) in [
        ("300", "proto=tcp", 1100),
        ("30000", "proto=tcp", 10),
        ("30000", "proto=tcp,nconnect=4", 100),
        ("30000", "proto=rdma", 100),
        ("unknown", "proto=tcp", 100),
    ] {
        assert_eq!(raised(us, options, speed), [""; 0], "{us} {options} {speed}");
    }
}

#[test]
fn a_client_gets_its_own_cap_and_nothing_twice() {
    let mut site = client("30000", "proto=tcp");
    assert_eq!(
        proposals(&site, &goal(100)),
        ["0:52 bdi/max_bytes 100M", "0:52 bdi/strict_limit 1"]
    );
    let plan = advise(&site, &with_host(100)).plan;
    apply(&mut site, &plan);
    let again = advise(&site, &with_host(100));
    assert_eq!((again.plan.changes.len(), again.whole.changes.len()), (0, plan.changes.len()));
}
