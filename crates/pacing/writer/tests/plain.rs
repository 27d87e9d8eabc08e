//! What holds on any file system, without privileges.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use unstall_writer::{Bytes, Pacer, Writer};

fn data() -> Vec<u8> {
    (0..500_003u32).flat_map(u32::to_le_bytes).collect()
}

fn memory_file() -> io::Result<File> {
    Ok(memfd_create("test", MemfdFlags::CLOEXEC)?.into())
}

#[test]
fn bytes_land_where_a_plain_file_would_put_them() {
    let (folder, data) = (tempfile::tempdir().unwrap(), data());
    let path = folder.path().join("file");
    fs::write(&path, "header").unwrap();
    let mut file = File::options().write(true).open(&path).unwrap();
    file.seek(SeekFrom::Start(3)).unwrap();
    let mut writer = Writer::new(file).unwrap();
    writer.write_all(&data).unwrap();
    assert_eq!(writer.write(&[]).unwrap(), 0);
    writer.rewind().unwrap();
    writer.write_all(b"H").unwrap();
    assert_eq!(writer.finish().unwrap().accepted.0, data.len() as u64 + 1);
    assert!(fs::read(path).unwrap() == [b"Hea", &data[..]].concat());
}

#[test]
fn an_appended_record_is_never_cut() {
    let (file, data) = (tempfile::NamedTempFile::new().unwrap(), data());
    fs::write(&file, "old").unwrap();
    let mut writer = Writer::new(File::options().append(true).open(&file).unwrap()).unwrap();
    assert_eq!(writer.write(&data).unwrap(), data.len());
    drop(writer);
    assert!(fs::read(&file).unwrap() == [b"old", &data[..]].concat());
}

#[test]
fn a_pipe_passes_through_and_is_never_called_durable() {
    let (mut output, input) = io::pipe().unwrap();
    let reader = thread::spawn(move || {
        let mut read = Vec::new();
        output.read_to_end(&mut read).map(|_| read)
    });
    let (report, reports) = mpsc::channel();
    let mut writer = Writer::new(OwnedFd::from(input).into())
        .and_then(|writer| writer.commit_every(Duration::ZERO))
        .unwrap()
        .on_progress(move |now| report.send(now).unwrap());
    assert!(!writer.is_paced());
    writer.write_all(&data()).unwrap();
    let end = writer.finish().unwrap();
    assert_eq!((end.written.0, end.durable), (data().len() as u64, Bytes::ZERO));
    assert_eq!(reports.iter().last(), Some(end));
    assert!(reader.join().unwrap().unwrap() == data());
}

#[test]
fn memory_asks_for_no_wait_and_is_never_called_durable() {
    let file = memory_file().unwrap();
    let paced = Pacer::of(&file).unwrap().track(file).unwrap();
    assert_eq!(paced.wrote(0, 1 << 30).unwrap(), Duration::ZERO);
    let mut writer = Writer::new(memory_file().unwrap()).unwrap();
    writer.write_all(b"data").unwrap();
    assert_eq!(writer.finish().unwrap().durable, Bytes::ZERO);
}

#[test]
fn another_device_and_an_impossible_range_are_refused() {
    let file = tempfile::tempfile().unwrap();
    let pacer = Pacer::of(&file).unwrap();
    let (_, pipe) = io::pipe().unwrap();
    let refusal = pacer.track(OwnedFd::from(pipe).into()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::CrossesDevices);
    let paced = pacer.track(file).unwrap();
    for offset in [u64::MAX, i64::MAX as u64] {
        assert_eq!(paced.wrote(offset, 1).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    paced.sync().unwrap();
}
