//! unstall neither prevents a write lease nor breaks one.

use crate::helper::helper;
use crate::support::{HOLDS, folder, is_on_disk, quietly};

fn keeps_its_lease(options: &[&str], name: &str) {
    let folder = folder();
    if is_on_disk(folder.path()) {
        quietly(helper(&[options, &["--quiet"]].concat(), name).current_dir(&folder));
    }
}

#[test]
fn a_file_that_is_written_under_a_lease_is_left_alone() {
    HOLDS.into_iter().for_each(|hold| keeps_its_lease(hold, "lease-first"));
}

#[test]
fn with_the_shim_a_lease_is_granted_in_the_middle_of_pacing() {
    keeps_its_lease(&[], "lease-later");
}

#[test]
fn a_lease_on_a_closed_file_with_a_backlog_is_not_broken() {
    for hold in HOLDS {
        keeps_its_lease(&[hold, &["--rate", "24M"]].concat(), "lease-closed");
    }
}
