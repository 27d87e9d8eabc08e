//! The stored and printed formats, and real files under an invented root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use unstall_core::Rate;
use unstall_host::Root;
use unstall_host::mounts::Mounts;

use super::{LIVE, disk, everything, plan_for, tuned};
use crate::speeds::{Speeds, remember};
use crate::{Error, Format, Identity, Owner, Source, Store, can_persist, render};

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
    assert_sample("persisted.json", &files[Path::new("/m/state/tune.persisted.json")]);
    assert_sample("plan.conf", &render(&everything(), Format::Sysctl));
    assert_sample("plan.rules", &render(&everything(), Format::Udev));
    assert_sample("tuned.conf", &render(&everything(), Format::Tuned));
    assert_sample("plan.sh", &render(&everything(), Format::Sh));
    let learned = Speeds::load(Path::new(SAMPLES)).unwrap().get(&disk("naa.5001", 9));
    assert_eq!(learned.unwrap().rate, Rate::mib_per_s(40));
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
