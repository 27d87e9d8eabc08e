//! One text as each file of the state folder, which is then undone on an invented machine.
#![no_main]

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use unstall_fuzz::{assert_printable, put, scratch};
use unstall_host::Root;
use unstall_settings::speeds::Speeds;
use unstall_settings::{Identity, Owner, Store};

/// The machine that crates/machine/settings/samples were written on, and a file that is no setting.
const MACHINE: [(&str, &str); 8] = [
    ("proc/sys/kernel/random/boot_id", "b"),
    ("proc/sys/vm/dirty_bytes", "0"),
    ("proc/sys/vm/dirty_ratio", "5"),
    ("sys/class/block/sdb/diskseq", "1"),
    ("sys/class/block/sdb/device/wwid", "naa.5001"),
    ("sys/class/block/sdb/queue/nr_requests", "16"),
    ("sys/class/block/sdb/queue/scheduler", "[none] mq-deadline"),
    BYSTANDER,
];
const BYSTANDER: (&str, &str) = ("proc/sys/vm/swappiness", "60");

static ROOT: LazyLock<Root> = LazyLock::new(|| Root::at(scratch()));

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let folder = ROOT.join("state");
    for name in ["tune.boot-b.json", "tune.persisted.json", "speeds.json"] {
        put(folder.join(name), file);
        if let Err(error) = use_all(&folder) {
            assert_printable(&error.to_string());
        }
        fs::remove_dir_all(&folder).expect("our own folder");
    }
});

fn use_all(folder: &Path) -> unstall_settings::Result<()> {
    let speeds = Speeds::load(folder)?;
    put(ROOT.join(MACHINE[0].0), MACHINE[0].1);
    let mut store = Store::lock(&ROOT, folder, Owner::Tune)?;
    let _ = fs::remove_dir_all(ROOT.join("etc"));
    MACHINE.iter().for_each(|(path, text)| put(ROOT.join(path), text));
    let _ = speeds.get(&Identity::of(&ROOT, "sdb").expect("the invented disk"));
    let _ = store.pending();
    let undone = store.undo();
    assert_eq!(ROOT.text(BYSTANDER.0).ok().as_deref(), Some(BYSTANDER.1));
    undone.map(drop)
}
