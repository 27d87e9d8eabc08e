//! What is known of a disk in one direction. Flash can read ten times as fast as it writes.

use std::time::Duration;

use unstall_core::{Bytes, Rate, Speed, WindowGoal, WindowLaw};

use crate::Settings;
use crate::tunables::WINDOW_CEILING_SHARE;

#[derive(Debug)]
pub struct Lane {
    settings: Settings,
    pub speed: Speed,
    law: WindowLaw,
}

impl Lane {
    pub fn new(settings: Settings) -> Self {
        let goal = match (settings.latency, settings.share) {
            (Some(time), _) => WindowGoal::Latency(time),
            (None, Some(_)) => WindowGoal::Sharing,
            (None, None) => WindowGoal::Throughput,
        };
        Self { settings, speed: Speed::default(), law: WindowLaw::new(goal) }
    }

    pub fn window(&self) -> Bytes {
        let size = self.law.size().min(self.settings.ceiling.scale(WINDOW_CEILING_SHARE));
        self.settings.rate.map_or(size, |rate| size.min(self.window_max(rate)))
    }

    pub fn window_max(&self, speed: Rate) -> Bytes {
        self.law.size_max(speed)
    }

    /// Zero while no speed is known.
    pub fn time_for(&self, bytes: Bytes) -> Duration {
        self.speed.get().map_or(Duration::ZERO, |speed| speed.time_for(bytes))
    }

    /// Tells the window law that a window of `bytes` took `time`. A `stretch` above 1 makes its
    /// shortest and its longest window that many times as long.
    pub fn try_size(&mut self, bytes: Bytes, time: Duration, stretch: u64) {
        if let Some(speed) = self.speed.get() {
            self.law.record(bytes, time, Rate(speed.0.saturating_mul(stretch)));
        }
    }
}
