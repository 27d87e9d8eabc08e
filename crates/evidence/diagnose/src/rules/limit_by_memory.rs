//! `dirty-limit-by-memory`: the dirty limit is a part of memory, whatever the devices can write.
//!
//! Most machines are set so, and it is worth a word only where settings are all there is to read.

use crate::series::Series;
use crate::{Cause, Confidence, Finding, Severity};

pub(super) fn find(series: &Series) -> Vec<Finding> {
    let is_alone = series.moments().nth(1).is_none() && series.timeline.events.is_empty();
    let is_ratio = series.setting("vm.dirty_bytes").is_none_or(|bytes| bytes == 0);
    let ratio = series.setting("vm.dirty_ratio").filter(|ratio| *ratio > 0 && is_ratio && is_alone);
    let tell = |ratio| {
        let summary =
            format!("Up to {ratio}% of free and cached memory may be dirty, however slow the disk");
        Finding::stating(
            "dirty-limit-by-memory",
            (Severity::Info, Cause::None, Confidence::High),
            summary,
        )
        .citing_settings(series.timeline, &["vm.dirty_ratio", "vm.dirty_background_ratio"])
        .advising("To check", "unstall check")
    };
    ratio.map(tell).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use unstall_timeline::Timeline;

    use crate::testing::{found, set};

    #[test]
    fn a_limit_in_bytes_overrides_the_ratio() {
        let is_found = |bytes| {
            let settings = [("vm.dirty_ratio", 20), ("vm.dirty_bytes", bytes)];
            found("dirty-limit-by-memory", &set(Timeline::default(), &settings)).is_some()
        };
        assert!(is_found(0));
        assert!(!is_found(1 << 28));
    }
}
