//! Finding out that a file system accepts requests to write back, and ignores them.

use unstall_core::Bytes;
use unstall_host::{Root, memory};

/// Windows in a row that write nothing, after which the file system is taken to ignore them.
const EMPTY_WINDOWS_MAX: u32 = 32;
/// Guessed windows grow as they come out empty, so there are few. Other evidence backs them.
const EMPTY_GUESSES_MIN: u32 = 4;
/// The kernel updates its totals in batches, so less than this says nothing.
const DIRTIED_MIN: Bytes = Bytes::mib(1);
/// The machine's backlog must have grown by this share of what was guessed, for the guess to be right.
const PILED_SHARE_MIN: f64 = 0.5;
/// If more than this share of that has been written meanwhile, it may have been the job's.
const WRITTEN_SHARE_MAX: f64 = 0.25;

/// What has entered and left the machine's backlog since boot.
#[derive(Clone, Copy, Debug)]
pub struct Turnover {
    dirtied: Bytes,
    written: Bytes,
}

impl Turnover {
    pub fn read() -> Option<Self> {
        let root = Root::live();
        Some(Self { dirtied: memory::dirtied(&root)?, written: memory::written(&root)? })
    }
}

/// The present run of windows that wrote nothing.
#[derive(Debug, Default)]
pub struct EmptyWindows {
    count: u32,
    /// What the doubtful ones were thought to hold, and the turnover at the first.
    asked: Bytes,
    start: Option<Turnover>,
    has_worked: bool,
    is_ignored: bool,
}

impl EmptyWindows {
    pub fn is_ignored(&self) -> bool {
        self.is_ignored
    }

    /// A window wrote something.
    pub fn clear(&mut self) {
        *self = Self { has_worked: true, ..Self::default() };
    }

    /// A window's pages were counted, and stayed dirty.
    pub fn certain(&mut self) {
        self.count += 1;
        self.is_ignored = self.count >= EMPTY_WINDOWS_MAX;
    }

    /// The disk took nothing of a window that was guessed to hold `asked`.
    ///
    /// It may have been a hole, or clean already, or have gone to another disk. So it counts only
    /// if no window has ever worked, the sweep `is_at_end` of a file, and about that much has piled
    /// up in the machine meanwhile.
    pub fn doubtful(
        &mut self,
        asked: Bytes,
        is_at_end: bool,
        turnover: impl Fn() -> Option<Turnover>,
    ) {
        if self.has_worked {
            return;
        }
        self.count += 1;
        self.asked += asked;
        if self.count == 1 {
            self.start = turnover();
        } else if is_at_end
            && self.count >= EMPTY_GUESSES_MIN
            && let Some((then, now)) = self.start.zip(turnover())
            // A counter that has wrapped would look like one that stood still.
            && now.written >= then.written
        {
            let (dirtied, written) = (now.dirtied - then.dirtied, now.written - then.written);
            self.is_ignored = dirtied >= self.asked.scale(PILED_SHARE_MIN).max(DIRTIED_MIN)
                && written < dirtied.scale(WRITTEN_SHARE_MAX);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Bytes = Bytes::kib(64);

    /// The verdict after 100 empty windows, during each of which the machine turned over so much.
    fn is_ignored(
        mut empty: EmptyWindows,
        is_at_end: bool,
        dirtied: Bytes,
        written: Bytes,
    ) -> bool {
        for n in 0..100 {
            let now = Turnover { dirtied: Bytes(dirtied.0 * n), written: Bytes(written.0 * n) };
            empty.doubtful(WINDOW, is_at_end, || Some(now));
        }
        empty.is_ignored()
    }

    #[test]
    fn guessed_windows_count_only_while_data_piles_up() {
        let (new, mut proven) = (EmptyWindows::default, EmptyWindows::default());
        proven.clear();
        assert!(is_ignored(new(), true, WINDOW, Bytes::ZERO));
        assert!(!is_ignored(proven, true, WINDOW, Bytes::ZERO), "a window has worked");
        assert!(!is_ignored(new(), false, WINDOW, Bytes::ZERO), "the dirt may lie further on");
        assert!(!is_ignored(new(), true, WINDOW, WINDOW), "a writer that syncs for itself");
        assert!(!is_ignored(new(), true, Bytes::ZERO, Bytes::ZERO), "holes");
    }

    #[test]
    fn counted_windows_must_come_in_a_row() {
        let mut empty = EmptyWindows::default();
        (1..EMPTY_WINDOWS_MAX).for_each(|_| empty.certain());
        empty.clear();
        (1..EMPTY_WINDOWS_MAX).for_each(|_| empty.certain());
        assert!(!empty.is_ignored());
        empty.certain();
        assert!(empty.is_ignored());
    }
}
