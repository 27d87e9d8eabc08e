//! What the pacer tells guard about its work.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use unstall_core::{Bytes, Rate};

/// The upper bounds of the buckets of [`Waits`].
pub const WAIT_BOUNDS: [Duration; 8] = {
    let ms = Duration::from_millis;
    [ms(5), ms(10), ms(25), ms(50), ms(100), ms(250), ms(1000), ms(5000)]
};

/// How long neighbours waited: the length of each window that somebody else's request was found
/// behind. A request that came in the middle of the window waited less.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waits {
    /// How many fell under each of [`WAIT_BOUNDS`] and not the one before, and how many over all.
    pub buckets: [u64; WAIT_BOUNDS.len() + 1],
    /// Their sum.
    pub total: Duration,
    /// The longest.
    pub longest: Duration,
}

impl Waits {
    /// Counts one.
    pub fn record(&mut self, wait: Duration) {
        self.buckets[WAIT_BOUNDS.partition_point(|&bound| bound < wait)] += 1;
        self.total += wait;
        self.longest = self.longest.max(wait);
    }

    fn add(&mut self, more: &Self) {
        for (count, more) in self.buckets.iter_mut().zip(more.buckets) {
            *count = count.saturating_add(more);
        }
        self.total = self.total.saturating_add(more.total);
        self.longest = self.longest.max(more.longest);
    }

    /// How many there were.
    pub fn count(&self) -> u64 {
        self.buckets.into_iter().fold(0, u64::saturating_add)
    }
}

/// One writer's flood on one device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flood {
    /// The device, by the name that guard gave it.
    pub device: String,
    /// When it was recognised, in milliseconds since 1970.
    pub began_ms: i64,
    /// How long it has lasted.
    pub length: Duration,
    /// Whether it has ended.
    pub is_over: bool,
    /// The process that wrote first.
    pub pid: u32,
    /// Its real user, if it lived long enough to be asked.
    pub uid: Option<u32>,
    /// Its name, which anybody can choose.
    pub program: Option<String>,
    /// What its /proc/PID/cgroup held. Guard replaces that with `unit`.
    #[serde(default)]
    pub cgroups: String,
    /// Its pod, container or systemd unit.
    pub unit: Option<String>,
    /// The first file that was paced, as its writer spells it.
    pub file: Option<String>,
    /// How many files were paced.
    pub files: u64,
    /// What went to the device through the window.
    pub paced: Bytes,
    /// How long a hold was on.
    pub held: Duration,
    /// How long neighbours waited behind it.
    pub waits: Waits,
}

/// What has been done on one device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// Floods that have begun.
    pub floods: u64,
    /// What went through the window.
    pub paced: Bytes,
    /// How long a hold was on, summed over floods.
    pub held: Duration,
    /// How long neighbours waited.
    pub waits: Waits,
}

impl Totals {
    /// Adds what has been done since.
    pub fn add(&mut self, more: &Self) {
        self.floods = self.floods.saturating_add(more.floods);
        self.paced += more.paced;
        self.held = self.held.saturating_add(more.held);
        self.waits.add(&more.waits);
    }
}

/// One driver's answer to its orders.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskReport {
    /// That of its assignment.
    pub serial: u64,
    /// Whether it is looking for floods.
    pub is_watching: bool,
    /// Whether it hears of every writer at once, and has the means to hold it.
    pub is_whole: bool,
    /// What it cannot do there, and why.
    pub notes: Vec<String>,
    /// What its windows have shown.
    pub speed: Option<Rate>,
    /// The backlog of files that are held, or are trickled without a hold on purpose.
    pub known: Bytes,
    /// What was done since the last report.
    pub totals: Totals,
    /// The floods that have ended since then, and those that are going on.
    pub floods: Vec<Flood>,
}

/// One line from the pacer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// The answer to orders.
    Reports(Vec<DiskReport>),
    /// The driver with this serial number has met a flood that it cannot hold.
    Alarm(u64),
}

#[test]
fn totals_stop_at_their_limits() {
    let (count, time) = (u64::MAX, Duration::MAX);
    let waits = Waits { buckets: [count; _], total: time, longest: time };
    let most = Totals { floods: count, paced: Bytes(count), held: time, waits };
    let mut sum = most.clone();
    sum.add(&most);
    assert_eq!((sum.waits.count(), sum), (count, most));
}
