//! The stored and printed formats, and real files under an invented root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rustix::param::page_size;
use unstall_core::Rate;
use unstall_host::Root;
use unstall_host::mounts::Mounts;

use super::{KEPT, Kernel, LIVE, disk, everything, plan, plan_for, tuned};
use crate::speeds::{Speeds, remember};
use crate::{Error, Format, Identity, Owner, Source, Store, can_persist, render, render_for};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples");

fn assert_sample(name: &str, text: &str) {
    let path = Path::new(SAMPLES).join(name);
    assert_eq!(text, fs::read_to_string(path).unwrap(), "{name}");
}

fn tree(files: &[(&str, &str)]) -> (tempfile::TempDir, Root) {
    let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir();
    let folder = folder.unwrap();
    for (path, content) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content.strip_prefix("->") {
            Some(target) => symlink(target, path).unwrap(),
            None => fs::write(path, content).unwrap(),
        }
    }
    let root = Root::at(folder.path());
    (folder, root)
}

#[test]
fn the_formats_match_their_samples() {
    let files = tuned().snapshot().1;
    assert_sample("boot.json", &files[Path::new(LIVE)]);
    assert_sample("persisted.json", &files[Path::new(KEPT)]);
    let kernel = Kernel::new();
    let capped = plan(&[("vm.dirty_bytes", "400000000"), ("bdi/max_bytes", "40000000")]);
    kernel.store().apply(&capped, true).unwrap();
    assert_sample("persisted-cap.json", &kernel.snapshot().1[Path::new(KEPT)]);
    assert_sample("plan.conf", &render(&everything(), Format::Sysctl));
    assert_sample("plan.rules", &render(&everything(), Format::Udev));
    assert_sample("tuned.conf", &render(&everything(), Format::Tuned));
    assert_sample("plan.sh", &render(&everything(), Format::Sh));
    let learned = Speeds::load(Path::new(SAMPLES)).unwrap().get(&disk("naa.5001", 9));
    assert_eq!(learned.unwrap().rate, Rate::mib_per_s(40));
}

