//! Where the time of an NFS mount's calls goes.

use ratatui_core::text::Line;
use unstall_text::duration;
use unstall_timeline::{DeviceTick, NfsCalls};

use super::style::*;

/// One line, if any call has finished: the kinds that took longest come first.
pub fn line(device: &DeviceTick, room: usize) -> Option<Line<'static>> {
    let mut kinds: Vec<_> = device.nfs.as_ref()?.kinds().collect();
    kinds.sort_by_key(|(_, calls)| std::cmp::Reverse(calls.mean_total()));
    let part = |(name, calls): (&str, NfsCalls)| {
        let mut parts = vec![
            span(format!("  {name} "), FAINT),
            span(calls.count.to_string(), PLAIN),
            span(" queue ", FAINT),
            span(duration(calls.mean_wait()?), PLAIN),
            span(" reply ", FAINT),
            span(duration(calls.mean_round_trip()?), PLAIN),
        ];
        let again = calls.retransmissions;
        parts.extend((again > 0).then(|| span(format!(" resent {again}"), STRONG)));
        Some(parts)
    };
    Some(fitting(kinds.into_iter().filter_map(part).collect(), room)).filter(|it| it.width() > 0)
}
