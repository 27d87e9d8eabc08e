//! Without pacing, `unstall guard` bounds the disk that it was given, no other, and puts everything back.

use std::fs::{self, File};
use std::io::Write;

use rustix::process::Signal;
use unstall_core::Bytes;
use unstall_lab::{Disk, Model};

use super::support::Guard;
use crate::tuning::Tuning;

const UNPACED: &str = "pace = false\n";

fn disk() -> Disk {
    Disk::builder(Model::flat()).start().unwrap()
}

/// Returns once the first cap is in force.
fn capping(disk: &Disk, tuning: &Tuning) -> Guard {
    let guard = Guard::start(disk, tuning.state_dir(), UNPACED, false);
    guard.until("a cap", || tuning.setting("bdi/strict_limit") == "1");
    guard
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_flood_is_bounded_on_the_named_disk_alone_and_sigterm_restores_it() {
    let (disk, other) = (disk(), disk());
    let (tuning, others) = (Tuning::new(&disk), Tuning::new(&other));
    let before = (tuning.settings(), others.settings());
    let mut guard = capping(&disk, &tuning);

    let mut file = File::create(disk.path().join("flood")).unwrap();
    let (block, mut most) = (vec![1; 1 << 20], Bytes::ZERO);
    disk.reset_counters().unwrap();
    for mib in 1..=200 {
        file.write_all(&block).unwrap();
        most = most.max(Bytes::mib(mib) - disk.counters().unwrap().written);
    }
    assert!(most < Bytes::mib(100), "{most} piled up:\n{}", guard.log());
    let depth = || tuning.setting("queue/nr_requests").parse::<u64>().unwrap();
    guard.until("a short queue", || {
        file.write_all(&block).unwrap();
        depth() <= 16
    });
    let refusal = tuning.tune(&["--speed", "4M", "--backlog", "60s", "--apply", "--yes"]);
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("`unstall guard`"), "{refusal:?}");
    assert_eq!(others.settings(), before.1);

    assert!(guard.end(Signal::TERM).success(), "{}", guard.log());
    assert_eq!(tuning.settings(), before.0);
    assert!(tuning.state_dir().join("flight.rec").metadata().unwrap().len() > 100);
}

#[test]
#[ignore = "lab tier: needs root"]
fn undo_or_the_next_start_restores_after_sigkill() {
    let disk = disk();
    let tuning = Tuning::new(&disk);
    let before = tuning.settings();
    capping(&disk, &tuning).end(Signal::KILL);
    assert_ne!(tuning.settings(), before);
    assert!(tuning.undo(&["--yes"]).status.success());
    assert_eq!(tuning.settings(), before);

    capping(&disk, &tuning).end(Signal::KILL);
    let mut next = Guard::start(&disk, tuning.state_dir(), UNPACED, false);
    next.until_it_says("guarding");
    assert!(next.end(Signal::TERM).success());
    assert_eq!(tuning.settings(), before);
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_dry_run_only_logs() {
    let disk = disk();
    let tuning = Tuning::new(&disk);
    let before = tuning.settings();
    let mut guard = Guard::start(&disk, tuning.state_dir(), UNPACED, true);
    guard.until_it_says("backlog capped");
    guard.reload("");
    guard.until_it_says("reloaded");
    assert_eq!(tuning.settings(), before);
    assert!(guard.end(Signal::TERM).success());
    assert_eq!(fs::read_dir(tuning.state_dir()).unwrap().count(), 0);
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_cap_that_someone_else_sets_is_left_alone() {
    let disk = disk();
    let tuning = Tuning::new(&disk);
    let mut guard = capping(&disk, &tuning);
    guard.until("the journal to settle", || {
        let files = fs::read_dir(tuning.state_dir()).unwrap().flatten().map(|it| it.path());
        let mut journals = files.filter(|it| it.extension().is_some_and(|it| it == "json"));
        journals.any(|it| {
            let journal = serde_json::from_slice(&fs::read(it).unwrap_or_default());
            journal.is_ok_and(|it: serde_json::Value| it["entries"][0].is_object())
        })
    });
    fs::write(disk.bdi_dir().unwrap().join("max_ratio"), "77").unwrap();
    guard.until_it_says("the cap is left alone");
    assert!(guard.end(Signal::TERM).success());
    assert_eq!(tuning.setting("bdi/max_ratio"), "77");

    let mut next = Guard::start(&disk, tuning.state_dir(), UNPACED, false);
    next.until_it_says("it has a cap already");
    assert!(next.end(Signal::TERM).success());
    assert_eq!(tuning.setting("bdi/max_ratio"), "77");
}

#[test]
#[ignore = "lab tier: needs root"]
fn nothing_takes_the_place_of_a_vanished_disk() {
    let (first, state) = (disk(), tempfile::tempdir().unwrap());
    let mut guard = Guard::start(&first, state.path(), UNPACED, false);
    guard.until("a cap", || Tuning::new(&first).setting("bdi/strict_limit") == "1");
    // Held still, so that its next look finds the successor in place.
    guard.signal(Signal::STOP);
    drop(first);
    let successor = disk();
    let tuning = Tuning::new(&successor);
    let before = tuning.settings();
    guard.signal(Signal::CONT);
    guard.until_it_says("let go");
    assert_eq!(tuning.settings(), before);
    assert!(guard.end(Signal::TERM).success());
    assert_eq!(tuning.settings(), before);
    assert_eq!(guard.log().matches("guarding").count(), 1, "{}", guard.log());
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_bad_reload_keeps_the_old_configuration_and_a_good_one_takes_effect() {
    let disk = disk();
    let tuning = Tuning::new(&disk);
    let before = tuning.settings();
    let guard = capping(&disk, &tuning);
    guard.reload("cap = false\nbaklog = \"2s\"\n");
    guard.until_it_says("keeping the old configuration");
    assert!(guard.log().contains("line 2"), "{}", guard.log());
    assert_eq!(tuning.setting("bdi/strict_limit"), "1");
    guard.reload(&format!("{UNPACED}cap = false\n"));
    guard.until("the cap to go", || tuning.settings() == before);
}
