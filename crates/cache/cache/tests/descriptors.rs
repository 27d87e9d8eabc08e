//! A process that runs out of descriptors. The limit is the whole process's, so this is one test.

use std::fs::{self, File};
use std::iter;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use unstall_cache::{Bytes, Cache, FileId, Folder};

fn take_every_descriptor() -> Vec<File> {
    iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[test]
fn a_shortage_of_descriptors_loses_nothing() {
    let limit = Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit).unwrap();
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::builder(Bytes::mib(1)).start(Folder::open(&dir).unwrap()).unwrap();
    let [first, second, third] = [1, 2, 3].map(FileId);
    for file in [first, second, third] {
        cache.write(file, 0, b"data").unwrap();
    }

    // A file takes two descriptors, and either may be the one that is missing.
    let mut taken = take_every_descriptor();
    for _ in 0..2 {
        let said = cache.commit(first).unwrap_err().to_string();
        assert!(said.contains("Too many open files"), "{said}");
        cache.truncate(second, 1).unwrap_err();
        taken.extend(take_every_descriptor());
        taken.pop();
    }
    drop(taken);
    // A try that began during the shortage may still fail one commit.
    cache.commit(first).or_else(|_| cache.commit(first)).unwrap();
    assert!(cache.stats().retries > 1);

    // The folder closes a file of its own to open the next.
    let taken = take_every_descriptor();
    let retries = cache.stats().retries;
    cache.commit(second).unwrap();
    cache.commit(third).unwrap();
    assert_eq!((cache.stats().retries, cache.stats().failures), (retries, 0));
    drop(taken);

    cache.close().unwrap();
    for name in ["1", "2", "3"] {
        assert_eq!(fs::read(dir.path().join(name)).unwrap(), b"data");
    }
}
