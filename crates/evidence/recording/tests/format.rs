//! Recordings give back what was put in, whatever has happened to the rest of the file.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unstall_core::Bytes;
use unstall_recording::{Damage, Entry, Error, Output, Reader, Recorder, Summary, is_recording};
use unstall_timeline::Machine;
use unstall_timeline::raw::Sample;

/// Neither is ever rewritten. Neighbouring fields differ, so that moving one is noticed.
const VERSION_1: &[u8] = include_bytes!("version-1.unstall");
const VERSION_1_JSON: &str = include_str!("version-1.json");

fn example() -> (Machine, Sample) {
    serde_json::from_str(VERSION_1_JSON).unwrap()
}

fn series(count: u64) -> Vec<Sample> {
    let base = example().1;
    let at = |second| Sample { uptime: Duration::from_secs(second), ..base.clone() };
    (0..count).map(at).collect()
}

fn record(path: &Path, max_size: Option<Bytes>, samples: &[Sample]) -> Summary {
    let recorder = Recorder::start(Output::open(path, max_size).unwrap(), |_| ()).unwrap();
    let machine = Arc::new(example().0);
    samples.iter().for_each(|sample| recorder.push(&machine, sample));
    recorder.finish()
}

fn read(bytes: &[u8]) -> (Vec<Machine>, Vec<Sample>, Damage) {
    let (mut reader, mut machines, mut samples) = (Reader::new(bytes).unwrap(), vec![], vec![]);
    for entry in reader.by_ref() {
        match entry {
            Entry::Machine(machine) => machines.push(machine),
            Entry::Sample(sample) => samples.push(sample),
        }
        assert!(!machines.is_empty());
    }
    (machines, samples, reader.damage())
}

#[test]
fn version_1_stays_readable() {
    assert!(is_recording(&VERSION_1[..8]));
    assert_eq!(read(VERSION_1), (vec![example().0], series(15), Damage::default()));
}

/// This pair also has a database, an NFS mount and an NFS server. Neither is ever rewritten.
#[test]
fn version_1_stays_readable_with_every_field() {
    let (machine, sample) = serde_json::from_str(include_str!("version-1-whole.json")).unwrap();
    let stored = read(include_bytes!("version-1-whole.unstall"));
    assert_eq!(stored, (vec![machine], vec![sample], Damage::default()));
}

#[test]
fn a_changed_machine_comes_before_its_samples() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r");
    let recorder = Recorder::start(Output::open(&path, None).unwrap(), |_| ()).unwrap();
    let mut expected = Vec::new();
    for (machine, sample) in [example(), Default::default(), example()] {
        recorder.push(&Arc::new(machine.clone()), &sample);
        expected.extend([Entry::Machine(machine), Entry::Sample(sample)]);
    }
    drop(recorder);
    assert_eq!(Reader::new(fs::File::open(&path).unwrap()).unwrap().collect::<Vec<_>>(), expected);
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn any_damaged_byte_is_reported_and_costs_one_block_at_most() {
    let all = series(15);
    for at in 0..VERSION_1.len() {
        let mut bytes = VERSION_1.to_vec();
        bytes[at] ^= 0x10;
        let (machines, samples, damage) = read(&bytes);
        assert!(is_recording(&bytes) && !damage.is_empty(), "{at}");
        assert_eq!(machines.last(), Some(&example().0), "{at}");
        assert!(samples.len() >= 10 && samples.iter().all(|sample| all.contains(sample)), "{at}");
    }
}

#[test]
fn a_file_cut_anywhere_can_be_added_to() {
    let folder = tempfile::tempdir().unwrap();
    let (path, all) = (folder.path().join("r"), series(17));
    for size in (0..VERSION_1.len()).step_by(5).chain([VERSION_1.len() - 1]) {
        fs::write(&path, &VERSION_1[..size]).unwrap();
        let before = if size < 8 { vec![] } else { read(&VERSION_1[..size]).1 };
        record(&path, None, &all[15..]);
        assert_eq!(read(&fs::read(&path).unwrap()).1, [&before, &all[15..]].concat(), "{size}");
    }
}

#[test]
fn rotation_keeps_the_newest_within_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    let (path, all) = (folder.path().join("r.unstall"), series(1000));
    assert_eq!(record(&path, Some(Bytes(20_000)), &all), Summary { written: 1000, lost: 0 });
    let halves =
        ["r.unstall.1", "r.unstall"].map(|name| fs::read(folder.path().join(name)).unwrap());
    for half in &halves {
        assert_eq!(read(half).0, [example().0]);
    }
    let both = halves.concat();
    assert!((9_000..=20_000).contains(&both.len()), "{}", both.len());
    assert!(all.ends_with(&read(&both).1));
}

#[test]
fn other_files_are_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (path, other) = (folder.path().join("r"), folder.path().join("r.1"));
    fs::write(&other, "notes").unwrap();
    assert!(matches!(Output::open(&other, None), Err(Error::NotRecording)));
    assert!(matches!(Output::open(&path, Some(Bytes::mib(1))), Err(Error::InTheWay(_))));
    assert!(matches!(Output::open(folder.path(), None), Err(Error::NotFile)));
    assert_eq!(fs::read(other).unwrap(), b"notes");
    let _first = Output::open(&path, None).unwrap();
    assert!(matches!(Output::open(&path, None), Err(Error::Busy)));
    assert!(matches!(Reader::new(&b""[..]), Err(Error::Empty)));
    assert!(matches!(Reader::new(std::io::repeat(0)), Err(Error::NotRecording)));
}

#[test]
fn a_deleted_file_is_created_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r");
    let recorder = Recorder::start(Output::open(&path, None).unwrap(), |_| ()).unwrap();
    fs::remove_file(&path).unwrap();
    recorder.push(&Arc::default(), &example().1);
    recorder.finish();
    assert_eq!(read(&fs::read(path).unwrap()).1, [example().1]);
}

/// The sample, with its first header changed and its checksum made right.
fn with_header(at: usize, new: &[u8]) -> Vec<u8> {
    let mut bytes = VERSION_1.to_vec();
    bytes[at..at + new.len()].copy_from_slice(new);
    let checksum = crc32fast::hash(&bytes[..22]);
    bytes[22..26].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

#[test]
fn later_versions_are_named_and_impossible_blocks_skipped() {
    assert!(matches!(Reader::new(&*with_header(8, &[2])), Err(Error::Version(2))));
    for (at, new) in
        [(9, &b"?"[..]), (10, &[255; 4]), (14, &[255; 4]), (10, &[0, 0, 9]), (16, &[9])]
    {
        let (_, samples, damage) = read(&with_header(at, new));
        assert!(samples == series(15) && !damage.is_empty(), "{at}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn no_bytes_can_hide_a_recording_or_invent_a_sample(
        pieces in prop::collection::vec(
            (0..VERSION_1.len(), 0..900_usize, prop::collection::vec(any::<u8>(), 0..40)),
            0..8,
        ),
    ) {
        let mut bytes = Vec::new();
        for (from, size, noise) in pieces {
            bytes.extend(VERSION_1[from..].iter().take(size).chain(&noise));
        }
        bytes.extend(VERSION_1);
        let (samples, all) = (read(&bytes).1, series(15));
        prop_assert!(samples.ends_with(&all) && samples.iter().all(|sample| all.contains(sample)));
    }
}
