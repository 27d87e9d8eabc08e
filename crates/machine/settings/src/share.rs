//! A cap as the kernel keeps it: a share of the host's dirty limit.
//!
//! A write to `max_bytes` is divided by the limit of that moment, and only the quotient is stored.
//! At boot nothing orders udev after sysctl. So 32 MiB, written under the 12 GiB that a large host
//! starts with, is 0.7 MiB once sysctl has lowered the limit to 256 MiB. A share that is written
//! as such, to `max_ratio_fine`, means the same in either order.

use unstall_core::Bytes;

use crate::knobs::{DIRTY_BYTES, DIRTY_RATIO, MAX_BYTES, MAX_RATIO_FINE, Setting, Value};
use crate::system::System;

/// All of the limit, in the unit of `max_ratio_fine`.
const WHOLE: u64 = 1_000_000;
/// The `vm.dirty_ratio` that the kernel starts with.
const STOCK_RATIO: &str = "20";

/// A dirty limit of the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub size: Bytes,
    /// Whether the kernel starts with it, so that nothing changes it during a boot.
    pub is_stock: bool,
}

impl Limit {
    /// Stands for `vm.dirty_bytes` and `vm.dirty_ratio`, whichever is in force.
    pub fn setting() -> Setting {
        Setting { device: None, value: Value { name: DIRTY_BYTES.into(), text: String::new() } }
    }

    /// The value that `settings` give it, if any.
    pub fn among<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Option<&'a Value> {
        settings.into_iter().find(|it| it.shares_state(&Self::setting())).map(|it| &it.value)
    }

    /// What `value` comes to. A ratio has a size only on a `system`.
    pub fn of(value: &Value, system: Option<&dyn System>) -> Option<Self> {
        let number: u64 = value.text.parse().ok()?;
        if value.name != DIRTY_RATIO {
            return Some(Self { size: Bytes(number), is_stock: false });
        }
        let system = system?;
        let size = if Self::setting().state(system).as_ref() == Some(value) {
            system.vmstat_size("nr_dirty_threshold")?
        } else {
            let pools = ["nr_free_pages", "nr_active_file", "nr_inactive_file"];
            let memory: Option<Bytes> = pools.map(|it| system.vmstat_size(it)).into_iter().sum();
            memory?.scale(number as f64 / 100.0)
        };
        Some(Self { size, is_stock: value.text == STOCK_RATIO })
    }
}

/// The write that makes `cap` under `limit`, whatever the limit is at that moment. `None` unless it
/// is a cap in bytes.
pub fn of(cap: &Setting, limit: Bytes) -> Option<Setting> {
    let bytes: u64 = cap.value.text.parse().ok().filter(|_| cap.value.name == MAX_BYTES)?;
    // Rounded up, so that it stays above a floor.
    let share = (u128::from(bytes) * u128::from(WHOLE)).div_ceil(limit.0.max(1).into());
    let text = share.clamp(1, WHOLE.into()).to_string();
    Some(cap.with(Value { name: MAX_RATIO_FINE.into(), text }))
}

/// The cap that the device of `setting` has now, in bytes. `None` if it has none, or if that is
/// another kind of setting.
pub fn cap_now(setting: &Setting, system: &dyn System) -> Option<Setting> {
    let share = setting.state(system).filter(|it| it.name == MAX_RATIO_FINE)?;
    let text = setting.named(MAX_BYTES).read(system).filter(|_| share.text != WHOLE.to_string())?;
    Some(setting.with(Value { name: MAX_BYTES.into(), text }))
}
