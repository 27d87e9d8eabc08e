//! `segments FOLDER`: fills several new files with `pwrite`, a thread each, under one pacer.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{env, io, panic, thread};

use unstall_writer::{PacedFile, Pacer};

const SEGMENTS: u8 = 4;
const BLOCK: usize = 64 << 10;

fn fill(segment: &PacedFile, byte: u8, blocks: u64) -> io::Result<()> {
    let block = vec![byte; BLOCK];
    for offset in (0..blocks).map(|index| index * BLOCK as u64) {
        segment.file().write_all_at(&block, offset)?;
        thread::sleep(segment.wrote(offset, BLOCK)?);
    }
    segment.sync()
}

fn write_segments(path: &Path, blocks: u64) -> io::Result<()> {
    let folder = File::open(path)?;
    let pacer = Pacer::of(&folder)?;
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for number in 0..SEGMENTS {
            let segment = pacer.track(File::create_new(path.join(format!("segment-{number}")))?)?;
            threads.push(scope.spawn(move || fill(&segment, number, blocks)));
        }
        threads.into_iter().try_for_each(|t| t.join().unwrap_or_else(|e| panic::resume_unwind(e)))
    })?;
    // The new names are durable only once their folder is.
    folder.sync_all()
}

fn main() -> io::Result<()> {
    let folder = env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: segments FOLDER"))?;
    write_segments(folder.as_ref(), 1024)
}

#[test]
fn each_segment_holds_its_own_bytes() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    write_segments(folder.path(), 16)?;
    for number in 0..SEGMENTS {
        let data = std::fs::read(folder.path().join(format!("segment-{number}")))?;
        assert!(data == vec![number; 16 * BLOCK]);
    }
    Ok(())
}
