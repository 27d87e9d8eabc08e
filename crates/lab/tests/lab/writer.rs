//! The writer library on modelled disks.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::fs::{Advice, fadvise};
use unstall_core::{Bytes, Rate};
use unstall_lab::{Disk, Fs, Model};
use unstall_writer::{Pacer, Writer};

const BLOCK: usize = 256 << 10;
const SPEED: Rate = Rate::mib_per_s(8);
const SIZE: Bytes = Bytes::mib(22);
/// One and a half seconds at `SPEED`.
const BACKLOG_MAX: Bytes = Bytes::mib(12);
const WINDOW_MAX: Bytes = Bytes::mib(3);

fn data(size: Bytes) -> Vec<u8> {
    (0..size.0 / 8).flat_map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes()).collect()
}

fn slow(fs: Fs) -> Disk {
    let disk = Disk::builder(Model::flat().with_speed(SPEED)).fs(fs).start().unwrap();
    disk.reset_counters().unwrap();
    disk
}

fn create(disk: &Disk, name: &str) -> File {
    File::create(disk.path().join(name)).unwrap()
}

fn read_from_disk(path: &Path) -> Vec<u8> {
    fadvise(File::open(path).unwrap(), 0, None, Advice::DontNeed).unwrap();
    fs::read(path).unwrap()
}

/// Has `write` write the blocks of `data`, and checks the backlog by the disk's own counters.
/// Returns the most that the disk had in hand at once.
#[track_caller]
fn assert_bounded(
    what: &str,
    disk: &Disk,
    data: &[u8],
    mut write: impl FnMut(usize, &[u8]),
) -> Bytes {
    for (index, block) in data.chunks(BLOCK).enumerate() {
        write(index, block);
        let backlog = Bytes(((index + 1) * BLOCK) as u64) - disk.counters().unwrap().written;
        assert!(backlog < BACKLOG_MAX, "{what}: a backlog of {backlog}");
    }
    disk.set_model(None).unwrap();
    disk.counters().unwrap().window_max
}

#[track_caller]
fn assert_eio<T: std::fmt::Debug>(result: io::Result<T>) {
    assert_eq!(result.unwrap_err().raw_os_error(), Some(libc::EIO));
}

