//! A site and a goal go in, a plan comes out.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_diagnose::limits::FAST;
use unstall_diagnose::limits::policy::CapPolicy;
use unstall_settings::{Change, Plan};

use crate::{Site, cap, host, nfs, queue};

/// Limits drift with free memory, and no two write tests agree. Within this factor is on target.
pub(crate) const TOLERANCE: f64 = 1.5;

/// What to aim for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Goal {
    /// The device's sustained speed.
    pub speed: Rate,
    /// How long the backlog may take to write. If given, it holds for a fast device too.
    pub backlog: Option<Duration>,
    /// How long the window may take to write. If given, it holds for a fast device too.
    pub latency: Option<Duration>,
    /// Whether that latency may make a queue larger than it is.
    pub may_grow: bool,
    /// Whether the host's limits may change.
    pub host: bool,
    /// Whether queues may change.
    pub queue: bool,
}

impl Goal {
    /// The defaults for a device of this speed.
    pub fn new(speed: Rate) -> Self {
        Self { speed, backlog: None, latency: None, may_grow: true, host: false, queue: true }
    }

    pub(crate) fn is_fast(&self) -> bool {
        self.speed >= FAST
    }

    pub(crate) fn policy(&self) -> CapPolicy {
        CapPolicy { speed: self.speed, is_fast: self.is_fast(), backlog: self.backlog }
    }
}

/// What to do about a site.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Advice {
    /// What has to change.
    pub plan: Plan,
    /// The same, and the settings that are on target already: what has to hold after a reboot.
    pub whole: Plan,
    /// What is left alone and why, in sentences.
    pub notes: Vec<String>,
}

impl Advice {
    /// Adds a setting. Unless it is `due`, it is on target and keeps its value.
    pub(crate) fn add(&mut self, due: bool, mut change: Change) {
        if due {
            self.plan.changes.push(change.clone());
        } else {
            change.proposed.clone_from(&change.now);
        }
        self.whole.changes.push(change);
    }
}

/// The settings that bring `site` to `goal`. Once they are applied, it proposes nothing.
pub fn advise(site: &Site, goal: &Goal) -> Advice {
    let mut advice = Advice::default();
    let limit = host::advise(site, goal, &mut advice);
    cap::advise(site, goal, limit, &mut advice);
    if goal.queue {
        queue::advise(site, goal, &mut advice);
    }
    nfs::advise(site, goal, &mut advice);
    advice
}

pub(crate) fn is_near(a: Bytes, b: Bytes) -> bool {
    a.max(b) <= a.min(b).scale(TOLERANCE)
}

/// Rounded up, so that it stays above a floor.
pub(crate) fn whole_mib(size: Bytes) -> Bytes {
    Bytes(size.0.div_ceil(1 << 20).saturating_mul(1 << 20))
}
