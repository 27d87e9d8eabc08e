//! A cache over a folder of files.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fs, thread};

use tempfile::{TempDir, tempdir};
use unstall_cache::{Cache, FileId, Folder, Lsn};
use unstall_core::Bytes;

use crate::support::{BLOCK_SIZES, CACHE, Dice, Region, assert_same, start};

/// What the folder holds of `file`; nothing if it does not exist.
fn stored(dir: &TempDir, file: FileId) -> Vec<u8> {
    match fs::read(dir.path().join(file.0.to_string())) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        contents => contents.unwrap(),
    }
}

#[test]
fn files_grow_shrink_and_vanish_beside_checkpoints() {
    const LEN_MAX: usize = 600_000;
    for block in BLOCK_SIZES {
        let dir = tempdir().unwrap();
        let cache = start(Folder::open(&dir).unwrap(), block);
        let work = |file: FileId| {
            let mut region = Region { cache: &cache, file, start: 0, expected: Vec::new() };
            let mut dice = Dice(block.0 + file.0);
            for _ in 0..150 {
                match dice.below(50) {
                    0 => {
                        cache.delete(file).unwrap();
                        region.expected.clear();
                    }
                    1..4 => {
                        region.expected.resize(dice.below(LEN_MAX), 0);
                        cache.truncate(file, region.expected.len() as u64).unwrap();
                    }
                    4 => {
                        cache.commit(file).unwrap();
                        assert_same(&stored(&dir, file), &region.expected);
                    }
                    5 => drop(cache.checkpoint(Duration::ZERO).unwrap()),
                    _ => region.step(&mut dice, LEN_MAX),
                }
                assert_eq!(cache.len(file).unwrap(), region.expected.len() as u64);
            }
            (file, region.expected)
        };
        let files = thread::scope(|scope| {
            let threads = [0, 1, 2, 3].map(|number| scope.spawn(move || work(FileId(number))));
            threads.map(|thread| thread.join().unwrap())
        });
        cache.close().unwrap();
        for (file, expected) in files {
            assert_same(&stored(&dir, file), &expected);
        }
    }
}

#[test]
fn a_checkpoint_stores_every_file_and_a_new_cache_reads_them() {
    let dir = tempdir().unwrap();
    let contents = |file: FileId| Dice(file.0).bytes(1 + file.0 as usize * 997);
    let files = || (0..40).map(FileId);
    let cache = start(Folder::open(&dir).unwrap(), Bytes::kib(4));
    files().for_each(|file| cache.write(file, 0, &contents(file)).unwrap());
    cache.checkpoint(Duration::from_millis(50)).unwrap();
    files().for_each(|file| assert_same(&stored(&dir, file), &contents(file)));
    cache.close().unwrap();

    let cache = start(Folder::open(&dir).unwrap(), Bytes(512));
    let mut read = vec![0; 50_000];
    for file in files() {
        let count = cache.read(file, 0, &mut read).unwrap();
        assert_same(&read[..count], &contents(file));
    }
}

#[test]
fn looking_at_a_missing_file_does_not_create_it() {
    let dir = tempdir().unwrap();
    let (cache, file) = (start(Folder::open(&dir).unwrap(), Bytes::kib(4)), FileId(5));
    assert_eq!(cache.len(file).unwrap(), 0);
    assert_eq!(cache.read(file, 0, &mut [0; 10]).unwrap(), 0);
    cache.commit(file).unwrap();
    cache.delete(file).unwrap();
    cache.close().unwrap();
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn a_block_is_stored_only_once_its_log_is() {
    const LAST_GOOD: Lsn = Lsn(7);
    let (dir, logged) = (tempdir().unwrap(), Arc::new(AtomicU64::new(0)));
    let seen = Arc::clone(&logged);
    let log = move |lsn: Lsn| {
        seen.fetch_max(lsn.0, Ordering::SeqCst);
        if lsn <= LAST_GOOD { Ok(()) } else { Err(io::Error::other("the log is full")) }
    };
    let cache = Cache::builder(CACHE).log(log).start(Folder::open(&dir).unwrap()).unwrap();
    let file = FileId(1);
    cache.write_logged(file, 0, b"first", LAST_GOOD).unwrap();
    cache.commit(file).unwrap();
    assert_eq!(logged.load(Ordering::SeqCst), LAST_GOOD.0);

    let second = cache.write_logged(file, 0, b"later", Lsn(8)).and_then(|()| cache.commit(file));
    assert!(second.unwrap_err().to_string().contains("the log is full"));
    cache.close().unwrap_err();
    assert_eq!(stored(&dir, file), b"first");
}

#[test]
fn a_failure_stays_with_its_file_and_spares_the_others() {
    let dir = tempdir().unwrap();
    let cache = start(Folder::open(&dir).unwrap(), Bytes::kib(4));
    let (broken, sound, obstacle) = (FileId(1), FileId(2), dir.path().join("1"));
    assert_eq!(cache.len(broken).unwrap(), 0);
    fs::create_dir(&obstacle).unwrap();
    let error = cache.write(broken, 0, &[1; 4096]).and_then(|()| cache.commit(broken)).unwrap_err();
    assert!(error.to_string().contains(obstacle.to_str().unwrap()), "{error}");
    fs::remove_dir(&obstacle).unwrap();
    cache.commit(broken).unwrap_err();

    cache.write(sound, 0, b"sound").unwrap();
    cache.commit(sound).unwrap();
    assert_eq!(stored(&dir, sound), b"sound");

    cache.delete(broken).unwrap();
    cache.write(broken, 0, b"anew").unwrap();
    cache.close().unwrap();
    assert_eq!(stored(&dir, broken), b"anew");
}

#[test]
fn a_refusal_names_the_path_and_the_cause() {
    let (busy, file) = (tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let _first = Folder::open(&busy).unwrap();
    for (path, cause) in [
        (&*busy.path().join("missing"), "No such file"),
        (file.path(), "Not a directory"),
        (busy.path(), "is busy"),
    ] {
        let said = Folder::open(path).unwrap_err().to_string();
        assert!(said.contains(path.to_str().unwrap()) && said.contains(cause), "{said}");
    }
}

#[test]
fn a_moved_folder_is_an_error_and_not_a_folder_of_empty_files() {
    let parent = tempfile::tempdir().unwrap();
    let (path, moved) = (parent.path().join("data"), parent.path().join("moved"));
    fs::create_dir(&path).unwrap();
    fs::write(path.join("1"), b"kept").unwrap();
    let cache = start(Folder::open(&path).unwrap(), Bytes::kib(4));
    fs::rename(&path, &moved).unwrap();
    let gone = cache.len(FileId(1)).unwrap_err();
    fs::create_dir(&path).unwrap();
    let replaced = cache.write(FileId(1), 0, b"new").unwrap_err();
    for error in [gone, replaced, cache.delete(FileId(1)).unwrap_err()] {
        assert!(error.to_string().contains("moved or replaced"), "{error}");
    }
    assert_eq!(fs::read(moved.join("1")).unwrap(), b"kept");
}
