//! The short queue, which bounds the window.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_settings::{Change, Key, Plan};
use unstall_text::{duration, printable};
use unstall_timeline::DeviceInfo;

use crate::{Advice, Goal, Obstacle, Site, plain_disks};

/// The kernel accepts no fewer requests.
const DEPTH_MIN: u64 = 4;
/// The most that a scheduler gets by default.
const DEPTH_MAX: u64 = 256;
/// Smaller requests cost even slow flash much of its speed.
const REQUEST_MIN: Bytes = Bytes::kib(64);
/// Sizes go in powers of two, so one step either way is on target.
const TOLERANCE: f64 = 2.0;
const SCHEDULER: &str = "mq-deadline";

/// The size of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queue {
    /// How many requests it holds: `nr_requests`.
    pub depth: u64,
    /// The largest request: `max_sectors_kb`.
    pub request: Bytes,
}

impl Queue {
    /// How long a window should take. A seek costs milliseconds, and needs a long one to pay for it.
    pub fn usual_latency(seeks: bool) -> Duration {
        Duration::from_millis(if seeks { 50 } else { 12 })
    }

    /// The queue that takes about `latency` to write, in requests of at most `request_max`.
    ///
    /// A disk that seeks gets few large requests. Any other gets many small ones, since parallel
    /// readers need depth.
    pub fn sized(speed: Rate, latency: Duration, seeks: bool, request_max: Bytes) -> Self {
        let window = speed.over(latency);
        let largest = if seeks { Bytes::mib(1) } else { Bytes::kib(128) };
        let share = Bytes(window.0 / DEPTH_MIN).clamp(REQUEST_MIN, largest);
        let nearest = Bytes(1 << share.scale(std::f64::consts::SQRT_2).0.ilog2());
        let request = nearest.min(request_max).max(Bytes::kib(1));
        Self { depth: window.0.div_ceil(request.0).clamp(DEPTH_MIN, DEPTH_MAX), request }
    }

    /// The present size of the queue of `disk`.
    pub fn of(disk: &DeviceInfo) -> Option<Self> {
        let request = kib(disk, "queue/max_sectors_kb")?;
        Some(Self { depth: number(disk, "queue/nr_requests")?, request })
    }

    /// The changes that give this size to the plain disks of `site`, which writes at `speed`.
    pub fn plan(self, site: &Site, speed: Rate) -> Result<Plan, Obstacle> {
        let all = of_each_disk(site, &Goal::new(speed), Some(self))?.into_iter().flatten();
        Ok(Plan { changes: all.filter_map(|(due, change)| due.then_some(change)).collect() })
    }

    /// The most data that it holds.
    pub fn window(self) -> Bytes {
        Bytes(self.request.0.saturating_mul(self.depth))
    }
}

pub(crate) fn advise(site: &Site, goal: &Goal, advice: &mut Advice) {
    if goal.is_fast() && goal.latency.is_none() {
        advice.notes.push("The queue is left alone: the device is fast.".into());
        return;
    }
    match of_each_disk(site, goal, None) {
        Ok(all) => all.into_iter().flatten().for_each(|(due, change)| advice.add(due, change)),
        Err(obstacle) => advice.notes.push(format!("The queue is left alone: {obstacle}.")),
    }
}

/// Settings, and whether each is due.
type Changes = Vec<(bool, Change)>;

fn of_each_disk(site: &Site, goal: &Goal, size: Option<Queue>) -> Result<Vec<Changes>, Obstacle> {
    let each = plain_disks(&site.machine, &site.device, &site.swap)?.into_iter().map(|disk| {
        changes(site, goal, size, disk).ok_or_else(|| Obstacle::NoQueue(printable(&*disk.name)))
    });
    each.collect()
}

/// Of one disk. A `size` that is given overrules the goal.
fn changes(site: &Site, goal: &Goal, size: Option<Queue>, disk: &DeviceInfo) -> Option<Changes> {
    let identity = site.identities.get(&*disk.name)?;
    let now = Queue::of(disk)?;
    let offered = disk.settings.get("queue/scheduler")?;
    let active = offered.split_once('[')?.1.split_once(']')?.0;
    // Without a scheduler, the depth is that of the hardware's tags, which other disks may share.
    let switch = active == "none";
    if switch && !offered.split_whitespace().any(|name| name == SCHEDULER) {
        return None;
    }

    // Only a latency that was asked for is a reason to make anything larger.
    let may_grow = goal.may_grow && goal.latency.is_some();
    let request_max = kib(disk, "queue/max_hw_sectors_kb").filter(|_| may_grow);
    let latency = goal.latency.unwrap_or(Queue::usual_latency(seeks(disk)));
    let mut new =
        Queue::sized(goal.speed, latency, seeks(disk), request_max.unwrap_or(now.request));
    if !may_grow {
        new.depth = new.depth.min(now.depth);
    }
    let mut new = size.unwrap_or(new);
    // A USB stick starts with fewer requests than can be written, so its depth could not be put back.
    let is_depth_fixed = now.depth < DEPTH_MIN;
    if is_depth_fixed {
        new.depth = now.depth;
    }
    let due = size.is_some()
        || now.window() > new.window().scale(TOLERANCE)
        || (may_grow && now.window().scale(TOLERANCE) < new.window());
    if !due && switch {
        return Some(Vec::new());
    }

    let change = |path: &str, now: String, proposed: String, why: &str, cost: &str| {
        let name = disk.name.to_string();
        let key = Key::Device { identity: identity.clone(), name, path: path.into() };
        Change { key, now, proposed, why: why.into(), cost: cost.into() }
    };
    let work = |queue: Queue| duration(goal.speed.time_for(queue.window()));
    let scheduler = change(
        "queue/scheduler",
        active.into(),
        SCHEDULER.into(),
        "only a scheduler gives this disk a queue length of its own",
        "a little CPU time for each request",
    );
    let mut why =
        format!("a neighbour queues behind {} of work", work(if due { new } else { now }));
    if due {
        why += &format!(", instead of up to {}", work(now));
    }
    let cost = "many parallel or scattered reads and writes can be slower";
    let depth =
        change("queue/nr_requests", now.depth.to_string(), new.depth.to_string(), &why, cost);
    let request = change(
        "queue/max_sectors_kb",
        (now.request.0 >> 10).to_string(),
        (new.request.0 >> 10).to_string(),
        "no single request holds the disk for long",
        "more requests for the same data, which counts where they are rationed",
    );
    if is_depth_fixed {
        return Some(vec![(due && new.request != now.request, request)]);
    }
    // A new scheduler comes with a new depth, so that is then set whatever it was.
    Some(vec![
        (due && switch, scheduler),
        (due && (switch || new.depth != now.depth), depth),
        (due && new.request != now.request, request),
    ])
}

pub(crate) fn seeks(disk: &DeviceInfo) -> bool {
    number(disk, "queue/rotational") == Some(1)
}

fn number(disk: &DeviceInfo, path: &str) -> Option<u64> {
    disk.settings.get(path)?.parse().ok()
}

fn kib(disk: &DeviceInfo, path: &str) -> Option<Bytes> {
    number(disk, path)?.checked_mul(1024).map(Bytes)
}
