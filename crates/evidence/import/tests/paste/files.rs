//! Compression, folders, limits and errors.

use std::fs;
use std::io::{Read, Write, repeat};

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use unstall_core::Bytes;
use unstall_import::Problem;

use super::*;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &str) -> Vec<u8> {
    compress_to_vec(text.as_bytes(), CompressionLevel::Fastest)
}

fn bzip2(text: &str) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn xz(text: &str) -> Vec<u8> {
    let options = lzma_rust2::XzOptions::with_preset(0);
    let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), options).unwrap();
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn problem(source: impl Read, options: &Options) -> Problem {
    read_from("paste", source, options).unwrap_err().problem
}

#[test]
fn every_member_of_a_compressed_file_is_read_up_to_the_limit() {
    for pack in [gzip, zstd, bzip2, xz] {
        let packed = [pack(&VMSTAT[..200]), pack(&VMSTAT[200..])].concat();
        assert_eq!(read(&packed), read(VMSTAT));
        let options = Options { max_size: Some(Bytes(300)), ..Options::default() };
        assert!(matches!(problem(&packed[..], &options), Problem::TooLarge(Bytes(300))));

        let cut = read([pack(VMSTAT), pack(VMSTAT)[..15].to_vec()].concat());
        assert_eq!(values(&cut), values(&read(VMSTAT)));
        assert!(says(&cut, "cut short"));
    }
}

#[test]
fn what_cannot_be_read_says_why() {
    let options = Options::default();
    assert!(matches!(problem(&b" \n"[..], &options), Problem::Empty));
    assert!(matches!(problem(repeat(b'x'), &options), Problem::LongLine(1)));
    let message = problem(&b"Dear all,\nroom 101\n1 2 3\n"[..], &options).to_string();
    assert!(message.contains("known format") && message.contains("\n  vmstat"), "{message}");
}

#[test]
fn a_folder_gives_what_it_can_and_each_file_once() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [folder.path().into(), folder.path().join("old/a.gz")];
    fs::write(folder.path().join("notes"), "call me").unwrap();
    let error = unstall_import::read(&paths[..1], &Options::default()).unwrap_err();
    assert!(matches!(error.problem, Problem::Unknown));

    fs::create_dir(folder.path().join("old")).unwrap();
    fs::write(&paths[1], gzip(VMSTAT)).unwrap();
    std::os::unix::fs::symlink(folder.path(), folder.path().join("loop")).unwrap();
    let found = unstall_import::read(&paths, &Options::default()).unwrap();
    assert_eq!(values(&found), values(&read(VMSTAT)));
    assert!(says(&found, "passed over"));
}
