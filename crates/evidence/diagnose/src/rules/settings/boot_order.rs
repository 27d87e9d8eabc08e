//! A cap that depends on whether udev or sysctl runs first.
//!
//! The settings `udev/N` hold the writes of udev rules, as `ATTRIBUTE BYTES PLACE`.

use unstall_core::Bytes;
use unstall_text::printable;

use super::{Setup, risk};
use crate::Finding;
use crate::Severity::Warning;

/// The `vm.dirty_ratio` that the kernel starts with.
const STOCK_RATIO: u64 = 20;
/// A cap drifts by this factor anyway, with free memory.
const HARMLESS: f64 = 1.5;
const OUR_RULES: &str = "/etc/udev/rules.d/99-unstall.rules:";

/// `key` and `value` are the dirty limit that sysctl.d leaves, in the line `told`.
pub(super) fn find(setup: &Setup, key: &str, value: u64, told: &str) -> Vec<Finding> {
    // Early in a boot nearly all memory is free.
    let of_memory = |percent| Some(setup.timeline.machine.memory?.scale(percent as f64 / 100.0));
    let (limit, factor) = match key {
        "vm.dirty_ratio" => (of_memory(value), Some(value as f64 / STOCK_RATIO as f64)),
        "vm.dirty_bytes" => {
            let stock = of_memory(STOCK_RATIO).filter(|stock| stock.0 > 0);
            (Some(Bytes(value)), stock.map(|stock| value as f64 / stock.0 as f64))
        }
        _ => return Vec::new(),
    };
    if factor.is_some_and(|factor| (1.0 / HARMLESS..=HARMLESS).contains(&factor)) {
        return Vec::new();
    }
    let finding = |write: &String| {
        let mut words = write.splitn(3, ' ');
        let (attribute, size) = (words.next()?, Bytes(words.next()?.parse().ok()?));
        let place = printable(words.next()?);
        let result = factor.map_or("another size".into(), |it| format!("about {}", size.scale(it)));
        let summary = format!("{attribute} of {size} ({place}) can be {result} after a boot");
        let reason = format!(
            "The kernel keeps it as a share of the dirty limit at the moment of the write, and udev \
             may run before sysctl sets {told}."
        );
        let advice = if place.starts_with(OUR_RULES) {
            "Run `sudo unstall tune PATH --apply --persist` again for any one tuned disk, which \
             rewrites the rules of all. Then reboot, or run `sudo udevadm trigger`."
                .to_owned()
        } else {
            let share = limit.filter(|limit| limit.0 > 0).map(|limit| {
                format!(", here {:.0}", (size.0 as f64 / limit.0 as f64).min(1.0) * 1e6)
            });
            format!(
                "Have the rules write {} instead: the size in millionths of that limit{}.",
                attribute.replace("bytes", "ratio_fine"),
                share.unwrap_or_default()
            )
        };
        Some(risk("cap-depends-on-boot-order", Warning, summary, reason).advising("To do", advice))
    };
    let settings = setup.timeline.machine.settings.iter();
    settings
        .filter(|(name, _)| name.starts_with("udev/"))
        .filter_map(|(_, it)| finding(it))
        .collect()
}
