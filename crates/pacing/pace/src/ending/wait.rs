//! Waiting for helpers, for as long as the plan allows.

use std::thread::sleep;
use std::time::{Duration, Instant};

use unstall_host::Root;
use unstall_host::block::{Disk, Meter};
use unstall_host::memory::Unwritten;

use super::calls::{Call, Helper, Reply};
use super::plan::Patience;

/// The helpers are looked at after this share of the time waited so far, within the next two limits.
const POLL_SHARE: f64 = 0.125;
const POLL_MIN: Duration = Duration::from_micros(50);
const POLL_MAX: Duration = Duration::from_millis(20);

/// Makes all `calls` at once. `disks` are theirs, where they are known.
pub fn make_all(calls: &[Call], patience: Patience, disks: &[Option<Disk>]) -> Vec<Reply> {
    if calls.is_empty() {
        return Vec::new();
    }
    let meters: Vec<_> = disks.iter().map(|disk| disk.as_ref()?.meter()).collect();
    let mut helpers = Helper::start_all(calls);
    let (began, mut best) = (Instant::now(), None);
    let mut moved_at = began;
    loop {
        let running: Vec<_> = (0..helpers.len()).filter(|&at| !helpers[at].poll()).collect();
        let (Patience::For(limit)
        | Patience::WhileBacklogShrinks(limit)
        | Patience::WhileDisksWork(limit)) = patience;
        if running.is_empty() || moved_at.elapsed() >= limit {
            return helpers.into_iter().map(Helper::give_up).collect();
        }
        sleep(began.elapsed().mul_f64(POLL_SHARE).clamp(POLL_MIN, POLL_MAX));
        if began.elapsed() < POLL_MAX {
            continue;
        }
        let busy = running.iter().map(|&at| meters.get(at).and_then(Option::as_ref));
        let now = progress(patience, busy).map(|count| (helpers.len() - running.len(), count));
        if now > best {
            (best, moved_at) = (now, Instant::now());
        }
    }
}

/// A number that rises while the wait is worth going on with.
fn progress<'a>(patience: Patience, busy: impl Iterator<Item = Option<&'a Meter>>) -> Option<u64> {
    let root = Root::live();
    match patience {
        Patience::For(_) => None,
        Patience::WhileBacklogShrinks(_) => {
            Some(u64::MAX - Unwritten::read(&root).ok()?.backlog().0)
        }
        Patience::WhileDisksWork(_) => {
            // Where a disk is not known, any write-back on the machine may be its own.
            let of_machine = || unstall_host::memory::written(&root);
            let written = |meter: Option<&Meter>| match meter {
                Some(meter) => Some(meter.read()?.written),
                None => of_machine(),
            };
            Some(busy.filter_map(written).sum::<unstall_core::Bytes>().0)
        }
    }
}