#[test]
#[ignore = "lab tier: needs root"]
fn the_backlog_is_bounded_and_the_bytes_exact_from_any_start() {
    let data = data(SIZE);
    let head = vec![0; (32 << 20) + 5];
    for (fs, appends) in
        [(Fs::Ext4, true), (Fs::Xfs, false), (Fs::Btrfs, false), (Fs::Overlay, true)]
    {
        let disk = slow(fs);
        let path = disk.path().join("file");
        create(&disk, "file").set_len(head.len() as u64).unwrap();
        let mut file = File::options().write(true).append(appends).open(&path).unwrap();
        if !appends {
            file.seek(SeekFrom::End(0)).unwrap();
        }
        let mut writer = Writer::new(file).unwrap();
        let window = assert_bounded(&format!("{fs:?}"), &disk, &data, |_, block| {
            writer.write_all(block).unwrap()
        });
        // On btrfs, several MiB can reach the disk at once, so only the backlog is bounded.
        assert!(window < WINDOW_MAX || fs == Fs::Btrfs, "{fs:?}: a window of {window}");
        let end = writer.finish().unwrap();
        assert_eq!([end.accepted, end.written, end.durable], [SIZE; 3], "{fs:?}");
        assert!(read_from_disk(&path) == [&head[..], &data].concat(), "{fs:?}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn writers_and_dropped_files_share_one_backlog() {
    let (disk, data) = (slow(Fs::Ext4), data(SIZE));
    let pacer = Pacer::of(File::open(disk.path()).unwrap()).unwrap();
    let mut writer = Writer::new(create(&disk, "stream")).unwrap();
    let window = assert_bounded("shared", &disk, &data, |index, block| {
        if index % 2 == 0 {
            return writer.write_all(block).unwrap();
        }
        let paced = pacer.track(create(&disk, &index.to_string())).unwrap();
        paced.file().write_all_at(block, 0).unwrap();
        sleep(paced.wrote(0, block.len()).unwrap());
    });
    assert!(window < WINDOW_MAX, "a window of {window}");
    drop(writer);
    pacer.drain().unwrap();
    assert_eq!(pacer.backlog(), Bytes::ZERO);
    assert!(disk.counters().unwrap().written >= SIZE);
    let open = fs::read_dir("/proc/self/fd").unwrap().flat_map(|fd| fs::read_link(fd?.path()));
    assert_eq!(open.filter(|path| path.starts_with(disk.path())).count(), 0);
    for (index, block) in data.chunks(BLOCK).enumerate().skip(1).step_by(2) {
        assert!(read_from_disk(&disk.path().join(index.to_string())) == block);
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn durable_grows_while_writing_and_is_never_ahead_of_the_flushed_data() {
    let block = data(Bytes(BLOCK as u64));
    for fs in [Fs::Ext4, Fs::Xfs, Fs::Overlay] {
        let disk = Disk::builder(Model::cached()).fs(fs).start().unwrap();
        let flushed = || disk.counters().map(|now| now.written - now.unflushed).unwrap();
        rustix::fs::syncfs(File::open(disk.path()).unwrap()).unwrap();
        let before = flushed();
        let writer = Writer::new(create(&disk, "file")).unwrap();
        let mut writer = writer.commit_every(Duration::from_millis(30)).unwrap();
        let (mut durable, mut commits) = (Bytes::ZERO, 0);
        while commits < 3 {
            writer.write_all(&block).unwrap();
            let now = writer.progress();
            assert!(now.durable <= flushed() - before, "{fs:?}: {now:?}");
            assert!(now.durable >= durable && now.accepted < Bytes::mib(1024), "{fs:?}: {now:?}");
            commits += u32::from(now.durable > durable);
            durable = now.durable;
        }
        let end = writer.finish().unwrap();
        assert!(end.durable == end.accepted && end.durable <= flushed() - before, "{fs:?}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_write_back_error_outlasts_the_disks_recovery() {
    let block = data(Bytes(BLOCK as u64));
    for (fs, commits) in
        [(Fs::Ext4, false), (Fs::Ext4, true), (Fs::Xfs, false), (Fs::Overlay, false)]
    {
        let disk = slow(fs);
        let mut writer = Writer::new(create(&disk, "file")).unwrap();
        writer.write_all(&block).unwrap();
        let durable = writer.sync().unwrap().durable;
        if commits {
            writer = writer.commit_every(Duration::ZERO).unwrap();
        }
        disk.fail_writes(true).unwrap();
        let first = (0..1024).try_for_each(|_| writer.write_all(&block)).unwrap_err();
        disk.fail_writes(false).unwrap();
        let later = [writer.write_all(b"x"), writer.flush(), writer.sync().map(drop)];
        assert_eq!(writer.progress().durable, durable, "{fs:?}");
        for result in later.into_iter().chain([writer.finish().map(drop)]) {
            assert_eq!(result.unwrap_err().raw_os_error(), first.raw_os_error(), "{fs:?}");
        }
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_failed_background_commit_reaches_an_idle_writer() {
    let disk = slow(Fs::Ext4);
    let mut writer = Writer::new(create(&disk, "file")).unwrap();
    disk.fail_writes(true).unwrap();
    writer.write_all(b"little").unwrap();
    let (mut writer, began) = (writer.commit_every(Duration::ZERO).unwrap(), Instant::now());
    while writer.flush().is_ok() && began.elapsed() < Duration::from_secs(60) {
        sleep(Duration::from_millis(5));
    }
    disk.fail_writes(false).unwrap();
    assert_eq!(writer.progress().durable, Bytes::ZERO);
    assert_eio(writer.finish());
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_error_reaches_the_files_own_fsync_and_outlives_the_file() {
    let disk = slow(Fs::Ext4);
    let pacer = Pacer::of(File::open(disk.path()).unwrap()).unwrap();
    let [kept, dropped] = ["kept", "dropped"].map(|name| create(&disk, name));
    let (other, page) = (Pacer::of(&kept).unwrap(), [7; 4096]);
    let (kept, dropped) = (other.track(kept).unwrap(), pacer.track(dropped).unwrap());
    // With the blocks in place, only data fails, and the journal stays sound.
    for paced in [&kept, &dropped] {
        paced.file().write_all_at(&page, 0).unwrap();
        paced.sync().unwrap();
    }
    disk.fail_writes(true).unwrap();
    for paced in [&kept, &dropped] {
        paced.file().write_all_at(&page, 0).unwrap();
        paced.wrote(0, page.len()).unwrap();
    }
    drop(dropped);
    assert_eio(pacer.drain());
    assert_eio(other.drain());
    disk.fail_writes(false).unwrap();
    assert_eio(kept.file().sync_all());
    kept.file().sync_all().expect("the kernel reports an error once");
    assert_eio(kept.sync());
    assert_eio(kept.wrote(0, 1));
    assert_eio(pacer.drain());
}

#[test]
#[ignore = "lab tier: needs root"]
fn little_is_unflushed_beside_another_writer() {
    use crate::run::caches::{SIZE, assert_flushed_in_company, cached};

    let disk = cached();
    let file = std::fs::File::create(disk.path().join("copy")).unwrap();
    assert_flushed_in_company(&disk, || {
        let mut writer = unstall_writer::Writer::new(file).unwrap();
        std::io::Write::write_all(&mut writer, &vec![1; SIZE.0 as usize]).unwrap();
        writer.finish().unwrap();
    });
}
