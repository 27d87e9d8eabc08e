//! The built-in jobs. They use plain buffered `write` and `pwrite`, and never sync.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::FallocateFlags;
use rustix::io::Errno;
use serde::Serialize;
use unstall_core::Bytes;

use crate::noise::Noise;

const STREAM_BLOCK: u64 = 64 << 10;
const RANDOM_BLOCK: u64 = 8 << 10;
/// Random writes land in a file this many times their total, so that few of them merge.
const RANDOM_SPREAD: u64 = 4;
const REWRITE_PASSES: u64 = 5;
/// Small files take these sizes in turn: most files are tiny, and most bytes are in the others.
const SMALL_SIZES: [u64; 5] = [2 << 10, 4 << 10, 8 << 10, 16 << 10, 60 << 10];
const FILES_PER_FOLDER: usize = 100;

/// A pattern of writes. Its size is the total passed to `write`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// One file from start to end, like a copy or a dump
    Stream,
    /// 8 KiB blocks all over one file, like a database
    Random,
    /// One file written five times over
    Rewrite,
    /// Files of 2 to 60 KiB, like unpacking an archive
    SmallFiles,
}

impl Workload {
    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stream => "stream",
            Self::Random => "random",
            Self::Rewrite => "rewrite",
            Self::SmallFiles => "small-files",
        }
    }

    /// Writes `size` of incompressible data into `folder`. A single file is named `data`.
    pub fn write(self, folder: &Path, size: Bytes) -> io::Result<()> {
        let mut source = Source::new();
        let create = || File::create_new(folder.join("data"));
        match self {
            Self::Stream => source.append(&create()?, size.0),
            Self::Random => source.scatter(&create()?, size.0),
            Self::Rewrite => source.rewrite(&create()?, size.0),
            Self::SmallFiles => source.small_files(folder, size.0),
        }
    }

    /// The most files and folders that `size` of this workload creates.
    pub(crate) fn files(self, size: Bytes) -> u64 {
        if self != Self::SmallFiles {
            return 1;
        }
        let files = size.0.div_ceil(SMALL_SIZES.iter().sum()) * SMALL_SIZES.len() as u64;
        files + files.div_ceil(FILES_PER_FOLDER as u64)
    }

    /// The most space it takes on a file system that allocates in units of `block`.
    pub(crate) fn footprint(self, size: Bytes, block: Bytes) -> Bytes {
        let data = match self {
            Self::Stream | Self::SmallFiles => size.0,
            Self::Random => size.0.saturating_mul(RANDOM_SPREAD),
            Self::Rewrite => size.0.div_ceil(REWRITE_PASSES),
        };
        Bytes(data) + Bytes(self.files(size).saturating_mul(block.0))
    }
}

/// Appends `size` of incompressible data to `file`, as input for other programs.
pub fn append_noise(file: &File, size: Bytes) -> io::Result<()> {
    Source::new().append(file, size.0)
}

/// Writes fresh noise in each of the patterns.
pub(crate) struct Source {
    noise: Noise,
    buffer: Vec<u8>,
}

impl Source {
    pub(crate) fn new() -> Self {
        Self { noise: Noise::new(), buffer: vec![0; STREAM_BLOCK as usize] }
    }

    pub(crate) fn append(&mut self, mut file: &File, size: u64) -> io::Result<()> {
        pieces(size, STREAM_BLOCK).try_for_each(|length| file.write_all(self.block(length)))
    }

    fn scatter(&mut self, file: &File, size: u64) -> io::Result<()> {
        let span = size.saturating_mul(RANDOM_SPREAD);
        // Blocks in a sparse file would be allocated side by side, and written without a seek.
        match rustix::fs::fallocate(file, FallocateFlags::empty(), 0, span) {
            Ok(()) | Err(Errno::OPNOTSUPP | Errno::INVAL | Errno::NOSYS) => {}
            Err(error) => return Err(error.into()),
        }
        pieces(size, RANDOM_BLOCK).try_for_each(|length| {
            let offset = self.noise.below(span / RANDOM_BLOCK) * RANDOM_BLOCK;
            file.write_all_at(self.block(length), offset)
        })
    }

    fn rewrite(&mut self, file: &File, size: u64) -> io::Result<()> {
        for pass in pieces(size, size.div_ceil(REWRITE_PASSES).max(1)) {
            for (index, length) in (0..).zip(pieces(pass, STREAM_BLOCK)) {
                file.write_all_at(self.block(length), index * STREAM_BLOCK)?;
            }
        }
        Ok(())
    }

    fn small_files(&mut self, folder: &Path, mut left: u64) -> io::Result<()> {
        for (index, size) in SMALL_SIZES.into_iter().cycle().enumerate() {
            if left == 0 {
                break;
            }
            let parent = folder.join((index / FILES_PER_FOLDER).to_string());
            if index % FILES_PER_FOLDER == 0 {
                fs::create_dir(&parent)?;
            }
            let size = size.min(left);
            self.append(&File::create_new(parent.join(index.to_string()))?, size)?;
            left -= size;
        }
        Ok(())
    }

    fn block(&mut self, length: u64) -> &[u8] {
        let block = &mut self.buffer[..length as usize];
        self.noise.fill(block);
        block
    }
}

/// Lengths of at most `piece` that add up to `total`.
fn pieces(total: u64, piece: u64) -> impl Iterator<Item = u64> {
    (0..total.div_ceil(piece)).map(move |index| piece.min(total - index * piece))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;
    use crate::leftovers::file_bytes;

    fn bytes_passed_to_write() -> u64 {
        let text = fs::read_to_string("/proc/thread-self/io").unwrap();
        text.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap()
    }

    #[test]
    fn each_writes_exactly_its_size_within_its_footprint() {
        for &workload in Workload::value_variants() {
            for size in [1, 2_000_003].map(Bytes) {
                let folder = tempfile::tempdir().unwrap();
                let before = bytes_passed_to_write();
                workload.write(folder.path(), size).unwrap();
                assert_eq!(bytes_passed_to_write() - before, size.0, "{workload:?}");
                let left = file_bytes(folder.path());
                assert!(left > Bytes::ZERO && left <= workload.footprint(size, Bytes::ZERO));
            }
        }
    }

    #[test]
    fn random_writes_leave_most_of_the_file_untouched() {
        let folder = tempfile::tempdir().unwrap();
        Workload::Random.write(folder.path(), Bytes::mib(1)).unwrap();
        let data = fs::read(folder.path().join("data")).unwrap();
        let written = data.chunks(8192).filter(|block| block.iter().any(|&byte| byte != 0));
        assert!(data.len() > 3 << 20);
        assert!((80..=128).contains(&written.count()));
    }

    #[test]
    fn small_files_fill_one_folder_after_another() {
        let folder = tempfile::tempdir().unwrap();
        let size = Bytes::kib(90 * 21);
        Workload::SmallFiles.write(folder.path(), size).unwrap();
        let count = |name| fs::read_dir(folder.path().join(name)).unwrap().count();
        assert_eq!([".", "0", "1"].map(count), [2, 100, 5]);
        assert_eq!(Workload::SmallFiles.files(size), 107);
    }
}
