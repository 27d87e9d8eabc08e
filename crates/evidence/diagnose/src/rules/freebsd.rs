//! `freebsd-cluster-too-large`: one cluster of small buffers does not fit under the low dirty
//! watermark. `freebsd-dirty-buffers`: the counters show writers running into the watermarks.
//!
//! The writer holds its file's lock while it builds a cluster, so the buffer daemon can flush none
//! of those buffers. It scans in vain, and writes whatever else it finds, out of order.

use unstall_core::Bytes;

use crate::series::Series;
use crate::{Cause, Confidence, Finding, Severity};

const SECTOR: u64 = 512;
/// The smallest block of UFS.
const BLOCK: u64 = 4096;
/// `kern.maxphys`, where it is not shown.
const CLUSTER: u64 = 128 << 10;
const WATERMARKS: [&str; 4] =
    ["vfs.lodirtybuffers", "vfs.hidirtybuffers", "vfs.dirtybufthresh", "kern.maxphys"];
const FLUSHES: [&str; 2] = ["vfs.dirtybufferflushes", "vfs.altbufferflushes"];

pub(super) fn find(series: &Series) -> Vec<Finding> {
    let flushes =
        FLUSHES.iter().filter_map(|name| series.setting(name)).fold(0, u64::saturating_add);
    let high = series.setting("vfs.hidirtybuffers").filter(|high| *high > 0);
    let is_full = high.is_some() && series.setting("vfs.numdirtybuffers") >= high;
    let cluster = cluster(series, is_full || flushes > 0);
    let counters = (is_full || flushes > 0).then(|| {
        let (weight, summary) = match is_full {
            true => (
                (Severity::Critical, Cause::WriteBack, Confidence::Medium),
                "Dirty buffers are at the high watermark, where writers block".to_owned(),
            ),
            false => (
                (Severity::Info, Cause::None, Confidence::Medium),
                format!("Since boot, writers had to flush their own buffers {flushes} times"),
            ),
        };
        Finding::stating("freebsd-dirty-buffers", weight, summary)
            .citing_settings(series.timeline, &["vfs.numdirtybuffers", "vfs.hidirtybuffers"])
            .citing_settings(series.timeline, &FLUSHES)
    });
    cluster.into_iter().chain(counters).collect()
}

fn cluster(series: &Series, is_shown: bool) -> Option<Finding> {
    let low = series
        .setting("vfs.lodirtybuffers")
        .or(series.setting("vfs.hidirtybuffers").map(|high| high / 2));
    let low = low.filter(|low| *low > 0)?;
    let cluster = series.setting("kern.maxphys").unwrap_or(CLUSTER);
    // No setting shows the size of a buffer. Only small machines use single sectors.
    let buffer = [(BLOCK, cluster), (SECTOR, cluster.min(CLUSTER))]
        .into_iter()
        .find_map(|(buffer, cluster)| (low.saturating_mul(buffer) < cluster).then_some(buffer))?;
    let (room, cluster) = (Bytes(low * buffer), Bytes(cluster));
    let confidence = if is_shown { Confidence::Medium } else { Confidence::Low };
    let summary = format!("A cluster of {cluster} does not fit under the low dirty watermark");
    let text = format!(
        "With buffers of {}, {low} of them hold {room}, and a cluster takes {}. It fits only if the file system's blocks are {} or more.",
        Bytes(buffer),
        cluster.0 / buffer,
        Bytes(cluster.0.div_ceil(low).checked_next_power_of_two()?),
    );
    let fitting = Bytes(1 << room.0.ilog2());
    let finding = Finding::stating(
        "freebsd-cluster-too-large",
        (Severity::Critical, Cause::WriteBack, confidence),
        summary,
    )
    .citing(series.timeline.setting_origins.get(WATERMARKS[0]).copied(), text)
    .citing_settings(series.timeline, &WATERMARKS)
    .advising("For now", format!("sysctl vfs.dirtybufthresh={}", (low * 3 / 5).max(1)))
    .advising(
        "For good",
        format!(
            "Keep writes and clusters to {fitting}, use larger blocks, or raise both watermarks."
        ),
    );
    Some(finding)
}

#[cfg(test)]
mod tests {
    use unstall_timeline::Timeline;

    use super::*;
    use crate::testing::{found, set};

    #[test]
    fn only_a_small_watermark_is_too_small_and_counters_make_it_surer() {
        let confidence = |low, maxphys, flushes| {
            let settings = [(WATERMARKS[0], low), ("kern.maxphys", maxphys), (FLUSHES[0], flushes)];
            found("freebsd-cluster-too-large", &set(Timeline::default(), &settings))
                .map(|f| f.confidence)
        };
        assert_eq!(confidence(67, 128 << 10, 0), Some(Confidence::Low));
        assert_eq!(confidence(67, 128 << 10, 358), Some(Confidence::Medium));
        assert_eq!(confidence(67, 32 << 10, 0), None);
        assert_eq!(confidence(1700, 1 << 20, 358), None);
    }

    #[test]
    fn old_flushes_accuse_nobody_and_a_full_cache_does() {
        let cause = |dirty, flushes| {
            let settings =
                [(WATERMARKS[1], 3400), ("vfs.numdirtybuffers", dirty), (FLUSHES[1], flushes)];
            found("freebsd-dirty-buffers", &set(Timeline::default(), &settings)).map(|f| f.cause)
        };
        assert_eq!(cause(3400, 0), Some(Cause::WriteBack));
        assert_eq!(cause(11, 9), Some(Cause::None));
        assert_eq!(cause(11, 0), None);
    }
}