#[test]
fn a_printed_cap_is_a_share_unless_the_limit_is_the_kernels_own() {
    let cap = plan(&[("bdi/max_bytes", "40000000")]);
    let printed = |bytes, ratio, format| {
        let (_keep, root) = tree(&[
            ("proc/sys/vm/dirty_bytes", bytes),
            ("proc/sys/vm/dirty_ratio", ratio),
            ("proc/vmstat", &format!("nr_dirty_threshold {}\n", (1 << 30) / page_size())),
        ]);
        render_for(&root, &cap, format)
    };
    for (bytes, ratio, format, expected) in [
        ("0", "20", Format::Udev, r#"max_bytes}="40000000""#),
        ("0", "5", Format::Udev, r#"max_ratio_fine}="37253""#),
        ("80000000", "0", Format::Udev, r#"max_ratio_fine}="500000""#),
        ("8192", "0", Format::Udev, r#"max_ratio_fine}="1000000""#),
        ("0", "20", Format::Tuned, "max_ratio_fine=37253"),
        ("80000000", "0", Format::Sh, r#"echo 40000000 > "$found/bdi/max_bytes""#),
    ] {
        let (text, notes) = printed(bytes, ratio, format);
        assert_eq!(notes.len(), usize::from(expected.contains("ratio_fine")), "{notes:?}");
        assert!(text.trim_end().ends_with(expected), "{bytes} {ratio}: {text}");
    }
}

#[test]
fn a_tuned_profile_includes_those_in_use_but_never_itself() {
    let printed = |files: &[(&str, &str)]| {
        let (_keep, root) = tree(files);
        render_for(&root, &everything(), Format::Tuned)
    };
    let include = |files: &[(&str, &str)]| {
        let (text, notes) = printed(files);
        (text.lines().find_map(|it| it.strip_prefix("include=")).map(String::from), notes.len())
    };
    let active = |names| ("etc/tuned/active_profile", names);
    assert_eq!(include(&[]), (None, 0));
    assert_eq!(include(&[active("\n")]), (None, 0));
    assert_eq!(
        include(&[active("virtual-guest mssql\n")]),
        (Some("virtual-guest,mssql".into()), 0)
    );
    assert_eq!(include(&[active("a ${f:exec:b}\n")]), (Some("a".into()), 1));
    let earlier = printed(&[active("balanced\n")]).0;
    for file in ["etc/tuned/ours/tuned.conf", "etc/tuned/profiles/ours/tuned.conf"] {
        assert_eq!(include(&[active("ours\n"), (file, &earlier)]), (Some("balanced".into()), 0));
        assert_eq!(include(&[active("ours\n"), (file, "[main]\n")]), (Some("ours".into()), 0));
        assert_eq!(include(&[active("ours\n"), (file, "")]), (None, 1));
    }
}

#[test]
fn an_odd_identity_is_matched_literally_or_refused() {
    let plan = |identity: &Identity| plan_for(identity, &[("queue/nr_requests", "8")]);
    let rules = render(&plan(&disk(r"t10.A *?[x]\0", 1)), Format::Udev);
    assert!(rules.contains(r#"=="t10.A [*][?][[]x][\\]0","#), "{rules}");
    for identity in [disk("a\"b", 1), disk("a|*", 1), disk("a\nb", 1), Identity::default()] {
        assert!(can_persist(&plan(&identity)).is_err());
        let rules = render(&plan(&identity), Format::Udev);
        assert!(rules.lines().all(|line| line.is_empty() || line.starts_with('#')), "{rules}");
    }
    assert!(render(&plan(&disk("a'$b", 1)), Format::Sh).contains(r"device/wwid 'a'\''$b')"));
}

#[test]
fn usb_disks_and_btrfs_are_identified() {
    let (_keep, root) = tree(&[
        ("sys/devices/hub/idVendor", "1d6b\n"),
        ("sys/devices/hub/serial", "HUB1\n"),
        ("sys/devices/hub/1/idVendor", "0781\n"),
        ("sys/devices/hub/1/serial", "4C53 \n"),
        ("sys/devices/hub/1/sdb/size", "2048\n"),
        ("sys/devices/hub/1/sdb/device/wwid", "naa.0000\n"),
        ("sys/devices/hub/2/idVendor", "0781\n"),
        ("sys/devices/hub/2/sdc/size", "2048\n"),
        ("sys/class/block/sdb", "->../../devices/hub/1/sdb"),
        ("sys/class/block/sdc", "->../../devices/hub/2/sdc"),
        ("sys/class/bdi/btrfs-3/max_bytes", "0\n"),
        ("sys/fs/btrfs/ab-12/bdi", "->../../../class/bdi/btrfs-3"),
        ("sys/fs/btrfs/ab-12/devices/sdc", ""),
    ]);
    let stick = Identity::of(&root, "sdb").unwrap().stable.unwrap();
    assert_eq!(
        (stick.source, &*stick.value, stick.sectors),
        (Source::UsbSerial, "4C53", Some(2048))
    );
    assert_eq!(Identity::of(&root, "sdc").unwrap().stable, None);
    let mounts = Mounts::parse(b"2 1 0:30 / /b rw - btrfs /dev/sdc rw\n");
    let (name, btrfs) = Identity::of_mount(&root, mounts.iter().next().unwrap()).unwrap();
    assert_eq!(name, "btrfs-3");
    assert_sample(
        "btrfs.rules",
        &render(&plan_for(&btrfs, &[("bdi/strict_limit", "1")]), Format::Udev),
    );
}

#[test]
fn real_files_are_locked_persisted_and_removed() {
    let queue = "sys/class/block/sdb/queue/nr_requests";
    let (_keep, root) = tree(&[
        ("proc/sys/kernel/random/boot_id", "b-1\n"),
        ("sys/class/block/sdb/serial", "S1\n"),
        (queue, "256\n"),
    ]);
    let (state, identity) = (root.join("var/state"), Identity::of(&root, "sdb").unwrap());
    let lock = || Store::lock(&root, &state, Owner::Tune);
    let mut store = lock().unwrap();
    assert!(matches!(lock(), Err(Error::Busy)));
    let applied = store.apply(&plan_for(&identity, &[("queue/nr_requests", "8")]), true).unwrap();
    assert_eq!((root.value(queue), applied.files[0].exists()), (Some(8), true));
    drop(store);
    lock().unwrap().undo().unwrap();
    assert_eq!((root.value(queue), applied.files[0].exists()), (Some(256), false));
    assert_eq!(root.names("var/state"), ["tune.lock"]);

    for rate in [Rate(5), Rate(7)] {
        assert!(remember(&state, &identity, rate).unwrap());
        assert_eq!(Speeds::load(&state).unwrap().get(&identity).unwrap().rate, rate);
    }
    assert_eq!(
        fs::metadata(state.join("speeds.json")).unwrap().permissions().mode() & 0o777,
        0o644
    );
    assert!(!remember(&state, &Identity::default(), Rate(5)).unwrap());

    for (folder, mode) in [("var/state", 0o775), ("var/state", 0o1777), ("var", 0o777)] {
        fs::set_permissions(root.join(folder), Permissions::from_mode(mode)).unwrap();
        assert!(matches!(lock(), Err(Error::Untrusted(_))), "{folder}");
        let below = Store::lock(&root, &state.join("below"), Owner::Tune);
        assert_eq!(below.is_ok(), mode == 0o1777, "{folder}");
        assert_eq!(fs::remove_dir_all(state.join("below")).is_ok(), mode == 0o1777, "{folder}");
        fs::set_permissions(root.join(folder), Permissions::from_mode(0o755)).unwrap();
    }
}
