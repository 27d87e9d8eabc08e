//! A cache over one image file.

use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{fs, thread};

use tempfile::NamedTempFile;
use unstall_cache::Device;
use unstall_core::Bytes;

use crate::support::{BLOCK_SIZES, Dice, Region, assert_same, start};

fn image(contents: &[u8]) -> NamedTempFile {
    let image = NamedTempFile::new().unwrap();
    fs::write(&image, contents).unwrap();
    image
}

#[test]
fn threads_that_share_blocks_each_find_their_own_bytes_after_a_commit() {
    // Neither the regions nor the image end at a block's edge.
    const REGION: usize = 700_001;
    const THREADS: usize = 4;
    for block in BLOCK_SIZES {
        let before = Dice(block.0).bytes(THREADS * REGION);
        let image = image(&before);
        let cache = start(Device::open(&image).unwrap(), block);
        let work = |number: usize| {
            let (start, expected) = (number * REGION, &before[number * REGION..][..REGION]);
            let (start, expected) = (start as u64, expected.to_vec());
            let mut region = Region { cache: &cache, file: Device::FILE, start, expected };
            let mut dice = Dice(block.0 + start);
            for round in 0..4 {
                (0..40).for_each(|_| region.step(&mut dice, REGION));
                match round % 2 {
                    0 => cache.commit(Device::FILE).unwrap(),
                    _ => cache.commit_range(Device::FILE, start..start + REGION as u64).unwrap(),
                }
            }
            region.expected
        };
        let regions = thread::scope(|scope| {
            let threads: [_; THREADS] = std::array::from_fn(|n| scope.spawn(move || work(n)));
            threads.map(|thread| thread.join().unwrap())
        });
        assert_same(&fs::read(&image).unwrap(), &regions.concat());
        cache.close().unwrap();
    }
}

#[test]
fn closing_writes_everything_out_and_frees_the_image() {
    let image = image(&[0; 10_000]);
    let cache = start(Device::open(&image).unwrap(), Bytes::kib(4));
    cache.write(Device::FILE, 9996, b"tail").unwrap();
    cache.close().unwrap();
    assert_same(&fs::read(&image).unwrap(), &[&[0; 9996][..], b"tail"].concat());
    assert_eq!(Device::open(&image).unwrap().size(), Bytes(10_000));
}

#[test]
fn what_would_change_the_size_is_refused_and_harms_nothing() {
    let image = image(&[7; 10_000]);
    let cache = start(Device::open(&image).unwrap(), Bytes::kib(4));
    cache.write(Device::FILE, 9000, b"kept").unwrap();
    let past_the_end = cache.write(Device::FILE, 9999, b"no");
    assert_eq!(past_the_end.unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(cache.truncate(Device::FILE, 5).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(cache.delete(Device::FILE).unwrap_err().kind(), ErrorKind::Unsupported);
    cache.commit(Device::FILE).unwrap();
    assert_same(&fs::read(&image).unwrap(), &[&[7; 9000][..], b"kept", &[7; 996]].concat());
}

#[test]
fn a_committed_range_is_in_the_image_while_the_cache_runs() {
    let image = image(&[0; 1 << 16]);
    let cache = start(Device::open(&image).unwrap(), Bytes::kib(4));
    cache.write(Device::FILE, 4094, b"both").unwrap();
    cache.commit_range(Device::FILE, 4094..4098).unwrap();
    let mut found = [0; 4];
    image.as_file().read_exact_at(&mut found, 4094).unwrap();
    assert_eq!(&found, b"both");
}

#[test]
fn a_refusal_names_the_path_and_the_cause() {
    let (folder, empty, busy) = (tempfile::tempdir().unwrap(), image(b""), image(b"data"));
    let _first = Device::open(&busy).unwrap();
    for (path, kind, cause) in [
        (&*folder.path().join("missing"), ErrorKind::NotFound, "No such file"),
        (folder.path(), ErrorKind::InvalidInput, "neither a regular file nor a block device"),
        (Path::new("/dev/null"), ErrorKind::InvalidInput, "neither a regular file"),
        (empty.path(), ErrorKind::InvalidInput, "is empty"),
        (busy.path(), ErrorKind::ResourceBusy, "is busy"),
    ] {
        let error = Device::open(path).unwrap_err();
        let said = error.to_string();
        assert_eq!(error.kind(), kind, "{said}");
        assert!(said.contains(path.to_str().unwrap()) && said.contains(cause), "{said}");
    }
}
