//! `unstall check` on invented machines, on both sides of each rule.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A machine with nothing to find: one hard disk, and a dirty limit of 600 MiB.
const SOUND: &str = "proc/sys/vm/dirty_ratio 20; proc/sys/vm/dirty_bytes 0; \
    proc/sys/vm/dirty_background_ratio 10; proc/sys/vm/dirty_expire_centisecs 3000; \
    proc/sys/vm/dirty_writeback_centisecs 500; proc/sys/vm/overcommit_ratio 50; \
    proc/vmstat nr_dirty_threshold 153600\nnr_dirty_background_threshold 76800; \
    proc/meminfo MemFree: 3072000 kB\nActive(file): 0 kB\nInactive(file): 0 kB; \
    proc/self/mountinfo 1 0 8:0 / /data rw - xfs /dev/sda rw; \
    SDA/dev 8:0; SDA/queue/rotational 1; SDA/queue/max_sectors_kb 1280";
const LARGE: &str = "proc/sys/vm/dirty_bytes 12582912000";
const RAID: &str = "--raid-level 5 --raid-disks 8 --raid-chunk 64K";

/// The sound machine with `files`, written as `PATH TEXT; PATH ->TARGET`.
fn machine(files: &str) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in SOUND.split("; ").chain(files.split("; ")).filter_map(|f| f.split_once(' '))
    {
        let path = path.replace("SDA", "sys/block/sda").replace("BDI", "sys/class/bdi/8:0");
        let path = root.path().join(path.replace("CPU", "sys/devices/system/cpu/cpu0/cpufreq"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match text.strip_prefix("->") {
            Some(target) => symlink(target, path).unwrap(),
            None => fs::write(path, text).unwrap(),
        }
    }
    root
}

fn unstall() -> Command {
    Command::new(env!("CARGO_BIN_EXE_unstall"))
}

fn check(files: &str, flags: &str) -> Output {
    let root = machine(files);
    unstall()
        .arg("check")
        .arg("--root")
        .arg(root.path())
        .args(flags.split_whitespace())
        .output()
        .unwrap()
}

fn json(files: &str, flags: &str) -> Value {
    serde_json::from_slice(&check(files, &format!("--json {flags}")).stdout).unwrap()
}

fn ids(report: &Value) -> String {
    let ids = report["findings"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap());
    ids.collect::<Vec<_>>().join(" ")
}

/// `id` is found with `base` and `wrong`, and nothing is with `base` and `right`.
#[track_caller]
fn rule(id: &str, base: &str, wrong: &str, right: &str) {
    assert_eq!(ids(&json(&format!("{base}; {wrong}"), "")), id, "{wrong}");
    assert_eq!(ids(&json(&format!("{base}; {right}"), "")), "", "{right}");
}

/// The same, for two values of one file.
#[track_caller]
fn value(id: &str, base: &str, file: &str, wrong: &str, right: &str) {
    rule(id, base, &format!("{file} {wrong}"), &format!("{file} {right}"));
}

fn mounted(fs_type: &str, options: &str) -> String {
    format!("proc/self/mountinfo 1 0 8:0 / /data rw - {fs_type} /dev/sda {options}")
}

#[test]
fn the_worst_stall_is_the_backlog_over_the_speed() {
    let outlook = |files: &str| {
        let device = &json(files, "")["devices"][0];
        format!("{} {}", device["speed_source"].as_str().unwrap(), device["worst_stall_s"])
    };
    let counters =
        |writes| format!("proc/diskstats 8 0 sda 0 0 0 0 {writes} 0 2048000 9000 0 20000 9000");
    assert_eq!(outlook(""), "guess 5.0");
    assert_eq!(outlook(&counters(2000)), "counters 12.0");
    assert_eq!(outlook(&counters(200_000)), "guess 5.0");
    assert_eq!(outlook("BDI/max_ratio 10; BDI/strict_limit 1"), "guess 0.5");
    assert_eq!(outlook("BDI/max_ratio 10; BDI/strict_limit 0"), "guess 3.75");
}

/// The report on a disk that has been writing at that speed, under a limit of 12,000 MiB.
fn after_writing(mib_per_s: u64, busy_s: u64, uptime_days: u64, rotational: u8) -> Value {
    let (mib, busy_ms) = (busy_s * mib_per_s, (busy_s * 1000) as u32);
    let counters = format!("0 0 0 0 {} 0 {} {busy_ms} 0 {busy_ms} 0", mib * 2, mib * 2048);
    let files = format!(
        "{LARGE}; proc/diskstats 8 0 sda {counters}; proc/uptime {}.00 1.00; \
         SDA/queue/rotational {rotational}",
        uptime_days * 86_400
    );
    json(&files, "")
}

#[test]
fn a_long_uptime_alone_casts_no_doubt_on_a_fast_disk() {
    let report = after_writing(2000, 3600, 60, 0);
    assert_eq!((&*ids(&report), &report["devices"][0]["speed_source"]), ("", &"counters".into()));
}

#[test]
fn a_busy_time_that_may_have_wrapped_keeps_its_finding() {
    let told = |busy_days: u64, uptime_days: u64, rotational: u8| {
        let report = after_writing(100, busy_days * 86_400, uptime_days, rotational);
        assert_eq!(ids(&report), "limit-too-high");
        let (device, finding) = (&report["devices"][0], &report["findings"][0]);
        let speed = (device["speed_bytes_per_s"].as_u64().unwrap() + (1 << 19)) >> 20;
        format!("{speed} {} {}", device["speed_source"], finding["severity"]).replace('"', "")
    };
    assert_eq!(told(49, 60, 1), "100 counters warning");
    assert_eq!(told(51, 60, 1), "100 counters warning");
    assert_eq!(told(51, 120, 1), "51 counters warning");
    assert_eq!(told(51, 900, 1), "120 guess warning");
    assert_eq!(told(51, 900, 0), "400 guess warning");
    assert_eq!(told(1, 900, 1), "100 guess warning");
    assert_eq!(told(1, 900, 0), "100 counters warning");
}

#[test]
fn an_smb_mount_is_capped_if_each_backing_device_that_may_be_its_own_is() {
    let backlog_mib = |bdis: &[(&str, u8, u8)]| {
        let mut files = nfs("rw").replace("nfs4", "cifs");
        for (name, ratio, strict) in bdis {
            let folder = format!("sys/class/bdi/{name}");
            files += &format!("; {folder}/max_ratio {ratio}; {folder}/strict_limit {strict}");
        }
        json(&files, "")["devices"][0]["backlog_bytes"].as_u64().unwrap() >> 20
    };
    assert_eq!(backlog_mib(&[("cifs-3", 10, 1), ("smb3-4", 100, 0)]), 60);
    assert_eq!(backlog_mib(&[("cifs-3", 10, 1), ("cifs-4", 100, 0)]), 600);
    assert_eq!(backlog_mib(&[("cifs-3", 10, 1), ("cifs-4", 20, 1)]), 120);
}

#[test]
fn fuse_on_a_disk_has_its_own_cap_whatever_its_subtype() {
    for fs_type in ["fuseblk", "fuseblk.ntfs"] {
        let files =
            format!("{}; BDI/max_ratio 100; BDI-fuseblk/max_ratio 1", mounted(fs_type, "rw"));
        let report = json(&files, "");
        assert_eq!(report["devices"][0]["backlog_bytes"], 6 << 20, "{fs_type}");
        assert_eq!(ids(&report), "", "{fs_type}");
    }
}

#[test]
fn dirty_limits() {
    let (bytes, cap) = ("proc/sys/vm/dirty_bytes", "BDI/max_ratio 1; BDI/strict_limit 1");
    rule("limit-too-high", LARGE, "", cap);
    value("limit-below-floor", "", bytes, "16777216", "67108864");
    value("limit-below-floor", &mounted("btrfs", "rw"), bytes, "67108864", "268435456");
    value("cap-below-floor", cap, "BDI/max_ratio", "1", "10");
    value("cap-not-strict", "BDI/max_ratio 10", "BDI/strict_limit", "0", "1");
    value("background-above-limit", "", "proc/sys/vm/dirty_background_ratio", "20", "19");
    let group = "sys/fs/cgroup/a/b/memory.max 209715200";
    value("limit-shrinks-in-container", group, bytes, "67108864", "536870912");
    assert_eq!(ids(&json("", "--controller-cache 256M")), "controller-cache-overrun");
    assert_eq!(ids(&json("", "--controller-cache 512M")), "");
}

fn nfs(options: &str) -> String {
    format!("proc/self/mountinfo 1 0 0:52 / /mnt rw - nfs4 server:/srv {options}")
}

#[test]
fn nfs_mount_options() {
    for (id, wrong, right) in [
        ("nfs-soft", "rw,soft", "ro,soft"),
        ("nfs-soft", "rw,softerr", "rw,hard,softreval"),
        ("nfs-udp", "ro,proto=udp,rsize=32768", "rw,proto=tcp,mountproto=udp"),
        ("nfs-version-2", "rw,vers=2,wsize=8192", "rw,vers=4.2"),
        ("nfs-noac", "rw,sync,noac", "rw,acregmin=0,noacl"),
        ("sync-mount", "rw,sync", "ro,sync"),
        ("nfs-write-wait", "rw,write=wait", "rw,write=eager"),
        ("nfs-small-requests", "rw,wsize=32768", "rw,rsize=65536,wsize=65536"),
        ("nfs-small-requests", "ro,rsize=8192", "ro,wsize=8192"),
    ] {
        rule(id, "", &nfs(wrong), &nfs(right));
    }
    assert_eq!(ids(&json(&nfs("rw,soft").replace("nfs4", "cifs"), "")), "");
}

#[test]
fn nfs_buffers_go_by_the_quickest_call() {
    let base = nfs("rw,proto=tcp") + "; proc/sys/net/ipv4/tcp_wmem 4096\t16384\t4194304";
    // GETATTR has queued behind writes, and LOOKUP was never answered.
    let stats = |ms: u32| {
        format!(
            "proc/self/mountstats device server:/srv mounted on /mnt with fstype nfs4\n\
             GETATTR: 10 10 0 900 900 0 4000 4000 0\nFSINFO: 2 2 0 90 90 0 {} 99 0\n\
             LOOKUP: 1 1 0 90 0 0 0 99 1\nREAD: 0 0 0 0 0 0 0 0 0",
            2 * ms
        )
    };
    rule("nfs-tcp-buffers", &base, &stats(40), &stats(1));
}

#[test]
fn nfs_exports() {
    let early = "proc/sys/vm/dirty_background_bytes 60000000";
    for file in ["etc/exports", "etc/exports.d/a.exports", "var/lib/nfs/etab"] {
        value("nfs-export-async", early, file, "/data/a *(rw,async)", "/data/a *(rw,sync)");
    }
    assert_eq!(ids(&json("etc/exports.d/a.old /data *(rw,async)", "")), "");
    let text = check("etc/exports \n/tank/\u{1b}x *(rw,async)", "").stdout;
    assert!(String::from_utf8(text).unwrap().contains(r"/etc/exports:2 exports /tank/\x1bx."));

    let (id, export) = ("nfs-server-flushes-late", "etc/exports /data/a *(rw)");
    rule(id, export, "", early);
    rule(id, export, "BDI/max_ratio 100", "BDI/max_ratio 20; BDI/strict_limit 1");
    value(id, "", "etc/exports", "/data *(rw)", "/data *(ro)");
    value(id, "", "etc/exports", "/ *(rw,crossmnt)", "/ *(rw)");
}

#[test]
fn timers_overcommit_and_governor() {
    let vm = |name| format!("proc/sys/vm/{name}");
    value("flusher-off", "", &vm("dirty_writeback_centisecs"), "0", "100");
    value("expiry-long", "", &vm("dirty_expire_centisecs"), "60000", "6000");
    value(
        "expiry-short",
        &vm("dirty_writeback_centisecs 10"),
        &vm("dirty_expire_centisecs"),
        "10",
        "400",
    );
    value("overcommit-starves", &vm("overcommit_memory 2"), &vm("overcommit_ratio"), "2", "80");
    value("overcommit-mixed-up", &vm("overcommit_memory 0"), &vm("overcommit_ratio"), "2", "10");
    value(
        "slow-governor",
        "CPU/scaling_governor powersave",
        "CPU/scaling_driver",
        "acpi-cpufreq",
        "intel_pstate",
    );
}

#[test]
fn sysctl_files_apply_by_name_and_mask_by_folder() {
    let ours = "etc/sysctl.d/10-a.conf vm/dirty_ratio = 20\r\n# vm.dirty_ratio = 7\r\n";
    let ten = "etc/sysctl.d/05-b.conf vm.dirty_ratio=10";
    rule("sysctl-overridden", ours, ten, "usr/lib/sysctl.d/05-b.conf vm.dirty_ratio=10");
    rule("sysctl-contradiction", ours, "etc/sysctl.d/05-b.conf vm.dirty_bytes=99999999", "");
    value(
        "sysctl-refused",
        ours,
        "etc/sysctl.d/20-b.conf",
        "vm.dirty_bytes=256M",
        "vm.swappiness=1",
    );
    let late = format!("{ours}; usr/lib/sysctl.d/50-c.conf vm.dirty_ratio=40");
    rule("sysctl-overridden sysctl-not-in-effect", &late, "", "etc/sysctl.d/50-c.conf ->/dev/null");
    let old = format!("{ours}; etc/sysctl.conf vm.dirty_ratio=30");
    assert_eq!(ids(&json(&old, "")), "sysctl-overridden sysctl-not-in-effect");
    let linked_early = format!("{old}; etc/sysctl.d/01-old.conf ->/etc/sysctl.conf");
    assert_eq!(ids(&json(&linked_early, "")), "sysctl-overridden");
}

#[test]
fn a_cap_in_bytes_must_not_meet_a_limit_from_sysctl() {
    let id = "cap-depends-on-boot-order";
    let host = |name: &str, value: u64| {
        format!(
            "proc/meminfo MemTotal: 67108864 kB; proc/sys/vm/{name} {value}; \
             etc/sysctl.d/99-unstall.conf vm.{name} = {value}"
        )
    };
    let lowered = host("dirty_bytes", 256 << 20);
    let rules = |text: &str| format!("etc/udev/rules.d/99-unstall.rules {text}");
    let cap = r#"KERNEL=="sda", ATTR{bdi/max_bytes}="44040192""#;
    for (wrong, right) in [
        (cap, &*cap.replace("max_bytes", "max_ratio_fine")),
        (&cap.replace("max", "min"), &cap.replace("}=", "}==")),
        (r#"RUN+="/bin/sh -c 'echo 44040192 > /sys%p/max_bytes'""#, &format!(" # {cap}")),
        (&format!(r#"TEST!="/etc/gone", {cap}"#), &format!(r#"TEST!="/etc/sysctl.d", {cap}"#)),
    ] {
        rule(id, &lowered, &rules(wrong), &rules(right));
    }
    rule(id, &rules(cap), &host("dirty_ratio", 12), &host("dirty_ratio", 15));

    let finding = |file: &str| json(&format!("{lowered}; {file}"), "")["findings"][0].to_string();
    let ours = finding(&rules(cap));
    assert!(ours.contains("can be about 840 KiB") && ours.contains("--persist"), "{ours}");
    let theirs = finding(&format!("etc/udev/rules.d/60-usb.rules \n{cap}"));
    assert!(theirs.contains("60-usb.rules:2") && theirs.contains("here 164062."), "{theirs}");
}

#[test]
fn a_key_with_an_unseen_character_sets_nothing() {
    for unseen in ['\u{feff}', '\u{a0}'] {
        let line = format!("{unseen}vm.dirty_ratio=10");
        value("sysctl-not-in-effect", "", "etc/sysctl.d/10-a.conf", "vm.dirty_ratio=10", &line);
    }
}

#[test]
fn queues_and_caches() {
    let (none, cache) =
        ("SDA/queue/scheduler [none] mq-deadline", "SDA/device/scsi_disk/0:0:0:0/cache_type");
    value("no-scheduler", none, "SDA/queue/rotational", "1", "0");
    value("queue-long", "", "SDA/queue/nr_requests", "1024", "256");
    value("read-ahead-small", "", "SDA/queue/read_ahead_kb", "0", "128");
    value(
        "wbt-off",
        "SDA/queue/wbt_lat_usec 0",
        "SDA/queue/scheduler",
        "[mq-deadline] bfq",
        "[bfq]",
    );
    value("write-cache-off", "", cache, "write through", "write back");
    value(
        "flushes-dropped",
        &format!("{cache} write back"),
        "SDA/queue/write_cache",
        "write through",
        "write back",
    );
}

#[test]
fn mounts() {
    rule("no-barriers", "", &mounted("ext4", "rw,nobarrier"), &mounted("ext4", "ro,nobarrier"));
    rule("sync-mount", "", &mounted("vfat", "rw,sync"), &mounted("vfat", "rw,dirsync"));
    rule(
        "data-journalling",
        "",
        &mounted("ext4", "data=journal"),
        &mounted("ext4", "data=ordered"),
    );
    rule("ext3", "", &mounted("ext3", "data=ordered"), &mounted("ext3", "data=writeback"));
}

#[test]
fn stripes() {
    let md = "sys/block/md0/dev 9:0; sys/block/md0/md/level raid5; sys/block/md0/md/raid_disks 8; \
        sys/block/md0/md/chunk_size 65536; sys/block/md0/slaves/sda ->../../sda";
    let on_md = |fs_type, options| mounted(fs_type, options).replace("8:0", "9:0");
    let fitting = on_md("xfs", "sunit=128,swidth=896");
    rule("stripe-mismatch", md, &on_md("xfs", "sunit=128,swidth=1024"), &fitting);
    rule("stripe-mismatch", md, &on_md("ext4", "rw"), &on_md("ext4", "stripe=112"));
    let md = format!("{md}; {fitting}");
    value("read-ahead-small", &md, "sys/block/md0/queue/read_ahead_kb", "128", "896");
    value("queue-short", &md, "SDA/queue/nr_requests", "4", "512");

    let text = String::from_utf8(check("", RAID).stdout).unwrap();
    assert!(
        text.contains("mkfs.xfs -d su=64k,sw=7 ") && text.contains("stride=16,stripe_width=112 ")
    );
    assert_eq!(
        ids(&json("", &format!("{RAID} --raid-device /dev/sda"))),
        "stripe-mismatch stripe-recipe"
    );
}

#[test]
fn exit_codes_and_refusals() {
    let code = |files, flags| check(files, flags).status.code().unwrap();
    assert_eq!(
        [code(LARGE, ""), code(LARGE, "--fail-on warning"), code(LARGE, "--fail-on critical")],
        [0, 3, 0]
    );
    for (flags, cause) in [
        (RAID.replace('8', "2"), "from 3 to"),
        (RAID.replace("64K", "64"), "such as 64K"),
        (format!("{RAID} --raid-device sdz"), "sdz"),
    ] {
        let output = check("", &flags);
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{flags}"
        );
    }
    let empty = tempfile::tempdir().unwrap();
    assert_eq!(
        unstall().args(["check", "--root"]).arg(empty.path()).output().unwrap().status.code(),
        Some(1)
    );
}

#[test]
fn no_link_leads_out_of_a_copy() {
    let other = machine("secret 0; etc/a.conf vm.dirty_ratio=999");
    let away = other.path().display();
    let links = format!(
        "SDA/queue/read_ahead_kb ->{away}/secret; etc/sysctl.d ->{away}/etc; \
         SDA/queue/wbt_lat_usec ->../../../../../../../../..{away}/secret; SDA/size ->size"
    );
    let report = json(&links, "");
    assert_eq!((ids(&report), &report["devices"][0]["name"]), (String::new(), &"sda".into()));
}

#[test]
fn explain_finds_the_same_in_sysctl_and_blames_nothing() {
    let root = machine("all vm.dirty_bytes = 16777216\nvm.dirty_writeback_centisecs = 0\n");
    let output =
        unstall().args(["explain", "--json"]).arg(root.path().join("all")).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let checked =
        json("proc/sys/vm/dirty_bytes 16777216; proc/sys/vm/dirty_writeback_centisecs 0", "");
    assert_eq!([ids(&report), ids(&checked)], ["limit-below-floor flusher-off"; 2]);
    assert_eq!(report["verdict"], "inconclusive");
}

#[test]
fn a_folder_given_as_a_disk_leads_to_tune() {
    let folder = TempDir::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_unstall"));
    let output = command.arg("check").arg(folder.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("unstall tune PATH"));
}
