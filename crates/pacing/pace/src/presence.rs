//! Whether a disk was taken away, and whether the job's data went with it.
//!
//! Write errors cannot be relied on to tell. A disk that has gone has no size, so a read of it ends
//! without one, and nothing is left to open for the closing sync. Yet a job may also detach a disk
//! that it has finished with, so what counts is what was going on at the last sight of it.

use unstall_host::Root;
use unstall_host::block::{Disk, Medium};

/// The worst that has happened to any disk of one name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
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
    /// `None` unless it is hardware.
    name: Option<String>,
    medium: Option<Medium>,
    was_writing: bool,
    fate: Fate,
}

impl Presence {
    pub fn of(disk: Option<&Disk>) -> Self {
        let (name, medium) =
            disk.and_then(|disk| Some((disk.name.clone(), disk.medium()?))).unzip();
        Self { name, medium, ..Self::default() }
    }

    pub fn is_watched(&self) -> bool {
        self.name.is_some()
    }

    /// Looks for the disk. `is_writing` holds from now until the next look.
    pub fn look(&mut self, root: &Root, is_writing: bool) -> Fate {
        if self.medium.take_if(|medium| !medium.is_there()).is_some() {
            self.fate = self.fate.max(if self.was_writing { Fate::Lost } else { Fate::Withdrawn });
        }
        // The job may go on with another stick, which gets the same name.
        if let Some(name) = self.name.as_ref().filter(|_| is_writing && self.medium.is_none()) {
            let medium = Disk::named(root, name).and_then(|disk| disk.medium());
            self.medium = medium.filter(Medium::is_there);
        }
        self.was_writing = is_writing;
        self.fate
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Each look is a card reader's size, and whether the job is writing.
    fn after(looks: &[(&str, bool)]) -> Option<Fate> {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::at(folder.path());
        let size = root.join("sys/class/block/sdb/size");
        fs::create_dir_all(root.join("sys/class/block/sdb/device")).unwrap();
        fs::write(&size, "2048").unwrap();
        let mut presence = Presence::of(Disk::named(&root, "sdb").as_ref());
        let mut fate = None;
        for &(sectors, is_writing) in looks {
            fs::write(&size, sectors).unwrap();
            fate = Some(presence.look(&root, is_writing));
        }
        fate
    }

    #[test]
    fn the_last_sight_of_each_card_decides_and_the_worst_stands() {
        let (writing, idle, gone) = (("2048", true), ("2048", false), ("0", true));
        assert_eq!(after(&[writing, idle]), Some(Fate::Present));
        assert_eq!(after(&[idle, writing, gone]), Some(Fate::Lost));
        assert_eq!(after(&[writing, idle, gone, gone]), Some(Fate::Withdrawn));
        assert_eq!(after(&[idle, gone, writing, gone]), Some(Fate::Lost));
        assert_eq!(after(&[writing, gone, writing, idle, gone]), Some(Fate::Lost));
    }
}
