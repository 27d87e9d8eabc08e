//! `copy FROM TO`: copies to a new file, and shows how much is written and how much is durable.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use unstall_writer::{Progress, Writer};

fn copy(from: &Path, to: &Path) -> io::Result<Progress> {
    let mut source = io::BufReader::with_capacity(1 << 20, File::open(from)?);
    let mut writer = Writer::new(File::create_new(to)?)?
        .commit_every(Duration::from_secs(1))?
        .on_progress(|now| eprint!("\r{:>8} written, {:>8} durable", now.written, now.durable));
    io::copy(&mut source, &mut writer)?;
    writer.finish()
}

fn main() -> io::Result<()> {
    let paths: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [from, to] = &paths[..] else { return Err(io::Error::other("usage: copy FROM TO")) };
    eprintln!("\ncopied {}", copy(from, to)?.accepted);
    Ok(())
}

#[test]
fn the_copy_is_exact_and_overwrites_nothing() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let (from, to) = (folder.path().join("from"), folder.path().join("to"));
    let data: Vec<u8> = (0..700_001u32).flat_map(u32::to_le_bytes).collect();
    std::fs::write(&from, &data)?;
    assert_eq!(copy(&from, &to)?.written.0, data.len() as u64);
    assert!(copy(&to, &to).is_err());
    assert!(std::fs::read(to)? == data);
    Ok(())
}
