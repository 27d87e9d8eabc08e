//! Which process, if any, is behind a disk's reads. Pure.
//!
//! The kernel counts what each process reads from storage, but not from which disk. So the fastest
//! reader may be reading another, and its open files have to tie it to this one.

use unstall_core::Rate;

use super::Reader;

/// The reader accounts for this part of the disk's speed. Over half, so that only one can.
const SHARE_MIN: f64 = 0.6;
/// A process that reads this many times faster than the disk is reading something else.
const SHARE_MAX: f64 = 1.5;

/// A process that reads from storage.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub reader: Reader,
    /// From all storage.
    pub reading: Rate,
    /// How fast its offsets advance in files on the disk. `None` if it has none open for reading.
    pub advance: Option<Rate>,
    /// Whether it has a file open for reading that is, or may be, on other storage.
    pub has_files_elsewhere: bool,
}

/// Whether `part` is enough to account for a disk that is read at `speed`.
pub fn accounts_for(part: Rate, speed: Rate) -> bool {
    part.0 as f64 >= speed.0 as f64 * SHARE_MIN
}

/// The one suspect that the evidence points to. An advancing offset is the better evidence;
/// `pread` moves none, and then the speed has to match with no other file to explain it.
pub fn blame(suspects: &[Suspect], speed: Rate) -> Option<Reader> {
    let fast = || suspects.iter().filter(|it| accounts_for(it.reading, speed));
    let mut found: Vec<_> = fast()
        .filter(|it| it.advance.is_some_and(|advance| accounts_for(advance, speed)))
        .collect();
    if found.is_empty() {
        let is_in_step = |it: &Suspect| it.reading.0 as f64 <= speed.0 as f64 * SHARE_MAX;
        found.extend(
            fast().filter(|it| it.advance.is_some() && !it.has_files_elsewhere && is_in_step(it)),
        );
    }
    match found[..] {
        [only] => Some(only.reader.clone()),
        _ => None,
    }
}
