//! Telling a job that writes tiny files.

use unstall_core::Bytes;

/// Below this average, a request for each file costs more than its data on most disks.
const TINY: Bytes = Bytes::kib(12);
/// Fewer files than this are no flood.
const FILES_MIN: u64 = 128;
/// Half of the past is forgotten whenever it comes to this.
const MEMORY: Bytes = Bytes::mib(8);

/// The job's recent files, and what it wrote to them.
#[derive(Debug, Default)]
pub struct Sizes {
    files: u64,
    bytes: Bytes,
}

impl Sizes {
    pub fn add_file(&mut self) {
        self.files += 1;
    }

    pub fn add_bytes(&mut self, bytes: Bytes) {
        self.bytes += bytes;
        while self.bytes > MEMORY {
            (self.files, self.bytes) = (self.files / 2, self.bytes.scale(0.5));
        }
    }

    pub fn are_tiny(&self) -> bool {
        self.files >= FILES_MIN && self.bytes.0 / self.files < TINY.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_follows_the_recent_files() {
        let mut sizes = Sizes::default();
        let verdicts =
            [(100, 4), (50_000, 4), (1, 16_384), (2000, 8), (2000, 18)].map(|(count, kib)| {
                for _ in 0..count {
                    sizes.add_file();
                    sizes.add_bytes(Bytes::kib(kib));
                }
                sizes.are_tiny()
            });
        assert_eq!(verdicts, [false, true, false, true, false]);
    }
}
