//! `waiting-without-io`: tasks wait for I/O, yet nothing is read, written or under write-back.
//!
//! Their requests are stuck where no counter sees them: in a suspended device or a silent server.

use std::time::Duration;

use unstall_core::Rate;

use crate::phrases::lasting;
use crate::series::{Series, longest};
use crate::{Cause, Confidence, Finding, Severity};

const LENGTH_MIN: Duration = Duration::from_secs(5);
const TRICKLE: Rate = Rate(16 << 10);

pub(super) fn find(series: &Series) -> Vec<Finding> {
    let spells = series.spells(LENGTH_MIN, |m| {
        m.is_waiting == Some(true)
            && m.is_flushing() == Some(false)
            && m.reading.max(m.writing).is_some_and(|most| most <= TRICKLE)
            && m.silent().is_none()
    });
    let Some(spell) = longest(&spells) else { return Vec::new() };
    let summary = format!("Tasks waited for I/O{} while no disk did any", lasting(spell));
    let weight = (Severity::Warning, Cause::Other, Confidence::Medium);
    let text = "Next to nothing was read, written or under write-back.".to_owned();
    let finding = Finding::stating("waiting-without-io", weight, summary)
        .citing(spell.first().levels.origin, text)
        .citing_waits(spell)
        .during(&spells);
    vec![finding.advising("Look for", "A suspended device, a lost path or a slow file server.")]
}

#[cfg(test)]
mod tests {
    use crate::testing::{Row, found, table};

    #[test]
    fn it_takes_knowing_that_nothing_is_under_write_back() {
        let is_found = |row| found("waiting-without-io", &table(&[(9, row)])).is_some();
        let stuck = Row::new().tasks(3, 95).flow(0, 0);
        assert!(is_found(stuck.clone().levels(0, 0)));
        assert!(!is_found(stuck.clone().levels(0, 900)));
        assert!(!is_found(stuck));
    }
}
