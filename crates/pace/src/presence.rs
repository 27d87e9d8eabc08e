//! Whether a disk was taken away, and whether the job's data went with it.
//!
//! Write errors cannot be relied on to tell. A disk that has gone has no size, so a read of it ends
//! without one, and nothing is left to open for the closing sync. Yet a job may also detach a disk
//! that it has finished with, so what counts is what was going on at the last sight of it.

use unstall_host::block::{Disk, Medium};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fate {
    #[default]
    Present,
    /// It went while nothing was being written.
    Withdrawn,
    /// It went in the middle of writing.
    Lost,
}

#[derive(Debug, Default)]
pub struct Presence {
    medium: Option<Medium>,
    was_writing: bool,
    fate: Fate,
}

impl Presence {
    pub fn of(disk: Option<&Disk>) -> Self {
        Self { medium: disk.and_then(Disk::medium), ..Self::default() }
    }

    /// Looks for the disk. `is_writing` holds from now until the next look.
    pub fn look(&mut self, is_writing: bool) -> Fate {
        self.note(self.medium.as_ref().is_none_or(Medium::is_there), is_writing)
    }

    fn note(&mut self, is_there: bool, is_writing: bool) -> Fate {
        if self.fate == Fate::Present && !is_there {
            self.fate = if self.was_writing { Fate::Lost } else { Fate::Withdrawn };
        }
        self.was_writing = is_writing;
        self.fate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(looks: &[(bool, bool)]) -> Option<Fate> {
        let mut presence = Presence::default();
        looks.iter().map(|&(is_there, is_writing)| presence.note(is_there, is_writing)).last()
    }

    #[test]
    fn the_last_sight_of_a_disk_decides_its_fate_for_good() {
        let (writing, idle, gone) = ((true, true), (true, false), (false, true));
        assert_eq!(after(&[writing, idle]), Some(Fate::Present));
        assert_eq!(after(&[idle, writing, gone]), Some(Fate::Lost));
        assert_eq!(after(&[writing, gone, idle, gone]), Some(Fate::Lost));
        assert_eq!(after(&[writing, idle, gone, gone]), Some(Fate::Withdrawn));
    }
}
